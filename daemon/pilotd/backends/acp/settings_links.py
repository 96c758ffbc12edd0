"""Keeps a contained agent from replacing a link to its settings, which no mount can protect."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pilotd.logs import log
from pilotd.store.journal import new_id


class SettingsLinks:
    def __init__(self) -> None:
        self._targets: dict[str, str] = {}
        self._agents: Counter[str] = Counter()

    @contextmanager
    def kept(self, paths: Sequence[str]) -> Iterator[None]:
        """Put back a link that was replaced, before an agent starts and after it has ended."""
        for path in paths:
            self._restore(path)
            if not self._agents[path] and os.path.islink(path):
                self._targets[path] = os.readlink(path)
        self._agents.update(paths)
        try:
            yield
        finally:
            self._agents.subtract(paths)
            for path in paths:
                self._restore(path)
                if not self._agents[path]:
                    self._targets.pop(path, None)

    def _restore(self, path: str) -> None:
        target = self._targets.get(path)
        if target is None or (os.path.islink(path) and os.readlink(path) == target):
            return
        log.warning("agent.settings_replaced", path=path)
        # It is set aside, since it may have been the user who put it there.
        with suppress(OSError):
            os.rename(path, f"{path}.{new_id('replaced')}")
        with suppress(OSError):
            os.symlink(target, path)


SETTINGS_LINKS = SettingsLinks()
