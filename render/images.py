"""A request's images: checked by their headers, then decoded and resized as Pixtral reads them."""

import base64
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image, UnidentifiedImageError

from schema_head.protocol import Request, RequestError
from schema_head.render.blocks import Ids, Picture

MAX_PIXELS = 50_000_000  # A phone camera's full frame; 150 MB once decoded.
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")  # Pillow's other readers include some that run programs.

_DATA_URL = re.compile(r"data:image/[^,]*;base64,", re.IGNORECASE)


@dataclass(frozen=True)
class Vision:
    longest_edge: int
    cell: int  # The side, in pixels, of the square that one token stands for.
    image_id: int
    break_id: int
    end_id: int


@dataclass(frozen=True)
class Attachment:
    """An image of which only the header has been read."""

    field: str
    data: bytes
    rows: int
    columns: int
    vision: Vision

    @property
    def ids(self) -> Ids:
        row = (self.vision.image_id,) * self.columns
        return (*row, self.vision.break_id) * (self.rows - 1) + (*row, self.vision.end_id)

    def decode(self) -> Picture:
        size = (self.columns * self.vision.cell, self.rows * self.vision.cell)
        with _opened(self.data, self.field) as image:
            # By way of RGBA, since Pillow warns when it drops a palette's transparency directly.
            rgb = (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
            return np.array(rgb.resize(size, Image.Resampling.BICUBIC))


def refuse_images(request: Request) -> None:
    if request.images or request.assets:
        raise RequestError("bad_image", "This model cannot read images.", "images" if request.images else "assets")


def attachments(request: Request, vision: Vision | None) -> list[Attachment]:
    """Checks and measures a request's images: `images` in order, and then `assets`."""
    if vision is None:
        refuse_images(request)
        return []
    encoded = {}
    for index, url in enumerate(request.images or ()):
        field = f"images.{index}"
        if not (prefix := _DATA_URL.match(url)):
            message = f"{field} must be a data:image/...;base64, URL. The server never fetches an image."
            raise RequestError("bad_image", message, field)
        encoded[field] = url[prefix.end() :]
    encoded |= {f"assets.{name}": asset.data_base64 for name, asset in (request.assets or {}).items()}
    return [_measure(field, text, vision) for field, text in encoded.items()]


def _measure(field: str, text: str, vision: Vision) -> Attachment:
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise RequestError("bad_image", f"{field} is not valid base64.", field) from None
    with _opened(data, field) as image:
        width, height = image.size
    if width * height > MAX_PIXELS:
        raise RequestError("bad_image", f"{field} has {width * height} pixels; the limit is {MAX_PIXELS}.", field)
    scale = max(1.0, max(height, width) / vision.longest_edge)
    rows, columns = (max(1, math.ceil(math.floor(side / scale) / vision.cell)) for side in (height, width))
    return Attachment(field, data, rows, columns, vision)


@contextmanager
def _opened(data: bytes, field: str) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise RequestError("bad_image", f"{field} has more pixels than the limit of {MAX_PIXELS}.", field) from None
    except UnidentifiedImageError:
        raise RequestError("bad_image", f"{field} is not an image in one of {', '.join(FORMATS)}.", field) from None
    except Exception as error:  # Damaged files raise anything from SyntaxError to struct.error.
        raise RequestError("bad_image", f"{field} is damaged: {error}", field) from None
