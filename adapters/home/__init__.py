"""A realm or a Meta state directory on a disk: its names, its locks and what maintenance leaves in it."""
