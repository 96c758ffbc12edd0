"""Asking the person at the terminal for what is pending."""

from collections.abc import Awaitable, Callable

from pilotd_client import AsyncClient
from pilotd_client.cli.editor import edit_plan
from pilotd_client.cli.terminal import Terminal, one_line
from pilotd_client.cli.views import permission_text
from pilotd_protocol import Pending, PendingKind, Plan

# What to do with an answer. It is kept apart from the asking, which may be cut short.
Action = Callable[[], Awaitable[object]]

ANSWERABLE = (PendingKind.APPROVAL, PendingKind.FAILURE, PendingKind.PERMISSION)


async def ask_about_plan(
    client: AsyncClient, terminal: Terminal, plan: Plan, pending: Pending
) -> Action:
    if pending.kind is PendingKind.PERMISSION:
        return await ask_permission(client, terminal, pending.id)
    if pending.kind is PendingKind.APPROVAL:
        choices = {"a": "approve", "e": "edit", "v": "revise", "r": "reject"}
        answer = await terminal.choose("Run this plan?", choices)
    else:
        choices = {"t": "retry", "d": "adapt", "e": "edit", "b": "abort"}
        answer = await terminal.choose("The plan cannot go on. Now:", choices)
    revision = plan.revision
    match answer:
        case "a":
            return lambda: client.plan.approve(plan.id, revision=revision)
        case "e":
            return lambda: edit_plan(client, terminal, plan)
        case "r":
            return lambda: client.plan.reject(plan.id)
        case "v":
            while not (feedback := await terminal.ask("What should change?")):
                pass
            return lambda: client.plan.revise(plan.id, revision=revision, feedback=feedback)
        case _:
            params = {"plan_id": plan.id, "action": choices[answer]}
            return lambda: client.call("plan.resolve", params)


async def ask_permission(client: AsyncClient, terminal: Terminal, permission_id: str) -> Action:
    request = await client.permission.get(permission_id)
    terminal.say(permission_text(request), "yellow")
    allowing = [option for option in request.options if option.decision == "allow"]
    options = {str(number): option for number, option in enumerate(allowing, 1)}
    if len(allowing) == 1:
        options, choices = {"y": allowing[0]}, {"y": "yes"}
    else:
        choices = {key: one_line(option.label) for key, option in options.items()}
    option = options.get(await terminal.choose("Allow?", {**choices, "n": "no"}))
    if option is None:
        return lambda: client.permission.decide(permission_id, decision="deny")
    return lambda: client.permission.decide(permission_id, decision="allow", option_id=option.id)
