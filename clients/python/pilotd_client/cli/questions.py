"""Asking the person at the terminal for what is pending."""

from collections.abc import Awaitable, Callable
from functools import partial

from pilotd_client import AsyncClient
from pilotd_client.cli.editor import edit_plan
from pilotd_client.cli.sign_in import carry_through, choose_method
from pilotd_client.cli.terminal import Terminal, indented, one_line
from pilotd_client.cli.views import APPROVE_CONTAINED, can_continue, permission_text, wider_match
from pilotd_protocol import FormField, Pending, PendingKind, Plan, SignInStatus
from pilotd_protocol.decoding import BadInput

# What to do with an answer. It is kept apart from the asking, which may be cut short.
Action = Callable[[], Awaitable[object]]


async def ask_about_plan(
    client: AsyncClient, terminal: Terminal, plan: Plan, pending: Pending
) -> Action:
    if pending.kind not in (PendingKind.APPROVAL, PendingKind.FAILURE):
        return await ask_about_run(client, terminal, pending)
    if pending.kind is PendingKind.APPROVAL:
        contained = {"s": APPROVE_CONTAINED} if plan.can_contain else {}
        choices = {**contained, "a": "approve", "e": "edit", "v": "revise", "r": "reject"}
        answer = await terminal.choose("Run this plan?", choices)
    else:
        refreshing = {"f": "refresh and retry"} if plan.copy else {}
        more = {"c": "continue"} if can_continue(plan, pending) else {}
        choices = {**more, "t": "retry", **refreshing, "d": "adapt", "e": "edit", "b": "abort"}
        commands = {plan.setup_run_id: "The setup", plan.verify_run_id: "Verify", None: None}
        what = one_line(pending.step_id or commands.get(pending.run_id) or "The planner")
        answer = await terminal.choose(f"{what} did not complete. Now:", choices)
    revision = plan.revision
    match answer:
        case "s":
            return lambda: client.plan.approve(plan.id, revision=revision, autonomy="contained")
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
        case "f":
            return lambda: client.plan.resolve(
                plan.id, action="retry", refresh=True, interaction_id=pending.id
            )
        case _:
            params = {"plan_id": plan.id, "action": choices[answer], "interaction_id": pending.id}
            return lambda: client.call("plan.resolve", params)


async def ask_about_run(client: AsyncClient, terminal: Terminal, pending: Pending) -> Action:
    assert pending.run_id is not None
    run_id = pending.run_id
    if pending.kind is PendingKind.PERMISSION:
        return await _ask_permission(client, terminal, pending.id)
    if pending.kind is PendingKind.RECONNECT:
        choices = {"c": "connect", "f": "finish", "n": "cancel"}
        action = choices[await terminal.choose("The run is disconnected. Now:", choices)]
        return lambda: client.call(f"run.{action}", {"run_id": run_id})
    if pending.kind is PendingKind.AUTH:
        return await _ask_sign_in(client, terminal, run_id, pending)
    reply = partial(client.run.reply, run_id, interaction_id=pending.id)
    confirms = [option.id for option in pending.options] == ["true", "false"]
    if pending.fields or confirms:
        terminal.say(f"The agent asks:\n{indented('| ', pending.message, 2)}", "yellow")
        if (
            await terminal.choose(
                "Now:", {"a": "answer" if pending.fields else "accept", "d": "decline"}
            )
            == "d"
        ):
            return lambda: reply(decline=True)
        values = {field.name: await _ask_field(terminal, field) for field in pending.fields}
        return lambda: reply(fields={name: value for name, value in values.items() if value})
    if files := await _ask_files(terminal, pending):
        return lambda: reply(files=files)
    numbered = {str(number): option for number, option in enumerate(pending.options, 1)}
    for number, option in numbered.items():
        terminal.say(f"  [{number}] {one_line(option.label)}")
    while not (text := await terminal.ask("Reply:" if numbered else "Reply, or /finish:")):
        pass
    if text in numbered:
        return lambda: reply(option_id=numbered[text].id)
    return lambda: client.run.finish(run_id) if text == "/finish" else reply(text=text)


async def _ask_sign_in(
    client: AsyncClient, terminal: Terminal, run_id: str, pending: Pending
) -> Action:
    if not pending.methods:
        await terminal.ask("Sign in to the agent yourself, then press Enter:")
        return lambda: client.run.connect(run_id)
    method_id = await choose_method(terminal, pending.methods)

    async def sign_in() -> object:
        started = await client.auth.start(method_id=method_id, run_id=run_id)
        ended = await carry_through(client, terminal, started)
        if ended.status is not SignInStatus.SUCCEEDED:
            raise BadInput(f"Not signed in. {ended.error or ''}")
        return ended

    return sign_in


async def _ask_files(terminal: Terminal, pending: Pending) -> list[str]:
    prompts = (f"The path of {one_line(slot.name)}, or Enter for none:" for slot in pending.files)
    return [path for prompt in prompts if (path := await terminal.ask(prompt))]


async def _ask_field(terminal: Terminal, field: FormField) -> str | list[str]:
    if field.description:
        terminal.say(indented("| ", field.description, 2))
    numbered = {str(number): option for number, option in enumerate(field.options, 1)}
    for number, option in numbered.items():
        terminal.say(f"  [{number}] {one_line(option.label)}")
    notes = {"boolean": " (yes or no)", "array": " (separate with commas)"}.get(field.type, "")
    answer = await terminal.ask(
        f"{one_line(field.label)}{notes}{'' if field.required else ', if any'}:"
    )
    words = [word.strip() for word in answer.split(",")] if field.type == "array" else [answer]
    values = [numbered[word].id if word in numbered else word for word in words if word]
    return values if field.type == "array" else "".join(values)


async def _ask_permission(client: AsyncClient, terminal: Terminal, permission_id: str) -> Action:
    request = await client.permission.get(permission_id)
    terminal.say(permission_text(request), "yellow")
    allowing = [option for option in request.options if option.decision == "allow"]
    options = {str(number): option for number, option in enumerate(allowing, 1)}
    if len(allowing) == 1:
        options, choices = {"y": allowing[0]}, {"y": "yes"}
    else:
        choices = {key: one_line(option.label) for key, option in options.items()}
    scopes = {"r": "run", **({"p": "plan"} if request.plan_id else {}), "w": "workspace"}
    lasting = (
        {key: f"yes for this {scope}" for key, scope in scopes.items()} if "y" in options else {}
    )
    wider, scope = wider_match(request), "plan" if request.plan_id else "run"
    alike = {"a": f"yes to {wider[1]} in this {scope}"} if wider and lasting else {}
    answer = await terminal.choose("Allow?", {**choices, **alike, **lasting, "n": "no"})
    params = {"permission_id": permission_id, "decision": "deny" if answer == "n" else "allow"}
    params |= {"option_id": options[answer].id} if answer in options else {}
    params |= {"remember": scopes[answer]} if answer in lasting else {}
    params |= {"remember": scope, "match": wider[0]} if wider and answer in alike else {}
    return lambda: client.call("permission.decide", params)
