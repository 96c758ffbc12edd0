"""The slash commands that act on a session's plan."""

from pilotd_client import AsyncClient
from pilotd_client.acp import updates
from pilotd_client.acp.commands import COMMANDS
from pilotd_client.acp.feed import Screen
from pilotd_client.acp.plan_feed import PlanFeed
from pilotd_client.acp.prompts import Prompt
from pilotd_protocol import Changes, Plan
from pilotd_protocol.decoding import BadInput

RESOLVING = ("retry", "more", "refresh", "adapt", "abort")
# These change nothing, so the turn ends once they have been shown.
SHOWING = ("diff", "report")


async def show(client: AsyncClient, screen: Screen, feed: PlanFeed, name: str, rest: str) -> None:
    if name == "report":
        screen.say((await client.plan.report(feed.subject.id)).markdown)
    else:
        await feed.show_changes(rest or None)


async def carry_out(
    client: AsyncClient, screen: Screen, feed: PlanFeed, name: str, rest: str, prompt: Prompt
) -> Plan:
    """Returns the plan that the session goes on with, which is a new one after a follow-up."""
    plans, plan = client.plan, feed.subject
    seen = feed.shown.snapshot if feed.shown else None
    match name:
        case "revise":
            return await plans.revise(plan.id, revision=plan.revision, feedback=rest)
        case "retry" | "more" | "refresh" | "adapt" | "abort":
            failures = feed.failures
            return await plans.resolve(
                plan.id,
                action="retry" if name == "refresh" else "continue" if name == "more" else name,
                guidance=rest or None,
                # Naming one failure would leave the others out.
                interaction_id=failures[0].id if len(failures) == 1 else None,
                refresh=name == "refresh",
            )
        case "follow_up" | "back":
            step, feedback = (*rest.split(None, 1), "")[:2] if name == "back" else (None, rest)
            if not feedback:
                raise BadInput(f"/{name} is followed by {COMMANDS[name][1]}.")
            return await plans.follow_up(
                plan.id,
                feedback=prompt.with_context(feedback),
                title=prompt.title(feedback),
                files=prompt.files,
                from_step=step,
            )
        case "apply":
            plan = await feed.apply()
            if plan.changes is not Changes.PENDING:
                screen.say(f"The changes are {plan.changes}.")
        case "branch":
            plan = await plans.apply(plan.id, branch=rest, snapshot=seen)
            screen.say(updates.fenced(f"The changes are on the branch {rest}."))
        case "deliver":
            plan = await plans.deliver(plan.id, to=rest or None, snapshot=seen)
        case "discard":
            plan = await plans.discard(plan.id)
            screen.say(f"The changes are {plan.changes}.")
        case _:
            plan = await plans.get(plan.id)
    return plan
