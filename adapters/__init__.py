"""The outside world: disks, buckets, locks and databases."""

from blobkit.adapters.stores import open_store
from blobkit.adapters.targets import open_deployment, open_deployments

__all__ = ["open_deployment", "open_deployments", "open_store"]
