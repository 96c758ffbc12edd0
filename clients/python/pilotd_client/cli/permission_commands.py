"""`pilotctl permissions`."""

from typing import Literal

from pilotd_client.cli import views
from pilotd_client.cli.exits import Exit
from pilotd_client.cli.invocation import Invocation, Subparsers, add_command, add_group, add_profile
from pilotd_client.cli.paging import gather
from pilotd_client.cli.terminal import table
from pilotd_protocol import Grant, Permission


def register(commands: Subparsers) -> None:
    group = add_group(
        commands, "permissions", "Answer, explain and audit permission requests", list_pending
    )
    add_command(group, "list", list_pending)
    for name, command in (("allow", allow), ("deny", deny)):
        parser = add_command(group, name, command)
        parser.add_argument("permission_id", metavar="ID")
        parser.add_argument("--option", metavar="OPTION", help="which, if the agent offers several")
        parser.add_argument("--remember", choices=("once", "run", "plan", "workspace"))
        parser.add_argument(
            "--match",
            choices=("exact", "prefix", "kind"),
            help="remember this call, commands that start alike, or all edits",
        )
    parser = add_command(group, "explain", explain)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("line", nargs="?", metavar="COMMAND")
    subject.add_argument("--read", metavar="PATH")
    subject.add_argument("--edit", metavar="PATH")
    subject.add_argument("--tool", metavar="NAME")
    subject.add_argument("--address", metavar="HOST:PORT")
    add_profile(parser)
    parser.add_argument(
        "-C", "--workspace", metavar="DIR", default=".", help="default: this folder"
    )
    add_command(group, "audit", audit).add_argument("id", metavar="ID")
    add_command(group, "grants", grants)
    add_command(group, "revoke", revoke).add_argument("id", metavar="ID")


async def list_pending(cli: Invocation) -> Exit:
    """List the requests that wait for an answer."""
    async with cli.client() as client:
        page = await gather(client.permission.list, status="pending")
    text = "\n\n".join(f"{request.id}\n{views.permission_text(request)}" for request in page.items)
    cli.terminal.result(page, text or "No request is waiting.")
    return Exit.OK


async def allow(cli: Invocation) -> Exit:
    """Allow a request."""
    return await _decide(cli, "allow")


async def deny(cli: Invocation) -> Exit:
    """Deny a request."""
    return await _decide(cli, "deny")


async def explain(cli: Invocation) -> Exit:
    """Say what would happen to a request, and by which rule."""
    args = cli.args
    async with cli.client() as client:
        verdict = await client.permission.explain(
            workspace=args.workspace,
            profile=args.profile,
            command=args.line,
            read=args.read,
            edit=args.edit,
            tool=args.tool,
            address=args.address,
        )
    cli.terminal.result(verdict, f"{verdict.outcome} (profile {verdict.profile}; {verdict.rule})")
    return Exit.OK


async def audit(cli: Invocation) -> Exit:
    """Print who approved which revision of a plan, and what decided each request of it or a run."""
    subject = {"plan_id" if cli.args.id.startswith("plan_") else "run_id": cli.args.id}
    async with cli.client() as client:
        requests = (await gather(client.permission.list, None, **subject)).items
        plan = await client.plan.get(cli.args.id) if "plan_id" in subject else None
    approvals, decisions = (plan.approvals, plan.decisions) if plan else ([], [])
    rows = [
        (
            a.time,
            "approved",
            a.by,
            f"revision {a.revision}" + (f", {a.autonomy}" if a.autonomy else ""),
        )
        for a in approvals
    ]
    rows += [(d.time, d.action, d.by, f"{d.step_id or 'plan'}: {d.reason}") for d in decisions]
    rows += [(r.settled_at or r.created_at, r.status, _decider(r), _request(r)) for r in requests]
    lines = [[f"{time.astimezone():%Y-%m-%d %H:%M:%S}", *rest] for time, *rest in sorted(rows)]
    trail = {"approvals": approvals, "decisions": decisions, "permissions": requests}
    cli.terminal.result(trail, table([["TIME", "OUTCOME", "BY", "WHAT"], *lines]))
    return Exit.OK


async def grants(cli: Invocation) -> Exit:
    """List the answers that the daemon remembers."""
    async with cli.client() as client:
        page = await gather(client.grant.list)
    rows = [
        [g.id, g.decision, g.profile or "", g.run_id or g.plan_id or g.workspace, _subject(g)]
        for g in page.items
    ]
    head = ["ID", "ANSWER", "PROFILE", "FOR", "WHAT"]
    cli.terminal.result(page, table([head, *rows]) if rows else "No grants.")
    return Exit.OK


async def revoke(cli: Invocation) -> Exit:
    """End a grant."""
    async with cli.client() as client:
        grant = await client.grant.revoke(cli.args.id)
    cli.terminal.result(grant, f"{grant.id} is revoked.")
    return Exit.OK


def _decider(request: Permission) -> str:
    if request.principal:
        return request.principal + (
            "" if request.remember == "once" else f", for the {request.remember}"
        )
    return "deadline" if request.decided_by == "deadline" else request.rule or ""


def _request(request: Permission) -> str:
    what = request.detail.command or ", ".join(request.detail.paths) or request.title
    return f"{request.source}: {request.kind} {what}"


def _subject(grant: Grant) -> str:
    subject = grant.subject
    if subject.match != "exact":
        return f"{subject.command} ..." if subject.command else "all edits in the workspace"
    exact = subject.command or subject.address
    return exact or " ".join([subject.tool or subject.kind, *subject.paths])


async def _decide(cli: Invocation, decision: Literal["allow", "deny"]) -> Exit:
    async with cli.client() as client:
        request = await client.permission.decide(
            cli.args.permission_id,
            decision=decision,
            option_id=cli.args.option,
            remember=cli.args.remember,
            match=cli.args.match,
        )
    cli.terminal.result(request, f"{request.id} is {request.status}.")
    return Exit.OK
