"""The secrets that the daemon was handed, kept out of all that it stores and logs."""

import re

MASK = "[secret]"
TOKEN_PREFIX = "pilotd_"
# A number, a short value or a plain word is likelier to turn up in ordinary text than to be a
# secret, and masking it there would change results.
_MASKABLE = re.compile(r"(?=.*[A-DF-Za-df-z])(?=.*\d|(?=.*-).{11}|.{24})[!#-\[\]-~]{8,}")
# When a secret is streamed in pieces, this much of its start may show before it is recognised.
_UNMASKED_CHARS = 12
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def without_url_credentials(text: str) -> str:
    return _URL_CREDENTIALS.sub("", text)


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
        """Mask encoded text. It works on JSON too, as JSON escapes no character of these values."""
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
            opening = value[: min(_UNMASKED_CHARS, len(value) - 4)]
            for found in re.finditer(re.escape(opening), whole):
                rest = whole[found.end() : found.start() + len(value)]
                # Leave text that starts like the secret and then differs.
                if value.startswith(opening + rest):
                    end = found.end() + len(rest)
                    shown = shown[: found.end()] + "*" * len(rest) + shown[end:]
        return shown[start:]
