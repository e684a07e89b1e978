"""What every command answers: a report, which is the whole of its JSON."""

import time
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any
lazy import json

import msgspec

from blobkit.version import __version__

NOT_JSON = {"json": False}
"""The metadata of a field that only the text and the exit status use."""


class Mode(StrEnum):
    DRY_RUN = "dry_run"
    APPLY = "apply"

    @classmethod
    def of(cls, apply: bool) -> Mode:
        return cls.APPLY if apply else cls.DRY_RUN


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


@dataclass(kw_only=True)
class Report:
    blobkit_version: str = __version__
    started_at: str = field(default_factory=now)
    next_steps: list[str] = field(default_factory=list, metadata=NOT_JSON)
    """The commands to run next."""

    def json_fields(self) -> dict[str, Any]:
        """Each key of the command's JSON, with its typed value."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.metadata != NOT_JSON}

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints, as plain values."""
        return dict(json.loads(json.dumps(as_plain(self.json_fields()))))


def as_plain(value: object) -> Any:
    """Dataclasses, enums and ids as dicts, lists and strings."""
    return msgspec.to_builtins(value, enc_hook=str)
