"""What `id` and `put` share: how a user's file is read."""

import click

from blobkit.cli.output import note
from blobkit.hashing.media import FORKABLE_SIGNATURES, canonical_media_type, is_image

media_type = click.option("--type", "media_type", metavar="TYPE", help="The media type. Default: from the content.")
base64 = click.option("--base64", is_flag=True, help="The files hold base64 text, or a data: URL.")


def note_unforkable(media_types: set[str]) -> None:
    for found in sorted(media_types):
        if is_image(found) and canonical_media_type(found) not in FORKABLE_SIGNATURES:
            note(f"note: meerkat's fork gates refuse {found}. They take {' and '.join(FORKABLE_SIGNATURES)}")
