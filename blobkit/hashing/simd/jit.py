"""From IR to a callable function, through a cache that only this user can have written."""

import hashlib
import os
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path
lazy import tempfile

import llvmlite
import platformdirs
from llvmlite import binding

lazy from blobkit.hashing.simd import kernels

_CHECKSUM = hashlib.sha256().digest_size
_loaded: list[object] = []  # A function's code lives as long as its engine.


def cpu_features() -> set[str]:
    """What the CPU has and the operating system allows. Empty on anything but x86-64."""
    if not binding.get_process_triple().startswith("x86_64"):
        return set()
    return {name for name, present in binding.get_host_cpu_features().items() if present}


def address_of(generator: str, width: int, features: frozenset[str]) -> int:
    """The entry point of one of `kernels`' functions, compiled to use only these features.

    Raises OSError where the system forbids new executable memory, as LLVM would give an address that cannot be run.
    """
    binding.check_jit_execution()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    flags = ",".join(f"+{name}" for name in sorted(features))
    machine = binding.Target.from_default_triple().create_target_machine(features=flags, opt=3, jit=True)
    key = hashlib.sha256(repr((llvmlite.__version__, machine.triple, generator, width, flags)).encode() + _source())
    if (code := _cached(key.hexdigest())) is None:
        code = machine.emit_object(binding.parse_assembly(getattr(kernels, generator)(width, features)))
        _keep(key.hexdigest(), code)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _loaded.append(engine)
    return int(engine.get_function_address("run"))


@cache
def _source() -> bytes:
    return b"".join(Path(__file__).with_name(name).read_bytes() for name in ("constants.py", "kernels.py", "jit.py"))


def _folder() -> Path:
    return platformdirs.user_cache_path("blobkit")


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _cached(key: str) -> bytes | None:
    """A file starts with the checksum of its name and its code, so a torn or swapped one is never run."""
    with suppress(OSError), open(os.open(_folder() / key, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if _is_private(os.fstat(file.fileno())) and _is_private(_folder().stat()):
            checksum, code = file.read(_CHECKSUM), file.read()
            if checksum == hashlib.sha256(key.encode() + code).digest():
                return code
    return None


def _keep(key: str, code: bytes) -> None:
    """Under sudo, HOME may be another user's, in which nothing is created."""
    with suppress(OSError):
        folder = _folder()
        if _is_private(next(path for path in (folder, *folder.parents) if path.exists()).stat()):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                file.write(hashlib.sha256(key.encode() + code).digest() + code)
            os.replace(file.name, folder / key)
