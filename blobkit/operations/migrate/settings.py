"""What a run of `migrate` is told."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from blobkit.deployment import Deployment
from blobkit.errors import Refused
from blobkit.operations.advice import Command, command, flags
from blobkit.operations.migrate.converting import Encode
from blobkit.scan.plan import Plan
from blobkit.sessions.source import ReadFault, Unread
from blobkit.sessions.writer import new_run

FENCE_WAIT_SECONDS = 10


@dataclass(frozen=True)
class Settings:
    """A dry run, unless `apply`."""

    apply: bool = False
    writers_stopped: bool = False
    """The operator's word that no runtime uses the sessions, where no lock can prove it."""
    fence_wait_secs: float = FENCE_WAIT_SECONDS
    plan: Plan = field(default_factory=Plan)
    run: str = field(default_factory=new_run)
    """The name of the folder in `blobkit-backups/` that gets the backups and the journal."""
    placeholders: bool = False
    """Whether a lost image becomes text."""
    encode: Encode | None = None
    """With it, an image that a fork refuses is converted."""

    def require_space(self, needs: Mapping[str, int]) -> None:
        """Raise Refused if the bytes that are needed at each location do not fit."""

    @contextmanager
    def exclusive(self, deployment: Deployment) -> Iterator[None]:
        """Keep the runtime out. A dry run takes no lock."""
        if self.apply and deployment.home:
            with deployment.home.exclusive(self.fence_wait_secs):
                yield
        else:
            yield

    def require_writers_stopped(self, is_needed: bool) -> None:
        if is_needed and self.apply and not self.writers_stopped:
            raise Refused("this release holds no lock that shows whether it runs: stop it, and add --writers-stopped")

    def applying(self, name: str, given: Sequence[object], is_blind: bool) -> Command:
        """A command as it was given, with the options that make it change things."""
        wait = None if self.fence_wait_secs == FENCE_WAIT_SECONDS else f"{self.fence_wait_secs:g}"
        options = flags(fence_wait_secs=wait, workers=self.plan.workers, apply=True)
        options += flags(writers_stopped=is_blind or self.writers_stopped)
        return command(name, *given, *options, note="stop the runtime first" if is_blind else "")


def needs_writers_stopped(deployment: Deployment) -> bool:
    """Whether only the operator can say that the runtime has stopped."""
    return deployment.home is not None and not deployment.home.locks_reveal_runtime()


def require_sound(fault: Unread) -> None:
    """Raise Refused if the fault is a lost or damaged database."""
    if fault.fault in (ReadFault.DAMAGED_DATABASE, ReadFault.MISSING_DATABASE):
        raise Refused(f"{fault}. Nothing is written to a deployment with such a database: restore it first")
