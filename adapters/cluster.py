"""A Dask cluster as an executor for scans."""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from blobkit.errors import BadInput, BlobkitError
from blobkit.version import __version__
lazy from blobkit.adapters.backends.s3.clients import forget_clients

_WAITING_THREADS = 16


class ClusterFailed(BlobkitError):
    template = "the run is incomplete: the Dask cluster at {0} {1}"


class _OnCluster(ThreadPoolExecutor):
    """Its threads only wait for results. Dask's own executor breaks on a result that dies with its worker."""

    def __init__(self, client: Any) -> None:
        super().__init__(_WAITING_THREADS)
        self._client = client

    def submit[Result](self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return super().submit(self._client.submit(partial(fn, *args, **kwargs), pure=False, retries=2).result)


@contextmanager
def dask_executor(address: str, *, timeout: float = 10) -> Iterator[Executor]:
    """An executor on the scheduler's workers. It never answers from an earlier run, and outlives a killed worker.

    Raises BadInput unless, within `timeout` seconds each, the scheduler answers and has a worker with this blobkit.
    """
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise BadInput("a scheduler needs Dask: pip install 'blobkit[dask]'") from None

    if not address.strip():
        raise BadInput("the scheduler's address is empty: give it as tcp://HOST:PORT")
    with ExitStack() as stack:
        log = logging.getLogger("distributed.client")  # It prints a traceback for what is raised here in one line.
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL + 1)
        try:
            client = stack.enter_context(Client(address, timeout=timeout, set_as_default=False))  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise BadInput(f"no Dask scheduler answers at {address}: {error}") from None
        try:
            client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            raise BadInput(f"the Dask scheduler at {address} has no workers") from None
        for worker, version in client.run(_version, on_error="return").items():
            if version != __version__ and not isinstance(version, OSError):  # A worker may be leaving just now.
                raise BadInput(f"the Dask worker at {worker} needs blobkit {__version__} installed")
        client.run(_forget_keys, on_error="ignore")
        stack.callback((executor := _OnCluster(client)).shutdown, wait=False, cancel_futures=True)
        try:
            yield executor
        except KilledWorker:
            raise ClusterFailed(address, "lost every worker that took one of the shards") from None
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise ClusterFailed(address, "went away or cancelled it") from None
            raise


def _version() -> str:
    return __version__


def _forget_keys() -> None:
    """A worker outlives many runs, and each run looks up its AWS credentials anew."""
    if "boto3" in sys.modules:
        forget_clients()
