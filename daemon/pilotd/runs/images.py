"""The images of a run's messages, kept as files so that its events stay small."""

import base64
import hashlib

from pilotd.backends.images import MAX_IMAGE_BYTES, image_format
from pilotd.state_folder import StateFolder
from pilotd_protocol.decoding import BadInput


class ImageFolder:
    def __init__(self, state: StateFolder, run_id: str) -> None:
        self.path = state.work / run_id / "images"

    def add(self, encoded: str) -> str:
        """Store an image that is given in base64, and return its path. Raises BadInput."""
        data = decode_image(encoded)
        path = self.path / f"{hashlib.sha256(data).hexdigest()[:16]}.{image_format(data)}"
        self.path.parents[1].mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return str(path)

    def add_all(self, images: list[str]) -> list[str]:
        """Store a client's images, unless one of them is bad."""
        check_images(images)
        return [self.add(encoded) for encoded in images]


def decode_image(encoded: str) -> bytes:
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise BadInput("images: give each file's bytes in base64, with no prefix.") from None
    if image_format(data) is None:
        raise BadInput("images: only PNG, JPEG, GIF and WebP are taken.")
    return data


def check_images(images: list[str]) -> None:
    """Raise BadInput unless each of a client's images can be shown to a model."""
    if any(len(decode_image(encoded)) > MAX_IMAGE_BYTES for encoded in images):
        raise BadInput(f"images: each may have at most {MAX_IMAGE_BYTES} bytes.")
