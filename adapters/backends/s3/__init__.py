"""A bucket as a backend. boto3 gives every verdict; obstore only makes bulk reads fast."""

from blobkit.adapters.backends.s3.backend import S3Backend

__all__ = ["S3Backend"]
