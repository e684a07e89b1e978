"""The outside world: disks, buckets, locks and databases.

Each command has its function here, in the modules at the top. It opens what it is given, and calls the operation.
"""

lazy from blobkit.adapters.targets import (
    open_deployment as open_deployment,
    open_deployments as open_deployments,
    open_store as open_store,
)
