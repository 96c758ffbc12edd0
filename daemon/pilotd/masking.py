"""The secrets that the daemon was handed, kept out of all that it stores and logs."""

import re

MASK = "[secret]"
TOKEN_PREFIX = "pilotd_"
# A number, a short value or a plain word is likelier to turn up in ordinary text than to be a
# secret, and masking it there would change results.
_MASKABLE = re.compile(r"(?=.*[A-DF-Za-df-z])(?=.*\d|(?=.*-).{11}|.{24})[!#-\[\]-~]{8,}")
# This much of a secret may show when it is streamed in pieces.
_GIVEAWAY_CHARS = 12


class Secrets:
    def __init__(self) -> None:
        self.values: list[str] = []

    def add(self, *values: str) -> None:
        found = {value for value in values if _MASKABLE.fullmatch(value)}
        # Longest first, in case one holds another.
        self.values = sorted({*self.values, *found}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, MASK)
        return text

    def mask_bytes(self, data: bytes) -> bytes:
        """No masked value has a character that JSON escapes, so this serves for JSON too."""
        for value in self.values:
            data = data.replace(value.encode(), MASK.encode())
        return data


known_secrets = Secrets()


class StreamMask:
    """Masks a secret that is spread over the pieces of a stream, and holds no piece back."""

    def __init__(self) -> None:
        self._tail = ""

    def __call__(self, piece: str) -> str:
        values = known_secrets.values
        if not values:
            return piece
        start, whole = len(self._tail), self._tail + known_secrets.mask(piece)
        self._tail = whole[-len(values[0]) :]
        shown = whole
        for value in values:
            opening = value[: min(_GIVEAWAY_CHARS, len(value) - 4)]
            for found in re.finditer(re.escape(opening), whole):
                rest = whole[found.end() : found.start() + len(value)]
                # Text that goes another way only began like the secret.
                if value.startswith(opening + rest):
                    end = found.end() + len(rest)
                    shown = shown[: found.end()] + "*" * len(rest) + shown[end:]
        return shown[start:]
