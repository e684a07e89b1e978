"""The outside world: disks, buckets, locks and databases.

Each command has its function here, in the modules at the top. It opens what it is given, and calls the operation.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
