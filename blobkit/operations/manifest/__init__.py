"""A store's inventory: taking it, holding a store against it, and comparing two. All three stream in id order."""

from blobkit.operations.manifest.check import CheckReport, check_manifest
from blobkit.operations.manifest.create import InventoryReport, create_manifest
from blobkit.operations.manifest.diff import DiffReport, diff_manifests
from blobkit.operations.manifest.entries import Manifest, ManifestRow

__all__ = [
    "CheckReport",
    "DiffReport",
    "InventoryReport",
    "Manifest",
    "ManifestRow",
    "check_manifest",
    "create_manifest",
    "diff_manifests",
]
