"""BlobStore, the two layouts, and the port through which they reach a disk or a bucket."""
