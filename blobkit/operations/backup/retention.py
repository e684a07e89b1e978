"""Which snapshots `--keep` drops."""

from collections.abc import Collection, Iterable

from blobkit.snapshots.index import Snapshot, State


def superseded(snapshots: Iterable[Snapshot], archived: Collection[str], new: Snapshot, keep: int) -> list[Snapshot]:
    """Those of the new snapshot's deployment that may go, oldest first. One that has lost its archive holds no place.

    Beside the newest `keep`, the last sound one stays, and the last that is not damaged.
    """
    own = [each for each in snapshots if (each.host, each.source) == (new.host, new.source)]
    own.sort(key=lambda each: each.name)
    whole = [each for each in own if each.name in archived]
    sound = [each for each in whole if each.state is State.SOUND]
    undamaged = [each for each in whole if each.state is not State.DAMAGED]
    kept = {each.name for each in [*whole[-keep:], *sound[-1:], *undamaged[-1:]]}
    return [each for each in own if each.name not in kept and each.name < new.name]
