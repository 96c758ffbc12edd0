"""What we know about particular agents. docs/agents.md says what each cannot be made to do."""

from collections.abc import Mapping

from pilotd.backends.presets import claude, codex, gemini, opencode, qwen, vibe
from pilotd.backends.presets.preset import Preset

PRESETS: Mapping[str, Preset] = {
    "opencode": opencode.PRESET,
    "claude": claude.PRESET,
    "codex": codex.PRESET,
    "gemini": gemini.PRESET,
    "qwen": qwen.PRESET,
    "vibe": vibe.PRESET,
}
