"""What a backup decides: whether its source is sound, which blobs it sends, and which snapshots stay."""
