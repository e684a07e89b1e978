"""Whether a migration fits on its disks."""

import os
import shutil
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from blobkit.errors import Refused


def require_space(needs: Mapping[str, int]) -> None:
    """Raise Refused unless each file system has the bytes that its folders need together. URLs have no limit."""
    needed = Counter[int]()
    for location, size in needs.items():
        if size and (path := Path(location)).is_absolute():
            folder = next(filter(Path.exists, (path, *path.parents)))
            needed[device := os.stat(folder).st_dev] += size
            if needed[device] > (free := shutil.disk_usage(folder).free):
                raise Refused(f"{folder} has {free:,} bytes free, and the migration needs {needed[device]:,}")
