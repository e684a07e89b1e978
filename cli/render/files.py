from blobkit.cli.render.output import note
from blobkit.hashing.media import FORKABLE_SIGNATURES, canonical_media_type, is_image


def note_unforkable(media_types: set[str]) -> None:
    for found in sorted(media_types):
        if is_image(found) and canonical_media_type(found) not in FORKABLE_SIGNATURES:
            note(f"note: meerkat's fork gates refuse {found}. They take {' and '.join(FORKABLE_SIGNATURES)}")
