"""The contracts of a store and of a backend, as tests to run on your own with pytest."""

from blobkit.conformance.backends import BackendConformance
from blobkit.conformance.stores import BlobStoreConformance

__all__ = ["BackendConformance", "BlobStoreConformance"]
