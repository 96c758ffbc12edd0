"""Settles each permission request exactly once: by a rule, a person or a deadline."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import PurePath
from typing import Literal

import anyio
import anyio.to_thread

from pilotd.config import Autonomy, ProfileConfig
from pilotd.hosts import Address
from pilotd.logs import log, seconds_since
from pilotd.permissions import inspection
from pilotd.permissions.grants import Grants
from pilotd.permissions.policy import Action, Scope, Verdict, by_deny_rules, judge, wider_subjects
from pilotd.permissions.resolving import action_of, connection_to, is_slight
from pilotd.placement.interface import RunPaths
from pilotd.processes.paths import AS_ON_DISK
from pilotd.store.journal import Journal, new_id
from pilotd.store.queries import Queries, every
from pilotd_protocol import (
    Decider,
    ErrorKind,
    Explanation,
    Grant,
    GrantSubject,
    Item,
    ItemKind,
    LentTool,
    Permission,
    PermissionDecide,
    PermissionDetail,
    PermissionExplain,
    PermissionOption,
    PermissionStatus,
    RpcError,
    Run,
    ToolKind,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput, suggestion

# The answers to a request that is the daemon's own, and not an agent's.
ALLOW_OR_DENY = [
    PermissionOption("allow", "Allow", "allow"),
    PermissionOption("deny", "Deny", "deny"),
]
_KINDS = {
    "command": ToolKind.EXECUTE,
    "read": ToolKind.READ,
    "edit": ToolKind.EDIT,
    "tool": ToolKind.OTHER,
    "address": ToolKind.NETWORK,
}
_NO_MATCH = {
    "prefix": "this request has no prefix. Only a plain command in the workspace has one, and "
    "not if it is a shell, an interpreter or another way to run anything.",
    "kind": '"kind" is for an edit in the workspace, but not of .git or an agent\'s settings.',
}
_STATUS = {"allow": PermissionStatus.ALLOWED, "deny": PermissionStatus.DENIED}


@dataclass
class Asker:
    """A run that asks for permissions, and its rules. On a pool, paths are those of its node."""

    run: Run
    paths: RunPaths
    rules: ProfileConfig
    autonomy: Autonomy
    timeout: float
    skills: Sequence[PurePath]
    brokered_tools: Collection[str]
    outside_servers: Collection[str]

    @property
    def workspace(self) -> str:
        """As the run sees it, which is how its calls name paths."""
        return self.paths.view.as_seen(self.run.workspace)


@dataclass(frozen=True)
class Judgement:
    """What the rules and these grants make of a call. A long line makes that slow to work out."""

    grants: Sequence[Grant]
    verdict: Verdict
    wider_subjects: dict[str, GrantSubject]

    @classmethod
    def of(cls, action: Action, scope: Scope) -> "Judgement":
        return cls(scope.grants, judge(action, scope), wider_subjects(action, scope))


@dataclass(frozen=True)
class ExaminedCall:
    item: Item
    detail: PermissionDetail
    action: Action
    lent: LentTool | None
    preview: str | None = None
    judgement: Judgement | None = None

    @classmethod
    def connection(cls, run: Run, address: Address, by_default: Verdict | None) -> "ExaminedCall":
        call = Item(
            id="",
            seq=0,
            run_id=run.id,
            kind=ItemKind.TOOL_CALL,
            created_at=now(),
            text=f"Connect to {address}",
            tool_kind=ToolKind.NETWORK,
        )
        detail = PermissionDetail(tool="network", address=str(address))
        return cls(call, detail, connection_to(address, by_default), None)

    @classmethod
    def withdrawn(cls, call: Item, lent: LentTool | None) -> "ExaminedCall":
        """For a request that is recorded and never judged."""
        detail = _detail(call, lent)
        return cls(call, detail, Action(ToolKind.OTHER, detail.tool, None), lent)


class Request:
    """A permission while its agent waits. `changed` is called in the same transaction."""

    def __init__(
        self,
        broker: "Broker",
        asker: Asker,
        examined: ExaminedCall,
        options: list[PermissionOption],
        changed: Callable[[Permission], None],
    ) -> None:
        run, call, detail, lent = asker.run, examined.item, examined.detail, examined.lent
        who = f'step "{run.step_id}"' if run.step_id else f"{run.kind} {run.id}"
        source = f"{who} on {run.backend}"
        self.asker = asker
        self.changed = changed
        self.settled = anyio.Event()
        self.permission = Permission(
            id=new_id("perm"),
            source=f"{lent.host}, for {source}" if lent else source,
            host=lent.host if lent else None,
            run_id=run.id,
            plan_id=run.plan_id,
            step_id=run.step_id,
            backend=run.backend,
            kind=call.tool_kind or ToolKind.OTHER,
            item_id=call.id or None,
            title=call.text,
            preview=examined.preview or inspection.preview(detail, asker.workspace),
            detail=detail,
            options=options,
            deadline=now() + timedelta(seconds=asker.timeout),
            created_at=now(),
        )
        self.action = examined.action
        self.judgement = examined.judgement
        # Only a call that takes long to judge comes with its judgement.
        self.is_slight = examined.judgement is None
        # What its answer can be remembered for, by `match`.
        self.subjects = {"exact": self.action.subject} if self.action.subject else {}
        self._broker = broker

    async def outcome(self) -> Permission:
        """Wait for the decision, and for it to be on disk."""
        with anyio.move_on_after((self.permission.deadline - now()).total_seconds()):
            await self.settled.wait()
        self._broker.settle(self, PermissionStatus.EXPIRED, Decider.DEADLINE)
        await self._broker.committed()
        return self.permission

    def withdraw(self, why: str) -> None:
        self._broker.settle(self, PermissionStatus.WITHDRAWN, Decider.DAEMON, why)


class Broker:
    def __init__(self, journal: Journal, queries: Queries, private: tuple[PurePath, ...]) -> None:
        self.grants = Grants(journal, queries)
        self.committed = journal.committed
        self._journal = journal
        self._queries = queries
        self._private = private
        self._pending: dict[str, Request] = {}

    async def recover(self) -> None:
        """Nobody is left to hear the answer to a request from before a restart."""
        await self.grants.load()
        for permission in await every(self._queries.permissions, status=PermissionStatus.PENDING):
            self._record(permission, PermissionStatus.EXPIRED, Decider.DAEMON, "daemon_restarted")

    async def examine(self, asker: Asker, call: Item, lent: LentTool | None = None) -> ExaminedCall:
        """Find out what a call would touch, and what the rules make of that."""
        if lent is not None:
            # The daemon does not know what its arguments mean, so they name no file or command.
            subject = GrantSubject(kind=ToolKind.OTHER, tool=lent.id)
            effect: Literal["read", "write"] = "write" if lent.writes else "read"
            action = Action(ToolKind.OTHER, lent.id, None, subject=subject, lent=effect)
            return ExaminedCall(call, _detail(call, lent), action, lent)
        detail, folder = _detail(call, None), asker.workspace

        def examined() -> tuple[Action, str]:
            action = action_of(call.tool_kind or ToolKind.OTHER, detail, folder, asker.paths)
            return action, inspection.preview(detail, folder)

        slight = is_slight(detail)
        action, preview = await asker.paths.ask(examined, is_slight=slight)
        judgement = None if slight else await self._judged_in_thread(action, asker)
        return ExaminedCall(call, detail, action, None, preview, judgement)

    def open(
        self,
        asker: Asker,
        call: ExaminedCall,
        options: list[PermissionOption],
        closed_by: str | None,
        changed: Callable[[Permission], None],
    ) -> Request:
        """Record a request, and settle it at once if no person is needed.

        `closed_by` says why the run may be granted nothing more.
        """
        request = Request(self, asker, call, options, changed)
        if closed_by is not None:
            request.withdraw(closed_by)
        elif not self._settle_by_rule(request):
            request.subjects |= self._judgement(request).wider_subjects
            request.permission.matches = list(request.subjects)
            if prefix := request.subjects.get("prefix"):
                request.permission.prefix = prefix.command
            self._pending[request.permission.id] = request
            self._journal.permission(request.permission)
            log.info("permission.pending", **_log_fields(request.permission))
            changed(request.permission)
        return request

    def would_ask(self, asker: Asker, address: Address) -> bool:
        return judge(connection_to(address), self._scope_of(asker)).outcome == "ask"

    async def screen(self, asker: Asker, call: Item) -> str | None:
        """The deny rule that stops a plan's own command, if any. A person has approved it."""
        rules = asker.rules
        if not (rules.deny_commands or rules.deny_paths):
            return None
        examined = await self.examine(asker, call)
        request = Request(self, asker, examined, [], lambda _: None)
        denial = partial(by_deny_rules, request.action, self._scope_of(asker))
        verdict = await asker.paths.ask(denial, is_slight=is_slight(examined.detail))
        if verdict is None or verdict.outcome != "deny":
            return None
        self.settle(request, PermissionStatus.DENIED, Decider.RULE, verdict.rule)
        return verdict.rule

    async def explain(
        self, profile: str, rules: ProfileConfig, workspace: str, asked: PermissionExplain
    ) -> Explanation:
        given = [(kind, getattr(asked, key)) for key, kind in _KINDS.items() if getattr(asked, key)]
        if len(given) != 1:
            raise BadInput("Give one of command, read, edit, tool and address.")
        [(kind, text)] = given
        paths = [text] if asked.read or asked.edit else []
        detail = PermissionDetail(tool=asked.tool or "", command=asked.command, paths=paths)
        folder, grants = PurePath(workspace), self.grants.matching(profile, workspace)
        contained = rules.autonomy == "contained"
        scope = Scope(
            rules, rules.autonomy, folder, folder, self._private, grants, contained=contained
        )
        if asked.address:
            if (address := Address.parse(asked.address, default_port=443)) is None:
                raise BadInput('address: write it like "example.org:443".')
            verdict = judge(connection_to(address), scope)
        else:
            verdict = await AS_ON_DISK.ask(
                lambda: judge(action_of(kind, detail, workspace, AS_ON_DISK), scope),
                is_slight=False,
            )
        return Explanation(profile=profile, outcome=verdict.outcome, rule=verdict.rule)

    async def decide(self, answer: PermissionDecide, by: str) -> Permission:
        request = self._pending.get(answer.permission_id)
        if request is None:
            await self._journal.committed()
            settled = await self._queries.permission(answer.permission_id)
            raise RpcError(
                ErrorKind.ALREADY_SETTLED,
                f"The request {settled.id} is already {settled.status}.",
                status=settled.status,
                decided_by=settled.decided_by,
            )
        _check(answer, request)
        permission, subject = request.permission, request.subjects.get(answer.match)
        permission.principal, permission.option_id = by, answer.option_id
        permission.remember = answer.remember
        permission.match = None if answer.remember == "once" else answer.match
        self.settle(request, _STATUS[answer.decision], Decider.PERSON)
        if answer.remember != "once" and subject is not None:
            self.grants.add(request.asker.run, permission, subject, answer.remember)
            same = answer.match == "exact"
            covered = [r for r in self._pending.values() if not same or r.action.subject == subject]
            # The slight ones come first, and so are settled in this very transaction.
            for other in sorted(covered, key=lambda one: not one.is_slight):
                if not other.is_slight:
                    other.judgement = await self._judged_in_thread(other.action, other.asker)
                if not other.settled.is_set():
                    self._settle_by_rule(other)
        return permission

    def settle(
        self, request: Request, status: PermissionStatus, by: Decider, rule: str | None = None
    ) -> None:
        """The first settlement stands."""
        if request.settled.is_set():
            return
        permission = request.permission
        self._pending.pop(permission.id, None)
        if permission.option_id is None and status is not PermissionStatus.WITHDRAWN:
            decision = "allow" if status is PermissionStatus.ALLOWED else "deny"
            permission.option_id = next(iter(_option_ids(permission, decision)), None)
        self._record(permission, status, by, rule or permission.rule)
        request.settled.set()
        request.changed(permission)

    def _settle_by_rule(self, request: Request) -> bool:
        verdict = self._judgement(request).verdict
        ways_to_allow = len(_option_ids(request.permission, "allow"))
        if verdict.outcome != "deny" and ways_to_allow == 0:
            verdict = Verdict("deny", "no_allow_once_option")
        elif verdict.outcome == "allow" and ways_to_allow > 1:
            verdict = Verdict("ask", "several_ways_to_allow")
        request.permission.rule = verdict.rule
        if verdict.outcome != "ask":
            self.settle(request, _STATUS[verdict.outcome], Decider.RULE)
        return verdict.outcome != "ask"

    async def _judged_in_thread(self, action: Action, asker: Asker) -> Judgement:
        """By the grants that are in force when it returns."""
        while True:
            scope = self._scope_of(asker)
            judgement = await anyio.to_thread.run_sync(Judgement.of, action, scope)
            if judgement.grants == self._scope_of(asker).grants:
                return judgement

    def _judgement(self, request: Request) -> Judgement:
        scope = self._scope_of(request.asker)
        if request.judgement is None or request.judgement.grants != scope.grants:
            request.judgement = Judgement.of(request.action, scope)
        return request.judgement

    def _scope_of(self, asker: Asker) -> Scope:
        run = asker.run
        grants = self.grants.matching(run.profile, run.origin, run.id, run.plan_id)
        folders = PurePath(asker.workspace), PurePath(run.origin)
        return Scope(
            asker.rules,
            asker.autonomy,
            *folders,
            self._private,
            grants,
            asker.skills,
            asker.brokered_tools,
            run.contained,
            asker.outside_servers,
        )

    def _record(
        self, permission: Permission, status: PermissionStatus, by: Decider, rule: str | None
    ) -> None:
        permission.status, permission.decided_by, permission.rule = status, by, rule
        permission.settled_at = now()
        self._journal.permission(permission)
        log.info(
            "permission.settled",
            **_log_fields(permission),
            status=status,
            by=by,
            principal=permission.principal,
            rule=rule,
            seconds=seconds_since(permission.created_at),
        )


