"""The slash commands that an editor is offered: ours, and then those of a chat's agent."""

from collections.abc import Iterable

from pilotd_client.acp.editor import Json
from pilotd_protocol import SlashCommand

# Each command, what it does, and what follows it.
COMMANDS = {
    "plan": ("Draft a plan, and run it once you approve", "the goal"),
    "revise": ("Ask the planner for changes", "what to change"),
    "continue": ("Go back to what waits for you", None),
    "more": ("Give the same agent more rounds for its step", "guidance, if any"),
    "retry": ("Try the failed steps again", "guidance, if any"),
    "refresh": ("Bring your newer changes into the copy, and retry", "guidance, if any"),
    "adapt": ("Have the planner find another way", "guidance, if any"),
    "abort": ("Give up on the failed steps", None),
    "diff": ("Show the plan's changes, or one step's", "a step's id, if any"),
    "apply": ("Bring the plan's changes into the folder", None),
    "branch": ("Put the plan's changes on a new branch", "the branch's name"),
    "deliver": ("Deliver the plan's changes", "one of the config's deliveries, if any"),
    "follow_up": ("Draft a plan that goes on from this one", "what to do next"),
    "back": ("Follow up from just after one step", "the step's id, and what to do next"),
    "report": ("Show what the plan did", None),
    "discard": ("Delete the plan's changes", None),
    "finish": ("End this chat; the next prompt starts another", None),
}


def on_offer(agents: Iterable[SlashCommand]) -> Json:
    theirs = {one.name: (one.description, one.hint) for one in agents if one.name not in COMMANDS}
    commands = [
        {"name": name, "description": what, **({"input": {"hint": hint}} if hint else {})}
        for name, (what, hint) in {**COMMANDS, **theirs}.items()
    ]
    return {"sessionUpdate": "available_commands_update", "availableCommands": commands}
