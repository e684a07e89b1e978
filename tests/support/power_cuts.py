"""A disk that drops what was not synced. Killing a process cannot show that, as the kernel keeps its writes."""

import os
import stat
from pathlib import Path


class Disk:
    """Follows fsync below a folder, all of which is durable at first. `check` is called wherever a cut could matter."""

    def __init__(self, root, patch):
        self.root, self.check = Path(root), lambda: None
        self._synced, self._pins = {}, []
        for path in [self.root, *self.root.rglob("*")]:
            self._sync(path)
        patch.setattr(os, "fsync", self._fsync)
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, self._checked(getattr(os, name)))

    def close(self):
        for descriptor in self._pins:
            os.close(descriptor)

    def _checked(self, change):
        def call(*arguments, **options):
            change(*arguments, **options)
            self.check()

        return call

    def _fsync(self, descriptor):
        self.check()
        inode = os.fstat(descriptor).st_ino
        for path in [self.root, *self.root.rglob("*")]:
            if path.lstat().st_ino == inode:
                self._sync(path)

    def _sync(self, path):
        if path.is_dir():
            self._synced[path.lstat().st_ino] = self._names(path)
        elif not path.name.endswith(("-shm", "-wal", ".sqlite", ".sqlite3")):  # Closing one would drop SQLite's locks.
            self._pins.append(os.open(path, os.O_RDONLY))  # While it is open, no new file can take its inode.
            self._synced[path.lstat().st_ino] = path.read_bytes()

    @staticmethod
    def _names(folder):
        return {path.name: (path.lstat().st_ino, stat.S_ISDIR(path.lstat().st_mode)) for path in folder.iterdir()}

    def least(self):
        """The files after a cut that loses every name and byte that was not synced."""

        def below(inode, prefix):
            for name, (child, is_folder) in self._synced.get(inode, {}).items():
                if is_folder:
                    yield from below(child, f"{prefix}{name}/")
                else:
                    yield f"{prefix}{name}", self._synced.get(child, b"")

        return dict(below(self.root.lstat().st_ino, ""))

    def names_first(self):
        """The files after a cut that keeps every name, and loses every byte that was not synced."""
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): self._synced.get(path.lstat().st_ino, b"") for path in files}
