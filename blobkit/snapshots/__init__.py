"""A backup repository on any backend: its blob store, and each snapshot's archive and index."""

MARKER, SNAPSHOTS, RUNNING = "blobkit-repository", "snapshots", "running"
