"""The kinds of image that models take."""

import re

# Larger ones are refused by the strictest provider.
MAX_IMAGE_BYTES = 5 << 20
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


def image_format(data: bytes) -> str | None:
    """`png`, `jpeg`, `gif` or `webp`. None for anything else."""
    found = _SIGNATURE.match(data)
    return found.lastgroup if found else None
