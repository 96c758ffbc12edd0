"""An agent's config options. Mode and model may come from older fields instead."""

from dataclasses import dataclass
from typing import Any

from pilotd.backends.acp import wire
from pilotd.backends.interface import SETTINGS, Settings, check_choice, option_value
from pilotd_protocol import AgentOption, Choice, Choices

MAX_CHOICES, MAX_OPTIONS = 1000, 50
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
        self._options: list[AgentOption] = []
        self._values: dict[str, str | bool] = {}

    @property
    def current(self) -> Settings:
        known = self._known
        named = {name: known[name].value if name in known else None for name in SETTINGS}
        return {**named, "options": dict(self._values)}

    @property
    def choices(self) -> Choices:
        named = {f"{name}s": setting.choices for name, setting in self._known.items()}
        return Choices(**named, options=self._options)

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
        self._options, self._values = [], {}
        for option in offer.config_options:
            name, value = _CATEGORIES.get(option.category or option.id), option.current_value
            first = name not in self._known or self._known[name].config_id is None
            if name and first and isinstance(value, str):
                self._known[name] = _Setting(value, _choices_of(option), option.id)
            # A second kind of mode is not offered: nothing says whether the agent would still ask.
            elif name != "mode" and isinstance(value, str | bool):
                self._add_option(option, value)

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

    def option_request(self, name: str, value: str | bool) -> dict[str, Any]:
        """The parameters of `session/set_config_option`."""
        value = option_value(name, value, self.choices)
        switch = {"type": "boolean"} if isinstance(value, bool) else {}
        return {"configId": name, "value": value, **switch}

    def note_option(self, name: str, value: str | bool) -> None:
        self._values[name] = value

    def _add_option(self, option: wire.ConfigOption, value: str | bool) -> None:
        if len(self._options) < MAX_OPTIONS and len(option.id) <= 200:
            self._values[option.id] = value if isinstance(value, bool) else value[:500]
            self._options.append(
                AgentOption(
                    id=option.id,
                    label=(option.name or option.id)[:200],
                    description=(option.description or "")[:500],
                    values=_choices_of(option),
                )
            )


def _choices_of(option: wire.ConfigOption) -> list[Choice]:
    values = (value for entry in option.options for value in entry.options or [entry])
    return [_choice(value.value, value.name) for value in values][:MAX_CHOICES]


def _choice(value: str, label: str) -> Choice:
    return Choice(value[:500], (label or value)[:200])
