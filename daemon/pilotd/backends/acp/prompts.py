"""A message as ACP's content blocks."""

import base64
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from pilotd.backends.images import MAX_IMAGE_BYTES, SUFFIXES, image_format
from pilotd.placement.interface import RunPaths
from pilotd_protocol import Reply

MAX_IMAGES_BYTES = 20 << 20


def content_blocks(message: Reply, paths: RunPaths, takes_images: bool) -> list[dict[str, Any]]:
    """Images go along whole if they can. Any other file is a link, for the agent to read."""
    blocks: list[dict[str, Any]] = [{"type": "text", "text": message.text}]
    left = MAX_IMAGES_BYTES if takes_images else 0
    for path in map(PurePath, message.files):
        data = _read(paths, path, min(left, MAX_IMAGE_BYTES)) if is_image(path) else b""
        if kind := image_format(data):
            left -= len(data)
            encoded = base64.b64encode(data).decode()
            blocks.append({"type": "image", "mimeType": f"image/{kind}", "data": encoded})
        else:
            blocks.append({"type": "resource_link", "uri": path.as_uri(), "name": path.name})
    return blocks


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in SUFFIXES


def _read(paths: RunPaths, path: PurePath, most: int) -> bytes:
    with suppress(OSError):
        if (file := paths.file(str(path))) and file.size <= most:
            return paths.read(str(path))
    return b""
