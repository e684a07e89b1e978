"""Finding every trace of one image, and destroying them."""