def _detail(call: Item, lent: LentTool | None) -> PermissionDetail:
    return PermissionDetail(tool=lent.id, input=call.input) if lent else inspection.describe(call)


def _check(answer: PermissionDecide, request: Request) -> None:
    offered = _option_ids(request.permission, answer.decision)
    if answer.option_id is not None and answer.option_id not in offered:
        problem = f'"{answer.option_id[:100]}" is not an option to {answer.decision}.'
        raise BadInput(f"option_id: {problem} {suggestion(answer.option_id, offered)}")
    if answer.option_id is None and answer.decision == "allow" and len(offered) > 1:
        raise BadInput(f"option_id: choose one of {', '.join(offered)}.")
    if answer.match != "exact" and answer.remember == "once":
        raise BadInput('match: it goes with "remember", which says for how long.')
    if answer.match != "exact" and answer.match not in request.subjects:
        raise BadInput(f"match: {_NO_MATCH[answer.match]}")
    if answer.remember != "once" and not request.subjects:
        raise BadInput("remember: this request names no command, path or tool to remember.")
    if answer.remember == "plan" and request.permission.plan_id is None:
        raise BadInput('remember: this run is not part of a plan. Use "run" or "workspace".')


def _option_ids(permission: Permission, decision: str) -> list[str]:
    return [option.id for option in permission.options if option.decision == decision]


def _log_fields(permission: Permission) -> dict[str, str | None]:
    return {
        "permission_id": permission.id,
        "run_id": permission.run_id,
        "plan_id": permission.plan_id,
        "step_id": permission.step_id,
        "backend": permission.backend,
        "kind": permission.kind,
    }
