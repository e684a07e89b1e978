"""Going through a whole store quickly."""
