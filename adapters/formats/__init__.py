"""The files that blobkit itself writes for operators, and reads from them."""
