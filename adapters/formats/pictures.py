"""Making a PNG, a JPEG or a thumbnail of any image that Pillow reads. Pillow comes with the `images` extra."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from blobkit.errors import BadInput
from blobkit.operations.migrate.converting import Picture

try:
    from PIL import Image, ImageOps, UnidentifiedImageError
except ImportError:
    raise BadInput("this needs Pillow: pip install 'blobkit[images]'") from None

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP", "TIFF", "ICO", "JPEG2000", "PPM", "QOI")
"""Pillow decodes these itself. For some others it would start a program."""
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
_QUALITY = 92
_SHRINK = 0.75
_LONGEST_JPEG_SIDE = 65_500
_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY, _MOST_PIXELS_FOR_A_THUMBNAIL = 160, 60, 50_000_000


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    """Raises BadInput for a decompression bomb, before it is decoded, and for what the block cannot decode."""
    Image.init()
    try:
        yield Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError:
        raise BadInput(
            f"it has over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels, as a decompression bomb does"
        ) from None
    except UnidentifiedImageError:
        raise BadInput("it is in no format that Pillow decodes") from None
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, RuntimeError) as error:
        raise BadInput(f"it cannot be decoded: {error}") from None


def convert(data: bytes, limit: int) -> Picture:
    """A PNG if that is within `limit` bytes, and else a JPEG that is as large as fits."""
    with warnings.catch_warnings(action="ignore"), _opened(data) as source:
        losses = list(_lost_in_reading(source))
        picture, profile = ImageOps.exif_transpose(source), source.info.get("icc_profile")
        if picture.mode not in _PNG_MODES:
            losses.append(f"its {picture.mode} colours")
            picture, profile = picture.convert("RGBA" if picture.has_transparency_data else "RGB"), None
        if len(png := _encoded(picture, "PNG", icc_profile=profile)) <= limit:
            return Picture(png, "image/png", *picture.size, losses)
        return _as_jpeg(picture, profile, limit, losses)


def thumbnail(data: bytes) -> bytes:
    """A small JPEG of the first frame, on white. Only pixels pass from the image to it."""
    with _opened(data) as source:
        source.draft(None, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        if source.width * source.height > _MOST_PIXELS_FOR_A_THUMBNAIL:
            raise BadInput(f"it has over {_MOST_PIXELS_FOR_A_THUMBNAIL:,} pixels")
        picture = _in_eight_bits(ImageOps.exif_transpose(source)).convert("RGBA")
        picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        (plain := Image.new("RGB", picture.size, "white")).paste(picture, mask=picture)
        return _encoded(plain, "JPEG", quality=_THUMBNAIL_QUALITY, optimize=True)


def _in_eight_bits(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):
        return picture.convert("I").point(lambda value: value / 256).convert("L")
    return picture


def _lost_in_reading(source: Image.Image) -> Iterator[str]:
    if any(";16" in str(tile[3]) for tile in getattr(source, "tile", [])) and not source.mode.startswith("I"):
        yield "half of its 16 bits for each colour"
    if getattr(source, "is_animated", False):
        yield "its other pages" if source.format in ("TIFF", "MPO") else "its animation"
    if source.info.keys() & {"exif", "xmp", "comment"}:
        yield "its metadata"


def _as_jpeg(picture: Image.Image, profile: bytes | None, limit: int, losses: list[str]) -> Picture:
    losses, size = [*losses, "some detail, to JPEG"], picture.size
    picture = _in_eight_bits(picture)
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if picture.getchannel("A").getextrema() != (255, 255):
            losses.append("its transparency")
        picture = Image.alpha_composite(Image.new("RGBA", size, "white"), picture)
    picture = picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    picture.thumbnail((_LONGEST_JPEG_SIDE, _LONGEST_JPEG_SIDE))
    while len(jpeg := _encoded(picture, "JPEG", quality=_QUALITY, icc_profile=profile)) > limit:
        picture.thumbnail((picture.width * _SHRINK, picture.height * _SHRINK))
    if picture.size != size:
        losses.append("resolution, from {}x{} to {}x{}".format(*size, *picture.size))
    return Picture(jpeg, "image/jpeg", *picture.size, losses)


def _encoded(picture: Image.Image, file_format: str, **options: Any) -> bytes:
    picture.save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()
