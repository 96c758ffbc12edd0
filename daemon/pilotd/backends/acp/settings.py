"""Mode, model and effort: an agent's config options, or else the older fields."""

from dataclasses import dataclass
from typing import Any

from pilotd.backends.acp import wire
from pilotd.backends.interface import SETTINGS, Settings, check_choice
from pilotd_protocol import Choice, Choices

MAX_CHOICES = 1000
_CATEGORIES = {"mode": "mode", "model": "model", "thought_level": "effort", "thinking": "effort"}


@dataclass
class _Setting:
    value: str
    choices: list[Choice]
    # None if only the older method can set it.
    config_id: str | None = None


class SessionSettings:
    def __init__(self) -> None:
        self._known: dict[str, _Setting] = {}

    @property
    def current(self) -> Settings:
        return {name: self._known[name].value if name in self._known else None for name in SETTINGS}

    @property
    def choices(self) -> Choices:
        return Choices(**{f"{name}s": setting.choices for name, setting in self._known.items()})

    def learn(self, offer: wire.Offer) -> None:
        if modes := offer.modes:
            choices = [_choice(mode.id, mode.name) for mode in modes.available_modes]
            self._known["mode"] = _Setting(modes.current_mode_id, choices[:MAX_CHOICES])
        if models := offer.models:
            choices = [_choice(model.model_id, model.name) for model in models.available_models]
            self._known["model"] = _Setting(models.current_model_id, choices[:MAX_CHOICES])
        if offer.config_options is None:
            return
        # The list is always whole, so an option that it lacks is gone.
        self._known = {name: old for name, old in self._known.items() if old.config_id is None}
        for option in reversed(offer.config_options):
            name = _CATEGORIES.get(option.category or option.id)
            if name and isinstance(option.current_value, str):
                values = (value for entry in option.options for value in entry.options or [entry])
                choices = [_choice(value.value, value.name) for value in values]
                self._known[name] = _Setting(option.current_value, choices[:MAX_CHOICES], option.id)

    def note(self, name: str, value: str) -> None:
        if name in self._known:
            self._known[name].value = value

    def request(self, name: str, value: str) -> tuple[str, dict[str, Any]]:
        """The method and parameters that set it. Some agents accept any value, so we check."""
        setting = self._known.get(name)
        check_choice(name, value, setting.choices if setting else [])
        assert setting is not None
        if setting.config_id is None:
            return f"session/set_{name}", {f"{name}Id": value}
        return "session/set_config_option", {"configId": setting.config_id, "value": value}


def _choice(value: str, label: str) -> Choice:
    return Choice(value[:500], (label or value)[:200])
