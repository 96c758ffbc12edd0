"""Generated from the method table by `make generate`. Do not edit."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, Literal, Protocol, TypeVar

import pilotd_protocol as p
from pilotd_protocol import methods

R = TypeVar("R")


class AsyncInvoke(Protocol):
    async def __call__(self, method: p.Method[Any, R], params: dict[str, Any]) -> R: ...


class Invoke(Protocol):
    def __call__(self, method: p.Method[Any, R], params: dict[str, Any]) -> R: ...


class AsyncPlanMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def create(
        self,
        *,
        workspace: str | PathLike[str],
        goal: str | None = None,
        steps: Sequence[p.StepSpec | Mapping[str, Any]] | None = None,
        title: str | None = None,
        profile: str | None = None,
        max_parallel: int | None = None,
        max_iterations: int | None = None,
        isolation: Literal["copy", "none", "per_step"] | None = None,
        setup: str | None = None,
        leave_out: Sequence[str] | None = None,
        on_failure: Literal["auto", "escalate", "fail"] | None = None,
        budget: p.Budget | Mapping[str, float] | None = None,
        notes: str | None = None,
        autonomy: Literal["contained"] | None = None,
        verify: str | None = None,
        review: str | None = None,
        deliver: p.Deliver | Mapping[str, Any] | None = None,
        params: Sequence[p.Param | Mapping[str, Any]] | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
        pool: str | None = None,
        send: Sequence[str] | None = None,
        arguments: dict[str, str | int | float | bool] | None = None,
        idempotency_key: str | None = None,
    ) -> p.Plan:
        """Create a plan from a goal, or from given steps."""
        return await self._invoke(
            methods.PLAN_CREATE,
            {
                "workspace": workspace,
                "goal": goal,
                "steps": steps,
                "title": title,
                "profile": profile,
                "max_parallel": max_parallel,
                "max_iterations": max_iterations,
                "isolation": isolation,
                "setup": setup,
                "leave_out": leave_out,
                "on_failure": on_failure,
                "budget": budget,
                "notes": notes,
                "autonomy": autonomy,
                "verify": verify,
                "review": review,
                "deliver": deliver,
                "params": params,
                "files": files,
                "pool": pool,
                "send": send,
                "arguments": arguments,
                "idempotency_key": idempotency_key,
            },
        )

    async def get(self, plan_id: str) -> p.Plan:
        """Read a plan."""
        return await self._invoke(methods.PLAN_GET, {"plan_id": plan_id})

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        query: str | None = None,
        workspace: str | PathLike[str] | None = None,
        since: datetime | None = None,
        status: str | None = None,
    ) -> p.Page[p.Plan]:
        """List plans, newest first."""
        return await self._invoke(
            methods.PLAN_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "query": query,
                "workspace": workspace,
                "since": since,
                "status": status,
            },
        )

    async def wait(
        self,
        plan_id: str,
        *,
        timeout: float | None = None,
        until: Literal["attention", "final"] | None = None,
    ) -> p.Plan:
        """Wait until a plan needs a person, or has ended and delivered."""
        return await self._invoke(
            methods.PLAN_WAIT, {"plan_id": plan_id, "timeout": timeout, "until": until}
        )

    async def approve(
        self,
        plan_id: str,
        *,
        revision: int,
        idempotency_key: str | None = None,
        autonomy: Literal["contained"] | None = None,
    ) -> p.Plan:
        """Approve a revision, and run it."""
        return await self._invoke(
            methods.PLAN_APPROVE,
            {
                "plan_id": plan_id,
                "revision": revision,
                "idempotency_key": idempotency_key,
                "autonomy": autonomy,
            },
        )

    async def edit(
        self,
        plan_id: str,
        *,
        revision: int,
        steps: Sequence[p.StepSpec | Mapping[str, Any]],
        idempotency_key: str | None = None,
        setup: str | None = None,
        notes: str | None = None,
        verify: str | None = None,
    ) -> p.Plan:
        """Replace the steps with a revision that needs approval."""
        return await self._invoke(
            methods.PLAN_EDIT,
            {
                "plan_id": plan_id,
                "revision": revision,
                "steps": steps,
                "idempotency_key": idempotency_key,
                "setup": setup,
                "notes": notes,
                "verify": verify,
            },
        )

    async def revise(
        self, plan_id: str, *, revision: int, feedback: str, idempotency_key: str | None = None
    ) -> p.Plan:
        """Ask the planner for a new revision."""
        return await self._invoke(
            methods.PLAN_REVISE,
            {
                "plan_id": plan_id,
                "revision": revision,
                "feedback": feedback,
                "idempotency_key": idempotency_key,
            },
        )

    async def reject(self, plan_id: str) -> p.Plan:
        """Reject a proposed plan."""
        return await self._invoke(methods.PLAN_REJECT, {"plan_id": plan_id})

    async def cancel(self, plan_id: str) -> p.Plan:
        """Cancel a plan. Replies once its runs have stopped."""
        return await self._invoke(methods.PLAN_CANCEL, {"plan_id": plan_id})

    async def resolve(
        self,
        plan_id: str,
        *,
        action: Literal["retry", "continue", "adapt", "abort"],
        idempotency_key: str | None = None,
        step_id: str | None = None,
        guidance: str | None = None,
        budget: p.Budget | Mapping[str, float] | None = None,
        refresh: bool | None = None,
        interaction_id: str | None = None,
    ) -> p.Plan:
        """Decide what follows a failure."""
        return await self._invoke(
            methods.PLAN_RESOLVE,
            {
                "plan_id": plan_id,
                "action": action,
                "idempotency_key": idempotency_key,
                "step_id": step_id,
                "guidance": guidance,
                "budget": budget,
                "refresh": refresh,
                "interaction_id": interaction_id,
            },
        )

    async def diff(
        self,
        plan_id: str,
        *,
        step_id: str | None = None,
        offset: int | None = None,
        snapshot: str | None = None,
    ) -> p.PlanDiff:
        """Read what a plan or a step changed."""
        return await self._invoke(
            methods.PLAN_DIFF,
            {"plan_id": plan_id, "step_id": step_id, "offset": offset, "snapshot": snapshot},
        )

    async def read_file(
        self,
        plan_id: str,
        *,
        path: str | PathLike[str],
        side: Literal["before", "after"] | None = None,
        step_id: str | None = None,
        snapshot: str | None = None,
        offset: int | None = None,
        length: int | None = None,
    ) -> p.FilePiece:
        """Read a file as it is before or after a plan's changes."""
        return await self._invoke(
            methods.PLAN_READ_FILE,
            {
                "plan_id": plan_id,
                "path": path,
                "side": side,
                "step_id": step_id,
                "snapshot": snapshot,
                "offset": offset,
                "length": length,
            },
        )

    async def apply(
        self,
        plan_id: str,
        *,
        idempotency_key: str | None = None,
        branch: str | None = None,
        snapshot: str | None = None,
    ) -> p.Plan:
        """Bring an ended plan's changes to the folder or a branch."""
        return await self._invoke(
            methods.PLAN_APPLY,
            {
                "plan_id": plan_id,
                "idempotency_key": idempotency_key,
                "branch": branch,
                "snapshot": snapshot,
            },
        )

    async def discard(self, plan_id: str) -> p.Plan:
        """Delete an ended plan's changes, or its kept copy."""
        return await self._invoke(methods.PLAN_DISCARD, {"plan_id": plan_id})

    async def follow_up(
        self,
        plan_id: str,
        *,
        idempotency_key: str | None = None,
        feedback: str | None = None,
        steps: Sequence[p.StepSpec | Mapping[str, Any]] | None = None,
        comments: Sequence[p.Comment | Mapping[str, Any]] | None = None,
        from_step: str | None = None,
        refresh: bool | None = None,
        title: str | None = None,
        profile: str | None = None,
        max_parallel: int | None = None,
        verify: str | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
    ) -> p.Plan:
        """Create a plan that goes on from an ended one."""
        return await self._invoke(
            methods.PLAN_FOLLOW_UP,
            {
                "plan_id": plan_id,
                "idempotency_key": idempotency_key,
                "feedback": feedback,
                "steps": steps,
                "comments": comments,
                "from_step": from_step,
                "refresh": refresh,
                "title": title,
                "profile": profile,
                "max_parallel": max_parallel,
                "verify": verify,
                "files": files,
            },
        )

    async def deliver(
        self,
        plan_id: str,
        *,
        idempotency_key: str | None = None,
        branch: str | None = None,
        to: str | None = None,
        snapshot: str | None = None,
    ) -> p.Plan:
        """Put an ended plan's changes on a branch, and pass that on. `plan.wait` waits for it."""
        return await self._invoke(
            methods.PLAN_DELIVER,
            {
                "plan_id": plan_id,
                "idempotency_key": idempotency_key,
                "branch": branch,
                "to": to,
                "snapshot": snapshot,
            },
        )

    async def report(self, plan_id: str) -> p.PlanReport:
        """Read a report in Markdown."""
        return await self._invoke(methods.PLAN_REPORT, {"plan_id": plan_id})

    async def mark_seen(self, plan_id: str, *, seq: int | None = None) -> p.Plan:
        """Take a failure out of this viewer's inbox."""
        return await self._invoke(methods.PLAN_MARK_SEEN, {"plan_id": plan_id, "seq": seq})


class AsyncRunMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def start(
        self,
        *,
        idempotency_key: str | None = None,
        prompt: str | None = None,
        skill: str | None = None,
        scope: Literal["library", "learned", "server"] | None = None,
        input: dict[str, Any] | None = None,
        parameters: dict[str, Any] | None = None,
        workspace: str | PathLike[str] | None = None,
        profile: str | None = None,
        title: str | None = None,
        interactive: bool | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
        images: Sequence[str] | None = None,
        mode: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        options: dict[str, str | bool] | None = None,
        isolation: Literal["none", "copy"] | None = None,
        autonomy: Literal["contained"] | None = None,
        continues: str | None = None,
    ) -> p.Run:
        """Start a chat, or run a skill."""
        return await self._invoke(
            methods.RUN_START,
            {
                "idempotency_key": idempotency_key,
                "prompt": prompt,
                "skill": skill,
                "scope": scope,
                "input": input,
                "parameters": parameters,
                "workspace": workspace,
                "profile": profile,
                "title": title,
                "interactive": interactive,
                "files": files,
                "images": images,
                "mode": mode,
                "model": model,
                "effort": effort,
                "options": options,
                "isolation": isolation,
                "autonomy": autonomy,
                "continues": continues,
            },
        )

    async def get(self, run_id: str) -> p.Run:
        """Read a run."""
        return await self._invoke(methods.RUN_GET, {"run_id": run_id})

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        query: str | None = None,
        workspace: str | PathLike[str] | None = None,
        since: datetime | None = None,
        status: str | None = None,
        plan_id: str | None = None,
        backend: str | None = None,
        final: bool | None = None,
        archived: bool | None = None,
        standalone: bool | None = None,
    ) -> p.Page[p.Run]:
        """List runs, newest first."""
        return await self._invoke(
            methods.RUN_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "query": query,
                "workspace": workspace,
                "since": since,
                "status": status,
                "plan_id": plan_id,
                "backend": backend,
                "final": final,
                "archived": archived,
                "standalone": standalone,
            },
        )

    async def transcript(
        self, run_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Item]:
        """Read a transcript, oldest item first."""
        return await self._invoke(
            methods.RUN_TRANSCRIPT, {"run_id": run_id, "cursor": cursor, "limit": limit}
        )

    async def wait(
        self,
        run_id: str,
        *,
        timeout: float | None = None,
        until: Literal["attention", "final"] | None = None,
    ) -> p.Run:
        """Wait until a run ends or needs a person."""
        return await self._invoke(
            methods.RUN_WAIT, {"run_id": run_id, "timeout": timeout, "until": until}
        )

    async def cancel(self, run_id: str) -> p.Run:
        """Cancel a run. Replies once it has stopped."""
        return await self._invoke(methods.RUN_CANCEL, {"run_id": run_id})

    async def reply(
        self,
        run_id: str,
        *,
        idempotency_key: str | None = None,
        text: str | None = None,
        option_id: str | None = None,
        fields: dict[str, Any] | None = None,
        decline: bool | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
        images: Sequence[str] | None = None,
        interaction_id: str | None = None,
    ) -> p.Run:
        """Answer a question, or send a message after the current turn."""
        return await self._invoke(
            methods.RUN_REPLY,
            {
                "run_id": run_id,
                "idempotency_key": idempotency_key,
                "text": text,
                "option_id": option_id,
                "fields": fields,
                "decline": decline,
                "files": files,
                "images": images,
                "interaction_id": interaction_id,
            },
        )

    async def withdraw(self, run_id: str, *, text: str | None = None) -> p.Run:
        """Take back queued messages that have not been sent."""
        return await self._invoke(methods.RUN_WITHDRAW, {"run_id": run_id, "text": text})

    async def configure(
        self,
        run_id: str,
        *,
        mode: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        options: dict[str, str | bool] | None = None,
    ) -> p.Run:
        """Change the mode, model or effort."""
        return await self._invoke(
            methods.RUN_CONFIGURE,
            {"run_id": run_id, "mode": mode, "model": model, "effort": effort, "options": options},
        )

    async def interrupt(self, run_id: str) -> p.Run:
        """Stop the turn, and wait for a reply."""
        return await self._invoke(methods.RUN_INTERRUPT, {"run_id": run_id})

    async def finish(self, run_id: str) -> p.Run:
        """Complete a chat: now if it waits, or else after its turns."""
        return await self._invoke(methods.RUN_FINISH, {"run_id": run_id})

    async def connect(self, run_id: str, *, idempotency_key: str | None = None) -> p.Run:
        """Continue a disconnected run, and a turn that was cut off."""
        return await self._invoke(
            methods.RUN_CONNECT, {"run_id": run_id, "idempotency_key": idempotency_key}
        )

    async def disconnect(self, run_id: str, *, withdraw: bool | None = None) -> p.Run:
        """End the agent's process, and keep the conversation."""
        return await self._invoke(methods.RUN_DISCONNECT, {"run_id": run_id, "withdraw": withdraw})

    async def diff(
        self, run_id: str, *, offset: int | None = None, snapshot: str | None = None
    ) -> p.RunDiff:
        """Read what a chat changed in its copy."""
        return await self._invoke(
            methods.RUN_DIFF, {"run_id": run_id, "offset": offset, "snapshot": snapshot}
        )

    async def apply(
        self,
        run_id: str,
        *,
        idempotency_key: str | None = None,
        branch: str | None = None,
        snapshot: str | None = None,
    ) -> p.Run:
        """Bring an ended chat's changes to the folder or a branch."""
        return await self._invoke(
            methods.RUN_APPLY,
            {
                "run_id": run_id,
                "idempotency_key": idempotency_key,
                "branch": branch,
                "snapshot": snapshot,
            },
        )

    async def discard(self, run_id: str) -> p.Run:
        """Delete an ended chat's changes, or its kept copy."""
        return await self._invoke(methods.RUN_DISCARD, {"run_id": run_id})

    async def files(
        self,
        run_id: str,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        path: str | PathLike[str] | None = None,
    ) -> p.Page[p.FileEntry]:
        """List a folder of a run's workspace."""
        return await self._invoke(
            methods.RUN_FILES, {"run_id": run_id, "cursor": cursor, "limit": limit, "path": path}
        )

    async def read_file(
        self,
        run_id: str,
        *,
        path: str | PathLike[str],
        offset: int | None = None,
        length: int | None = None,
    ) -> p.FilePiece:
        """Read a file of a run's workspace."""
        return await self._invoke(
            methods.RUN_READ_FILE,
            {"run_id": run_id, "path": path, "offset": offset, "length": length},
        )

    async def log(self, run_id: str) -> p.RunLog:
        """Read an agent's own log."""
        return await self._invoke(methods.RUN_LOG, {"run_id": run_id})

    async def archive(self, run_id: str, *, archived: bool | None = None) -> p.Run:
        """Hide a run from this viewer's list."""
        return await self._invoke(methods.RUN_ARCHIVE, {"run_id": run_id, "archived": archived})

    async def mark_seen(self, run_id: str, *, seq: int | None = None) -> p.Run:
        """Clear this viewer's attention mark."""
        return await self._invoke(methods.RUN_MARK_SEEN, {"run_id": run_id, "seq": seq})

    async def save_draft(self, run_id: str, *, text: str) -> p.Run:
        """Keep this viewer's unsent text."""
        return await self._invoke(methods.RUN_SAVE_DRAFT, {"run_id": run_id, "text": text})


class AsyncInboxMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        include: Sequence[Literal["changes", "failures"]] | None = None,
    ) -> p.Page[p.Pending]:
        """List all that waits for a person, oldest first."""
        return await self._invoke(
            methods.INBOX_LIST, {"cursor": cursor, "limit": limit, "include": include}
        )


class AsyncUsageMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def summary(
        self,
        *,
        since: datetime | None = None,
        by: Literal["day", "project", "backend"] | None = None,
        timezone: str | None = None,
    ) -> p.UsageSummary:
        """Total time, tokens and cost."""
        return await self._invoke(
            methods.USAGE_SUMMARY, {"since": since, "by": by, "timezone": timezone}
        )


class AsyncBackendMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def list(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Backend]:
        """List backends by name."""
        return await self._invoke(methods.BACKEND_LIST, {"cursor": cursor, "limit": limit})

    async def get(self, backend_id: str) -> p.Backend:
        """Read a backend."""
        return await self._invoke(methods.BACKEND_GET, {"backend_id": backend_id})

    async def connect(self, backend_id: str) -> p.Backend:
        """Start the agent once, to learn its state, version and choices."""
        return await self._invoke(methods.BACKEND_CONNECT, {"backend_id": backend_id})

    async def disconnect(self, backend_id: str) -> p.Backend:
        """Disconnect the backend's chats. Steps go on, and a new run connects it again."""
        return await self._invoke(methods.BACKEND_DISCONNECT, {"backend_id": backend_id})

    async def engines(
        self, backend_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Engine]:
        """List a Skill-Runner's engines and their models."""
        return await self._invoke(
            methods.BACKEND_ENGINES, {"backend_id": backend_id, "cursor": cursor, "limit": limit}
        )


class AsyncAuthMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def methods(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        run_id: str | None = None,
        backend_id: str | None = None,
    ) -> p.Page[p.AuthMethod]:
        """List ways to sign in."""
        return await self._invoke(
            methods.AUTH_METHODS,
            {"cursor": cursor, "limit": limit, "run_id": run_id, "backend_id": backend_id},
        )

    async def start(
        self,
        method_id: str,
        *,
        run_id: str | None = None,
        backend_id: str | None = None,
        secret: str | None = None,
        credentials: dict[str, str] | None = None,
    ) -> p.SignIn:
        """Begin a sign-in, or rejoin it. Replies once it has ended, or needs the person."""
        return await self._invoke(
            methods.AUTH_START,
            {
                "method_id": method_id,
                "run_id": run_id,
                "backend_id": backend_id,
                "secret": secret,
                "credentials": credentials,
            },
        )

    async def submit(
        self,
        sign_in_id: str,
        *,
        secret: str | None = None,
        credentials: dict[str, str] | None = None,
    ) -> p.SignIn:
        """Give a sign-in what it takes. Replies likewise."""
        return await self._invoke(
            methods.AUTH_SUBMIT,
            {"sign_in_id": sign_in_id, "secret": secret, "credentials": credentials},
        )

    async def wait(
        self, sign_in_id: str, *, version: int | None = None, timeout: float | None = None
    ) -> p.SignIn:
        """Wait for a sign-in to change or end."""
        return await self._invoke(
            methods.AUTH_WAIT, {"sign_in_id": sign_in_id, "version": version, "timeout": timeout}
        )

    async def cancel(self, sign_in_id: str) -> p.SignIn:
        """Give up a sign-in."""
        return await self._invoke(methods.AUTH_CANCEL, {"sign_in_id": sign_in_id})

    async def forget(self, backend_id: str) -> p.Empty:
        """Delete a backend's stored keys."""
        return await self._invoke(methods.AUTH_FORGET, {"backend_id": backend_id})


class AsyncTerminalMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def read(
        self, terminal_id: str, *, offset: int | None = None, timeout: float | None = None
    ) -> p.TerminalOutput:
        """Wait for output, or for the exit."""
        return await self._invoke(
            methods.TERMINAL_READ,
            {"terminal_id": terminal_id, "offset": offset, "timeout": timeout},
        )

    async def write(self, terminal_id: str, *, text: str) -> p.Empty:
        """Type into a terminal."""
        return await self._invoke(
            methods.TERMINAL_WRITE, {"terminal_id": terminal_id, "text": text}
        )

    async def resize(self, terminal_id: str, *, columns: int, rows: int) -> p.Empty:
        """Set a terminal's size."""
        return await self._invoke(
            methods.TERMINAL_RESIZE, {"terminal_id": terminal_id, "columns": columns, "rows": rows}
        )


class AsyncPermissionMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def get(self, permission_id: str) -> p.Permission:
        """Read a permission request."""
        return await self._invoke(methods.PERMISSION_GET, {"permission_id": permission_id})

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
        status: str | None = None,
    ) -> p.Page[p.Permission]:
        """List permission requests, oldest first."""
        return await self._invoke(
            methods.PERMISSION_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "run_id": run_id,
                "plan_id": plan_id,
                "status": status,
            },
        )

    async def decide(
        self,
        permission_id: str,
        *,
        decision: Literal["allow", "deny"],
        idempotency_key: str | None = None,
        option_id: str | None = None,
        remember: Literal["once", "run", "plan", "workspace"] | None = None,
        match: Literal["exact", "prefix", "kind"] | None = None,
    ) -> p.Permission:
        """Allow or deny a request. The first answer wins."""
        return await self._invoke(
            methods.PERMISSION_DECIDE,
            {
                "permission_id": permission_id,
                "decision": decision,
                "idempotency_key": idempotency_key,
                "option_id": option_id,
                "remember": remember,
                "match": match,
            },
        )

    async def explain(
        self,
        *,
        workspace: str | PathLike[str],
        profile: str | None = None,
        command: str | None = None,
        read: str | None = None,
        edit: str | None = None,
        tool: str | None = None,
        address: str | None = None,
    ) -> p.Explanation:
        """See what would happen to a request, and by which rule."""
        return await self._invoke(
            methods.PERMISSION_EXPLAIN,
            {
                "workspace": workspace,
                "profile": profile,
                "command": command,
                "read": read,
                "edit": edit,
                "tool": tool,
                "address": address,
            },
        )


class AsyncGrantMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        workspace: str | PathLike[str] | None = None,
    ) -> p.Page[p.Grant]:
        """List the grants in force."""
        return await self._invoke(
            methods.GRANT_LIST, {"cursor": cursor, "limit": limit, "workspace": workspace}
        )

    async def revoke(self, grant_id: str) -> p.Grant:
        """End a grant."""
        return await self._invoke(methods.GRANT_REVOKE, {"grant_id": grant_id})


class AsyncEventMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        after: int | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
        types: Sequence[str] | None = None,
    ) -> p.Page[p.Event]:
        """Read the log in pages."""
        return await self._invoke(
            methods.EVENT_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "after": after,
                "run_id": run_id,
                "plan_id": plan_id,
                "types": types,
            },
        )


class AsyncProfileMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def list(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Profile]:
        """List profiles by name."""
        return await self._invoke(methods.PROFILE_LIST, {"cursor": cursor, "limit": limit})

    async def get(self, *, name: str) -> p.Profile:
        """Read a profile."""
        return await self._invoke(methods.PROFILE_GET, {"name": name})

    async def save(
        self,
        *,
        name: str,
        backend: str | None = None,
        autonomy: Literal["read_only", "ask", "edit", "contained", "auto"] | None = None,
        mode: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        options: dict[str, str | bool] | None = None,
        fallback: Sequence[str] | None = None,
        mcp_servers: Sequence[str] | None = None,
        skills: Sequence[str] | None = None,
        load_skills: bool | None = None,
        save_learned_skills: bool | None = None,
        sandbox: Literal["auto", "on", "off"] | None = None,
        network: bool | None = None,
        allow_commands: Sequence[str] | None = None,
        allow_paths: Sequence[str] | None = None,
        allow_tools: Sequence[str] | None = None,
        deny_commands: Sequence[str] | None = None,
        deny_paths: Sequence[str] | None = None,
        deny_tools: Sequence[str] | None = None,
        allow_hosts: Sequence[str] | None = None,
        deny_hosts: Sequence[str] | None = None,
        memory_limit: int | str | None = None,
        process_limit: int | None = None,
        pool: str | None = None,
    ) -> p.Profile:
        """Create or change a profile that is not in the config."""
        return await self._invoke(
            methods.PROFILE_SAVE,
            {
                "name": name,
                "backend": backend,
                "autonomy": autonomy,
                "mode": mode,
                "model": model,
                "effort": effort,
                "options": options,
                "fallback": fallback,
                "mcp_servers": mcp_servers,
                "skills": skills,
                "load_skills": load_skills,
                "save_learned_skills": save_learned_skills,
                "sandbox": sandbox,
                "network": network,
                "allow_commands": allow_commands,
                "allow_paths": allow_paths,
                "allow_tools": allow_tools,
                "deny_commands": deny_commands,
                "deny_paths": deny_paths,
                "deny_tools": deny_tools,
                "allow_hosts": allow_hosts,
                "deny_hosts": deny_hosts,
                "memory_limit": memory_limit,
                "process_limit": process_limit,
                "pool": pool,
            },
        )

    async def delete(self, *, name: str) -> p.Empty:
        """Delete a saved profile."""
        return await self._invoke(methods.PROFILE_DELETE, {"name": name})


class AsyncSkillMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned", "server"] | None = None,
        profile: str | None = None,
    ) -> p.SkillPage:
        """List skills, and their problems."""
        return await self._invoke(
            methods.SKILL_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "workspace": workspace,
                "scope": scope,
                "profile": profile,
            },
        )

    async def get(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned", "server"] | None = None,
        profile: str | None = None,
    ) -> p.Skill:
        """Read a skill."""
        return await self._invoke(
            methods.SKILL_GET,
            {"name": name, "workspace": workspace, "scope": scope, "profile": profile},
        )

    async def save(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned"] | None = None,
        version: str | None = None,
        description: str | None = None,
        body: str | None = None,
        text: str | None = None,
        verified: bool | None = None,
    ) -> p.Skill:
        """Write, correct or confirm a skill that you have seen."""
        return await self._invoke(
            methods.SKILL_SAVE,
            {
                "name": name,
                "workspace": workspace,
                "scope": scope,
                "version": version,
                "description": description,
                "body": body,
                "text": text,
                "verified": verified,
            },
        )

    async def restore(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned"] | None = None,
    ) -> p.Skill:
        """Bring back a skill as it was before its last save, import or deletion."""
        return await self._invoke(
            methods.SKILL_RESTORE, {"name": name, "workspace": workspace, "scope": scope}
        )

    async def delete(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned"] | None = None,
    ) -> p.Empty:
        """Delete a skill."""
        return await self._invoke(
            methods.SKILL_DELETE, {"name": name, "workspace": workspace, "scope": scope}
        )

    async def import_(
        self, *, path: str | PathLike[str], replace: bool | None = None
    ) -> p.SkillPage:
        """Copy skills into the library."""
        return await self._invoke(methods.SKILL_IMPORT, {"path": path, "replace": replace})


class AsyncScheduleMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def create(
        self,
        *,
        idempotency_key: str | None = None,
        cron: str | None = None,
        every: float | str | None = None,
        timezone: str | None = None,
        run: p.RunStart | Mapping[str, Any] | None = None,
        plan: p.PlanCreate | Mapping[str, Any] | None = None,
        title: str | None = None,
        paused: bool | None = None,
        overlap: Literal["skip", "allow"] | None = None,
        missed: Literal["run_once", "skip"] | None = None,
        max_failures: int | None = None,
        wait_limit: float | None = None,
    ) -> p.Schedule:
        """Schedule a run or a plan. With `steps` or `autonomy` it needs the scope `approve` too."""
        return await self._invoke(
            methods.SCHEDULE_CREATE,
            {
                "idempotency_key": idempotency_key,
                "cron": cron,
                "every": every,
                "timezone": timezone,
                "run": run,
                "plan": plan,
                "title": title,
                "paused": paused,
                "overlap": overlap,
                "missed": missed,
                "max_failures": max_failures,
                "wait_limit": wait_limit,
            },
        )

    async def get(self, schedule_id: str) -> p.Schedule:
        """Read a schedule."""
        return await self._invoke(methods.SCHEDULE_GET, {"schedule_id": schedule_id})

    async def list(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Schedule]:
        """List schedules, oldest first."""
        return await self._invoke(methods.SCHEDULE_LIST, {"cursor": cursor, "limit": limit})

    async def update(
        self,
        schedule_id: str,
        *,
        idempotency_key: str | None = None,
        cron: str | None = None,
        every: float | str | None = None,
        timezone: str | None = None,
        run: p.RunStart | Mapping[str, Any] | None = None,
        plan: p.PlanCreate | Mapping[str, Any] | None = None,
        title: str | None = None,
        paused: bool | None = None,
        overlap: Literal["skip", "allow"] | None = None,
        missed: Literal["run_once", "skip"] | None = None,
        max_failures: int | None = None,
        wait_limit: float | None = None,
    ) -> p.Schedule:
        """Change, pause or resume. With `steps`, all but pausing needs `approve` too."""
        return await self._invoke(
            methods.SCHEDULE_UPDATE,
            {
                "schedule_id": schedule_id,
                "idempotency_key": idempotency_key,
                "cron": cron,
                "every": every,
                "timezone": timezone,
                "run": run,
                "plan": plan,
                "title": title,
                "paused": paused,
                "overlap": overlap,
                "missed": missed,
                "max_failures": max_failures,
                "wait_limit": wait_limit,
            },
        )

    async def delete(self, schedule_id: str) -> p.Schedule:
        """Delete a schedule. Its work goes on."""
        return await self._invoke(methods.SCHEDULE_DELETE, {"schedule_id": schedule_id})

    async def trigger(self, schedule_id: str, *, idempotency_key: str | None = None) -> p.Firing:
        """Fire now, even if paused. With `steps` or `autonomy` it needs `approve` too."""
        return await self._invoke(
            methods.SCHEDULE_TRIGGER,
            {"schedule_id": schedule_id, "idempotency_key": idempotency_key},
        )

    async def history(
        self, schedule_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Firing]:
        """List firings, newest first."""
        return await self._invoke(
            methods.SCHEDULE_HISTORY, {"schedule_id": schedule_id, "cursor": cursor, "limit": limit}
        )

    async def preview(
        self,
        *,
        cron: str | None = None,
        every: float | str | None = None,
        timezone: str | None = None,
        after: datetime | None = None,
        count: int | None = None,
    ) -> p.Times:
        """See when a timing would fire."""
        return await self._invoke(
            methods.SCHEDULE_PREVIEW,
            {"cron": cron, "every": every, "timezone": timezone, "after": after, "count": count},
        )


class AsyncThreadMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def create(
        self, *, workspace: str | PathLike[str], idempotency_key: str | None = None
    ) -> p.Thread:
        """Begin a thread."""
        return await self._invoke(
            methods.THREAD_CREATE, {"workspace": workspace, "idempotency_key": idempotency_key}
        )

    async def get(self, thread_id: str) -> p.Thread:
        """Read a thread."""
        return await self._invoke(methods.THREAD_GET, {"thread_id": thread_id})

    async def add(
        self,
        thread_id: str,
        *,
        idempotency_key: str | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
    ) -> p.Thread:
        """Put a run or a plan at the end of a thread."""
        return await self._invoke(
            methods.THREAD_ADD,
            {
                "thread_id": thread_id,
                "idempotency_key": idempotency_key,
                "run_id": run_id,
                "plan_id": plan_id,
            },
        )

    async def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        workspace: str | PathLike[str] | None = None,
    ) -> p.Page[p.Thread]:
        """List used threads, newest first."""
        return await self._invoke(
            methods.THREAD_LIST, {"cursor": cursor, "limit": limit, "workspace": workspace}
        )


class AsyncToolMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def list(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.LentTool]:
        """List the tools on loan."""
        return await self._invoke(methods.TOOL_LIST, {"cursor": cursor, "limit": limit})


class AsyncTokenMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def create(self, *, name: str, scopes: Sequence[str]) -> p.Token:
        """Make a named token."""
        return await self._invoke(methods.TOKEN_CREATE, {"name": name, "scopes": scopes})

    async def list(self, *, cursor: str | None = None, limit: int | None = None) -> p.Page[p.Token]:
        """List tokens by name."""
        return await self._invoke(methods.TOKEN_LIST, {"cursor": cursor, "limit": limit})

    async def revoke(self, *, name: str) -> p.Token:
        """End a token and its connections, and pause its schedules."""
        return await self._invoke(methods.TOKEN_REVOKE, {"name": name})


class AsyncNotificationMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def test(self, *, name: str) -> p.Notice:
        """Send a trial notice now."""
        return await self._invoke(methods.NOTIFICATION_TEST, {"name": name})


class AsyncClientMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def hello(self, *, name: str | None = None, viewer: str | None = None) -> p.Hello:
        """Learn what this daemon can do. Optional."""
        return await self._invoke(methods.CLIENT_HELLO, {"name": name, "viewer": viewer})


class AsyncDaemonMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def status(self) -> p.DaemonStatus:
        """See how the daemon is doing."""
        return await self._invoke(methods.DAEMON_STATUS, {})

    async def reload(self) -> p.Reloaded:
        """Read the config again. A bad one is refused, and the old stays in force."""
        return await self._invoke(methods.DAEMON_RELOAD, {})

    async def doctor(self) -> p.Diagnosis:
        """Start each backend, and check the rest."""
        return await self._invoke(methods.DAEMON_DOCTOR, {})

    async def backup(self, *, path: str | PathLike[str]) -> p.Backup:
        """Copy the state, while work goes on."""
        return await self._invoke(methods.DAEMON_BACKUP, {"path": path})

    async def prune(self, *, days: float | None = None) -> p.Pruned:
        """Delete old runs and plans now."""
        return await self._invoke(methods.DAEMON_PRUNE, {"days": days})


class AsyncRpcMethods:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self._invoke = invoke

    async def discover(self) -> dict[str, Any]:
        """Get this API as an OpenRPC document."""
        return await self._invoke(methods.RPC_DISCOVER, {})


class AsyncNamespaces:
    def __init__(self, invoke: AsyncInvoke) -> None:
        self.plan = AsyncPlanMethods(invoke)
        self.run = AsyncRunMethods(invoke)
        self.inbox = AsyncInboxMethods(invoke)
        self.usage = AsyncUsageMethods(invoke)
        self.backend = AsyncBackendMethods(invoke)
        self.auth = AsyncAuthMethods(invoke)
        self.terminal = AsyncTerminalMethods(invoke)
        self.permission = AsyncPermissionMethods(invoke)
        self.grant = AsyncGrantMethods(invoke)
        self.event = AsyncEventMethods(invoke)
        self.profile = AsyncProfileMethods(invoke)
        self.skill = AsyncSkillMethods(invoke)
        self.schedule = AsyncScheduleMethods(invoke)
        self.thread = AsyncThreadMethods(invoke)
        self.tool = AsyncToolMethods(invoke)
        self.token = AsyncTokenMethods(invoke)
        self.notification = AsyncNotificationMethods(invoke)
        self.client = AsyncClientMethods(invoke)
        self.daemon = AsyncDaemonMethods(invoke)
        self.rpc = AsyncRpcMethods(invoke)


class PlanMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def create(
        self,
        *,
        workspace: str | PathLike[str],
        goal: str | None = None,
        steps: Sequence[p.StepSpec | Mapping[str, Any]] | None = None,
        title: str | None = None,
        profile: str | None = None,
        max_parallel: int | None = None,
        max_iterations: int | None = None,
        isolation: Literal["copy", "none", "per_step"] | None = None,
        setup: str | None = None,
        leave_out: Sequence[str] | None = None,
        on_failure: Literal["auto", "escalate", "fail"] | None = None,
        budget: p.Budget | Mapping[str, float] | None = None,
        notes: str | None = None,
        autonomy: Literal["contained"] | None = None,
        verify: str | None = None,
        review: str | None = None,
        deliver: p.Deliver | Mapping[str, Any] | None = None,
        params: Sequence[p.Param | Mapping[str, Any]] | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
        pool: str | None = None,
        send: Sequence[str] | None = None,
        arguments: dict[str, str | int | float | bool] | None = None,
        idempotency_key: str | None = None,
    ) -> p.Plan:
        """Create a plan from a goal, or from given steps."""
        return self._invoke(
            methods.PLAN_CREATE,
            {
                "workspace": workspace,
                "goal": goal,
                "steps": steps,
                "title": title,
                "profile": profile,
                "max_parallel": max_parallel,
                "max_iterations": max_iterations,
                "isolation": isolation,
                "setup": setup,
                "leave_out": leave_out,
                "on_failure": on_failure,
                "budget": budget,
                "notes": notes,
                "autonomy": autonomy,
                "verify": verify,
                "review": review,
                "deliver": deliver,
                "params": params,
                "files": files,
                "pool": pool,
                "send": send,
                "arguments": arguments,
                "idempotency_key": idempotency_key,
            },
        )

    def get(self, plan_id: str) -> p.Plan:
        """Read a plan."""
        return self._invoke(methods.PLAN_GET, {"plan_id": plan_id})

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        query: str | None = None,
        workspace: str | PathLike[str] | None = None,
        since: datetime | None = None,
        status: str | None = None,
    ) -> p.Page[p.Plan]:
        """List plans, newest first."""
        return self._invoke(
            methods.PLAN_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "query": query,
                "workspace": workspace,
                "since": since,
                "status": status,
            },
        )

    def wait(
        self,
        plan_id: str,
        *,
        timeout: float | None = None,
        until: Literal["attention", "final"] | None = None,
    ) -> p.Plan:
        """Wait until a plan needs a person, or has ended and delivered."""
        return self._invoke(
            methods.PLAN_WAIT, {"plan_id": plan_id, "timeout": timeout, "until": until}
        )

    def approve(
        self,
        plan_id: str,
        *,
        revision: int,
        idempotency_key: str | None = None,
        autonomy: Literal["contained"] | None = None,
    ) -> p.Plan:
        """Approve a revision, and run it."""
        return self._invoke(
            methods.PLAN_APPROVE,
            {
                "plan_id": plan_id,
                "revision": revision,
                "idempotency_key": idempotency_key,
                "autonomy": autonomy,
            },
        )

    def edit(
        self,
        plan_id: str,
        *,
        revision: int,
        steps: Sequence[p.StepSpec | Mapping[str, Any]],
        idempotency_key: str | None = None,
        setup: str | None = None,
        notes: str | None = None,
        verify: str | None = None,
    ) -> p.Plan:
        """Replace the steps with a revision that needs approval."""
        return self._invoke(
            methods.PLAN_EDIT,
            {
                "plan_id": plan_id,
                "revision": revision,
                "steps": steps,
                "idempotency_key": idempotency_key,
                "setup": setup,
                "notes": notes,
                "verify": verify,
            },
        )

    def revise(
        self, plan_id: str, *, revision: int, feedback: str, idempotency_key: str | None = None
    ) -> p.Plan:
        """Ask the planner for a new revision."""
        return self._invoke(
            methods.PLAN_REVISE,
            {
                "plan_id": plan_id,
                "revision": revision,
                "feedback": feedback,
                "idempotency_key": idempotency_key,
            },
        )

    def reject(self, plan_id: str) -> p.Plan:
        """Reject a proposed plan."""
        return self._invoke(methods.PLAN_REJECT, {"plan_id": plan_id})

    def cancel(self, plan_id: str) -> p.Plan:
        """Cancel a plan. Replies once its runs have stopped."""
        return self._invoke(methods.PLAN_CANCEL, {"plan_id": plan_id})

    def resolve(
        self,
        plan_id: str,
        *,
        action: Literal["retry", "continue", "adapt", "abort"],
        idempotency_key: str | None = None,
        step_id: str | None = None,
        guidance: str | None = None,
        budget: p.Budget | Mapping[str, float] | None = None,
        refresh: bool | None = None,
        interaction_id: str | None = None,
    ) -> p.Plan:
        """Decide what follows a failure."""
        return self._invoke(
            methods.PLAN_RESOLVE,
            {
                "plan_id": plan_id,
                "action": action,
                "idempotency_key": idempotency_key,
                "step_id": step_id,
                "guidance": guidance,
                "budget": budget,
                "refresh": refresh,
                "interaction_id": interaction_id,
            },
        )

    def diff(
        self,
        plan_id: str,
        *,
        step_id: str | None = None,
        offset: int | None = None,
        snapshot: str | None = None,
    ) -> p.PlanDiff:
        """Read what a plan or a step changed."""
        return self._invoke(
            methods.PLAN_DIFF,
            {"plan_id": plan_id, "step_id": step_id, "offset": offset, "snapshot": snapshot},
        )

    def read_file(
        self,
        plan_id: str,
        *,
        path: str | PathLike[str],
        side: Literal["before", "after"] | None = None,
        step_id: str | None = None,
        snapshot: str | None = None,
        offset: int | None = None,
        length: int | None = None,
    ) -> p.FilePiece:
        """Read a file as it is before or after a plan's changes."""
        return self._invoke(
            methods.PLAN_READ_FILE,
            {
                "plan_id": plan_id,
                "path": path,
                "side": side,
                "step_id": step_id,
                "snapshot": snapshot,
                "offset": offset,
                "length": length,
            },
        )

    def apply(
        self,
        plan_id: str,
        *,
        idempotency_key: str | None = None,
        branch: str | None = None,
        snapshot: str | None = None,
    ) -> p.Plan:
        """Bring an ended plan's changes to the folder or a branch."""
        return self._invoke(
            methods.PLAN_APPLY,
            {
                "plan_id": plan_id,
                "idempotency_key": idempotency_key,
                "branch": branch,
                "snapshot": snapshot,
            },
        )

    def discard(self, plan_id: str) -> p.Plan:
        """Delete an ended plan's changes, or its kept copy."""
        return self._invoke(methods.PLAN_DISCARD, {"plan_id": plan_id})

    def follow_up(
        self,
        plan_id: str,
        *,
        idempotency_key: str | None = None,
        feedback: str | None = None,
        steps: Sequence[p.StepSpec | Mapping[str, Any]] | None = None,
        comments: Sequence[p.Comment | Mapping[str, Any]] | None = None,
        from_step: str | None = None,
        refresh: bool | None = None,
        title: str | None = None,
        profile: str | None = None,
        max_parallel: int | None = None,
        verify: str | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
    ) -> p.Plan:
        """Create a plan that goes on from an ended one."""
        return self._invoke(
            methods.PLAN_FOLLOW_UP,
            {
                "plan_id": plan_id,
                "idempotency_key": idempotency_key,
                "feedback": feedback,
                "steps": steps,
                "comments": comments,
                "from_step": from_step,
                "refresh": refresh,
                "title": title,
                "profile": profile,
                "max_parallel": max_parallel,
                "verify": verify,
                "files": files,
            },
        )

    def deliver(
        self,
        plan_id: str,
        *,
        idempotency_key: str | None = None,
        branch: str | None = None,
        to: str | None = None,
        snapshot: str | None = None,
    ) -> p.Plan:
        """Put an ended plan's changes on a branch, and pass that on. `plan.wait` waits for it."""
        return self._invoke(
            methods.PLAN_DELIVER,
            {
                "plan_id": plan_id,
                "idempotency_key": idempotency_key,
                "branch": branch,
                "to": to,
                "snapshot": snapshot,
            },
        )

    def report(self, plan_id: str) -> p.PlanReport:
        """Read a report in Markdown."""
        return self._invoke(methods.PLAN_REPORT, {"plan_id": plan_id})

    def mark_seen(self, plan_id: str, *, seq: int | None = None) -> p.Plan:
        """Take a failure out of this viewer's inbox."""
        return self._invoke(methods.PLAN_MARK_SEEN, {"plan_id": plan_id, "seq": seq})


class RunMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def start(
        self,
        *,
        idempotency_key: str | None = None,
        prompt: str | None = None,
        skill: str | None = None,
        scope: Literal["library", "learned", "server"] | None = None,
        input: dict[str, Any] | None = None,
        parameters: dict[str, Any] | None = None,
        workspace: str | PathLike[str] | None = None,
        profile: str | None = None,
        title: str | None = None,
        interactive: bool | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
        images: Sequence[str] | None = None,
        mode: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        options: dict[str, str | bool] | None = None,
        isolation: Literal["none", "copy"] | None = None,
        autonomy: Literal["contained"] | None = None,
        continues: str | None = None,
    ) -> p.Run:
        """Start a chat, or run a skill."""
        return self._invoke(
            methods.RUN_START,
            {
                "idempotency_key": idempotency_key,
                "prompt": prompt,
                "skill": skill,
                "scope": scope,
                "input": input,
                "parameters": parameters,
                "workspace": workspace,
                "profile": profile,
                "title": title,
                "interactive": interactive,
                "files": files,
                "images": images,
                "mode": mode,
                "model": model,
                "effort": effort,
                "options": options,
                "isolation": isolation,
                "autonomy": autonomy,
                "continues": continues,
            },
        )

    def get(self, run_id: str) -> p.Run:
        """Read a run."""
        return self._invoke(methods.RUN_GET, {"run_id": run_id})

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        query: str | None = None,
        workspace: str | PathLike[str] | None = None,
        since: datetime | None = None,
        status: str | None = None,
        plan_id: str | None = None,
        backend: str | None = None,
        final: bool | None = None,
        archived: bool | None = None,
        standalone: bool | None = None,
    ) -> p.Page[p.Run]:
        """List runs, newest first."""
        return self._invoke(
            methods.RUN_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "query": query,
                "workspace": workspace,
                "since": since,
                "status": status,
                "plan_id": plan_id,
                "backend": backend,
                "final": final,
                "archived": archived,
                "standalone": standalone,
            },
        )

    def transcript(
        self, run_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Item]:
        """Read a transcript, oldest item first."""
        return self._invoke(
            methods.RUN_TRANSCRIPT, {"run_id": run_id, "cursor": cursor, "limit": limit}
        )

    def wait(
        self,
        run_id: str,
        *,
        timeout: float | None = None,
        until: Literal["attention", "final"] | None = None,
    ) -> p.Run:
        """Wait until a run ends or needs a person."""
        return self._invoke(
            methods.RUN_WAIT, {"run_id": run_id, "timeout": timeout, "until": until}
        )

    def cancel(self, run_id: str) -> p.Run:
        """Cancel a run. Replies once it has stopped."""
        return self._invoke(methods.RUN_CANCEL, {"run_id": run_id})

    def reply(
        self,
        run_id: str,
        *,
        idempotency_key: str | None = None,
        text: str | None = None,
        option_id: str | None = None,
        fields: dict[str, Any] | None = None,
        decline: bool | None = None,
        files: Sequence[str | PathLike[str]] | None = None,
        images: Sequence[str] | None = None,
        interaction_id: str | None = None,
    ) -> p.Run:
        """Answer a question, or send a message after the current turn."""
        return self._invoke(
            methods.RUN_REPLY,
            {
                "run_id": run_id,
                "idempotency_key": idempotency_key,
                "text": text,
                "option_id": option_id,
                "fields": fields,
                "decline": decline,
                "files": files,
                "images": images,
                "interaction_id": interaction_id,
            },
        )

    def withdraw(self, run_id: str, *, text: str | None = None) -> p.Run:
        """Take back queued messages that have not been sent."""
        return self._invoke(methods.RUN_WITHDRAW, {"run_id": run_id, "text": text})

    def configure(
        self,
        run_id: str,
        *,
        mode: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        options: dict[str, str | bool] | None = None,
    ) -> p.Run:
        """Change the mode, model or effort."""
        return self._invoke(
            methods.RUN_CONFIGURE,
            {"run_id": run_id, "mode": mode, "model": model, "effort": effort, "options": options},
        )

    def interrupt(self, run_id: str) -> p.Run:
        """Stop the turn, and wait for a reply."""
        return self._invoke(methods.RUN_INTERRUPT, {"run_id": run_id})

    def finish(self, run_id: str) -> p.Run:
        """Complete a chat: now if it waits, or else after its turns."""
        return self._invoke(methods.RUN_FINISH, {"run_id": run_id})

    def connect(self, run_id: str, *, idempotency_key: str | None = None) -> p.Run:
        """Continue a disconnected run, and a turn that was cut off."""
        return self._invoke(
            methods.RUN_CONNECT, {"run_id": run_id, "idempotency_key": idempotency_key}
        )

    def disconnect(self, run_id: str, *, withdraw: bool | None = None) -> p.Run:
        """End the agent's process, and keep the conversation."""
        return self._invoke(methods.RUN_DISCONNECT, {"run_id": run_id, "withdraw": withdraw})

    def diff(
        self, run_id: str, *, offset: int | None = None, snapshot: str | None = None
    ) -> p.RunDiff:
        """Read what a chat changed in its copy."""
        return self._invoke(
            methods.RUN_DIFF, {"run_id": run_id, "offset": offset, "snapshot": snapshot}
        )

    def apply(
        self,
        run_id: str,
        *,
        idempotency_key: str | None = None,
        branch: str | None = None,
        snapshot: str | None = None,
    ) -> p.Run:
        """Bring an ended chat's changes to the folder or a branch."""
        return self._invoke(
            methods.RUN_APPLY,
            {
                "run_id": run_id,
                "idempotency_key": idempotency_key,
                "branch": branch,
                "snapshot": snapshot,
            },
        )

    def discard(self, run_id: str) -> p.Run:
        """Delete an ended chat's changes, or its kept copy."""
        return self._invoke(methods.RUN_DISCARD, {"run_id": run_id})

    def files(
        self,
        run_id: str,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        path: str | PathLike[str] | None = None,
    ) -> p.Page[p.FileEntry]:
        """List a folder of a run's workspace."""
        return self._invoke(
            methods.RUN_FILES, {"run_id": run_id, "cursor": cursor, "limit": limit, "path": path}
        )

    def read_file(
        self,
        run_id: str,
        *,
        path: str | PathLike[str],
        offset: int | None = None,
        length: int | None = None,
    ) -> p.FilePiece:
        """Read a file of a run's workspace."""
        return self._invoke(
            methods.RUN_READ_FILE,
            {"run_id": run_id, "path": path, "offset": offset, "length": length},
        )

    def log(self, run_id: str) -> p.RunLog:
        """Read an agent's own log."""
        return self._invoke(methods.RUN_LOG, {"run_id": run_id})

    def archive(self, run_id: str, *, archived: bool | None = None) -> p.Run:
        """Hide a run from this viewer's list."""
        return self._invoke(methods.RUN_ARCHIVE, {"run_id": run_id, "archived": archived})

    def mark_seen(self, run_id: str, *, seq: int | None = None) -> p.Run:
        """Clear this viewer's attention mark."""
        return self._invoke(methods.RUN_MARK_SEEN, {"run_id": run_id, "seq": seq})

    def save_draft(self, run_id: str, *, text: str) -> p.Run:
        """Keep this viewer's unsent text."""
        return self._invoke(methods.RUN_SAVE_DRAFT, {"run_id": run_id, "text": text})


class InboxMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        include: Sequence[Literal["changes", "failures"]] | None = None,
    ) -> p.Page[p.Pending]:
        """List all that waits for a person, oldest first."""
        return self._invoke(
            methods.INBOX_LIST, {"cursor": cursor, "limit": limit, "include": include}
        )


class UsageMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def summary(
        self,
        *,
        since: datetime | None = None,
        by: Literal["day", "project", "backend"] | None = None,
        timezone: str | None = None,
    ) -> p.UsageSummary:
        """Total time, tokens and cost."""
        return self._invoke(methods.USAGE_SUMMARY, {"since": since, "by": by, "timezone": timezone})


class BackendMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def list(self, *, cursor: str | None = None, limit: int | None = None) -> p.Page[p.Backend]:
        """List backends by name."""
        return self._invoke(methods.BACKEND_LIST, {"cursor": cursor, "limit": limit})

    def get(self, backend_id: str) -> p.Backend:
        """Read a backend."""
        return self._invoke(methods.BACKEND_GET, {"backend_id": backend_id})

    def connect(self, backend_id: str) -> p.Backend:
        """Start the agent once, to learn its state, version and choices."""
        return self._invoke(methods.BACKEND_CONNECT, {"backend_id": backend_id})

    def disconnect(self, backend_id: str) -> p.Backend:
        """Disconnect the backend's chats. Steps go on, and a new run connects it again."""
        return self._invoke(methods.BACKEND_DISCONNECT, {"backend_id": backend_id})

    def engines(
        self, backend_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Engine]:
        """List a Skill-Runner's engines and their models."""
        return self._invoke(
            methods.BACKEND_ENGINES, {"backend_id": backend_id, "cursor": cursor, "limit": limit}
        )


class AuthMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def methods(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        run_id: str | None = None,
        backend_id: str | None = None,
    ) -> p.Page[p.AuthMethod]:
        """List ways to sign in."""
        return self._invoke(
            methods.AUTH_METHODS,
            {"cursor": cursor, "limit": limit, "run_id": run_id, "backend_id": backend_id},
        )

    def start(
        self,
        method_id: str,
        *,
        run_id: str | None = None,
        backend_id: str | None = None,
        secret: str | None = None,
        credentials: dict[str, str] | None = None,
    ) -> p.SignIn:
        """Begin a sign-in, or rejoin it. Replies once it has ended, or needs the person."""
        return self._invoke(
            methods.AUTH_START,
            {
                "method_id": method_id,
                "run_id": run_id,
                "backend_id": backend_id,
                "secret": secret,
                "credentials": credentials,
            },
        )

    def submit(
        self,
        sign_in_id: str,
        *,
        secret: str | None = None,
        credentials: dict[str, str] | None = None,
    ) -> p.SignIn:
        """Give a sign-in what it takes. Replies likewise."""
        return self._invoke(
            methods.AUTH_SUBMIT,
            {"sign_in_id": sign_in_id, "secret": secret, "credentials": credentials},
        )

    def wait(
        self, sign_in_id: str, *, version: int | None = None, timeout: float | None = None
    ) -> p.SignIn:
        """Wait for a sign-in to change or end."""
        return self._invoke(
            methods.AUTH_WAIT, {"sign_in_id": sign_in_id, "version": version, "timeout": timeout}
        )

    def cancel(self, sign_in_id: str) -> p.SignIn:
        """Give up a sign-in."""
        return self._invoke(methods.AUTH_CANCEL, {"sign_in_id": sign_in_id})

    def forget(self, backend_id: str) -> p.Empty:
        """Delete a backend's stored keys."""
        return self._invoke(methods.AUTH_FORGET, {"backend_id": backend_id})


class TerminalMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def read(
        self, terminal_id: str, *, offset: int | None = None, timeout: float | None = None
    ) -> p.TerminalOutput:
        """Wait for output, or for the exit."""
        return self._invoke(
            methods.TERMINAL_READ,
            {"terminal_id": terminal_id, "offset": offset, "timeout": timeout},
        )

    def write(self, terminal_id: str, *, text: str) -> p.Empty:
        """Type into a terminal."""
        return self._invoke(methods.TERMINAL_WRITE, {"terminal_id": terminal_id, "text": text})

    def resize(self, terminal_id: str, *, columns: int, rows: int) -> p.Empty:
        """Set a terminal's size."""
        return self._invoke(
            methods.TERMINAL_RESIZE, {"terminal_id": terminal_id, "columns": columns, "rows": rows}
        )


class PermissionMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def get(self, permission_id: str) -> p.Permission:
        """Read a permission request."""
        return self._invoke(methods.PERMISSION_GET, {"permission_id": permission_id})

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
        status: str | None = None,
    ) -> p.Page[p.Permission]:
        """List permission requests, oldest first."""
        return self._invoke(
            methods.PERMISSION_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "run_id": run_id,
                "plan_id": plan_id,
                "status": status,
            },
        )

    def decide(
        self,
        permission_id: str,
        *,
        decision: Literal["allow", "deny"],
        idempotency_key: str | None = None,
        option_id: str | None = None,
        remember: Literal["once", "run", "plan", "workspace"] | None = None,
        match: Literal["exact", "prefix", "kind"] | None = None,
    ) -> p.Permission:
        """Allow or deny a request. The first answer wins."""
        return self._invoke(
            methods.PERMISSION_DECIDE,
            {
                "permission_id": permission_id,
                "decision": decision,
                "idempotency_key": idempotency_key,
                "option_id": option_id,
                "remember": remember,
                "match": match,
            },
        )

    def explain(
        self,
        *,
        workspace: str | PathLike[str],
        profile: str | None = None,
        command: str | None = None,
        read: str | None = None,
        edit: str | None = None,
        tool: str | None = None,
        address: str | None = None,
    ) -> p.Explanation:
        """See what would happen to a request, and by which rule."""
        return self._invoke(
            methods.PERMISSION_EXPLAIN,
            {
                "workspace": workspace,
                "profile": profile,
                "command": command,
                "read": read,
                "edit": edit,
                "tool": tool,
                "address": address,
            },
        )


class GrantMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        workspace: str | PathLike[str] | None = None,
    ) -> p.Page[p.Grant]:
        """List the grants in force."""
        return self._invoke(
            methods.GRANT_LIST, {"cursor": cursor, "limit": limit, "workspace": workspace}
        )

    def revoke(self, grant_id: str) -> p.Grant:
        """End a grant."""
        return self._invoke(methods.GRANT_REVOKE, {"grant_id": grant_id})


class EventMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        after: int | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
        types: Sequence[str] | None = None,
    ) -> p.Page[p.Event]:
        """Read the log in pages."""
        return self._invoke(
            methods.EVENT_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "after": after,
                "run_id": run_id,
                "plan_id": plan_id,
                "types": types,
            },
        )


class ProfileMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def list(self, *, cursor: str | None = None, limit: int | None = None) -> p.Page[p.Profile]:
        """List profiles by name."""
        return self._invoke(methods.PROFILE_LIST, {"cursor": cursor, "limit": limit})

    def get(self, *, name: str) -> p.Profile:
        """Read a profile."""
        return self._invoke(methods.PROFILE_GET, {"name": name})

    def save(
        self,
        *,
        name: str,
        backend: str | None = None,
        autonomy: Literal["read_only", "ask", "edit", "contained", "auto"] | None = None,
        mode: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        options: dict[str, str | bool] | None = None,
        fallback: Sequence[str] | None = None,
        mcp_servers: Sequence[str] | None = None,
        skills: Sequence[str] | None = None,
        load_skills: bool | None = None,
        save_learned_skills: bool | None = None,
        sandbox: Literal["auto", "on", "off"] | None = None,
        network: bool | None = None,
        allow_commands: Sequence[str] | None = None,
        allow_paths: Sequence[str] | None = None,
        allow_tools: Sequence[str] | None = None,
        deny_commands: Sequence[str] | None = None,
        deny_paths: Sequence[str] | None = None,
        deny_tools: Sequence[str] | None = None,
        allow_hosts: Sequence[str] | None = None,
        deny_hosts: Sequence[str] | None = None,
        memory_limit: int | str | None = None,
        process_limit: int | None = None,
        pool: str | None = None,
    ) -> p.Profile:
        """Create or change a profile that is not in the config."""
        return self._invoke(
            methods.PROFILE_SAVE,
            {
                "name": name,
                "backend": backend,
                "autonomy": autonomy,
                "mode": mode,
                "model": model,
                "effort": effort,
                "options": options,
                "fallback": fallback,
                "mcp_servers": mcp_servers,
                "skills": skills,
                "load_skills": load_skills,
                "save_learned_skills": save_learned_skills,
                "sandbox": sandbox,
                "network": network,
                "allow_commands": allow_commands,
                "allow_paths": allow_paths,
                "allow_tools": allow_tools,
                "deny_commands": deny_commands,
                "deny_paths": deny_paths,
                "deny_tools": deny_tools,
                "allow_hosts": allow_hosts,
                "deny_hosts": deny_hosts,
                "memory_limit": memory_limit,
                "process_limit": process_limit,
                "pool": pool,
            },
        )

    def delete(self, *, name: str) -> p.Empty:
        """Delete a saved profile."""
        return self._invoke(methods.PROFILE_DELETE, {"name": name})


class SkillMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned", "server"] | None = None,
        profile: str | None = None,
    ) -> p.SkillPage:
        """List skills, and their problems."""
        return self._invoke(
            methods.SKILL_LIST,
            {
                "cursor": cursor,
                "limit": limit,
                "workspace": workspace,
                "scope": scope,
                "profile": profile,
            },
        )

    def get(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned", "server"] | None = None,
        profile: str | None = None,
    ) -> p.Skill:
        """Read a skill."""
        return self._invoke(
            methods.SKILL_GET,
            {"name": name, "workspace": workspace, "scope": scope, "profile": profile},
        )

    def save(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned"] | None = None,
        version: str | None = None,
        description: str | None = None,
        body: str | None = None,
        text: str | None = None,
        verified: bool | None = None,
    ) -> p.Skill:
        """Write, correct or confirm a skill that you have seen."""
        return self._invoke(
            methods.SKILL_SAVE,
            {
                "name": name,
                "workspace": workspace,
                "scope": scope,
                "version": version,
                "description": description,
                "body": body,
                "text": text,
                "verified": verified,
            },
        )

    def restore(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned"] | None = None,
    ) -> p.Skill:
        """Bring back a skill as it was before its last save, import or deletion."""
        return self._invoke(
            methods.SKILL_RESTORE, {"name": name, "workspace": workspace, "scope": scope}
        )

    def delete(
        self,
        *,
        name: str,
        workspace: str | PathLike[str] | None = None,
        scope: Literal["library", "learned"] | None = None,
    ) -> p.Empty:
        """Delete a skill."""
        return self._invoke(
            methods.SKILL_DELETE, {"name": name, "workspace": workspace, "scope": scope}
        )

    def import_(self, *, path: str | PathLike[str], replace: bool | None = None) -> p.SkillPage:
        """Copy skills into the library."""
        return self._invoke(methods.SKILL_IMPORT, {"path": path, "replace": replace})


class ScheduleMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def create(
        self,
        *,
        idempotency_key: str | None = None,
        cron: str | None = None,
        every: float | str | None = None,
        timezone: str | None = None,
        run: p.RunStart | Mapping[str, Any] | None = None,
        plan: p.PlanCreate | Mapping[str, Any] | None = None,
        title: str | None = None,
        paused: bool | None = None,
        overlap: Literal["skip", "allow"] | None = None,
        missed: Literal["run_once", "skip"] | None = None,
        max_failures: int | None = None,
        wait_limit: float | None = None,
    ) -> p.Schedule:
        """Schedule a run or a plan. With `steps` or `autonomy` it needs the scope `approve` too."""
        return self._invoke(
            methods.SCHEDULE_CREATE,
            {
                "idempotency_key": idempotency_key,
                "cron": cron,
                "every": every,
                "timezone": timezone,
                "run": run,
                "plan": plan,
                "title": title,
                "paused": paused,
                "overlap": overlap,
                "missed": missed,
                "max_failures": max_failures,
                "wait_limit": wait_limit,
            },
        )

    def get(self, schedule_id: str) -> p.Schedule:
        """Read a schedule."""
        return self._invoke(methods.SCHEDULE_GET, {"schedule_id": schedule_id})

    def list(self, *, cursor: str | None = None, limit: int | None = None) -> p.Page[p.Schedule]:
        """List schedules, oldest first."""
        return self._invoke(methods.SCHEDULE_LIST, {"cursor": cursor, "limit": limit})

    def update(
        self,
        schedule_id: str,
        *,
        idempotency_key: str | None = None,
        cron: str | None = None,
        every: float | str | None = None,
        timezone: str | None = None,
        run: p.RunStart | Mapping[str, Any] | None = None,
        plan: p.PlanCreate | Mapping[str, Any] | None = None,
        title: str | None = None,
        paused: bool | None = None,
        overlap: Literal["skip", "allow"] | None = None,
        missed: Literal["run_once", "skip"] | None = None,
        max_failures: int | None = None,
        wait_limit: float | None = None,
    ) -> p.Schedule:
        """Change, pause or resume. With `steps`, all but pausing needs `approve` too."""
        return self._invoke(
            methods.SCHEDULE_UPDATE,
            {
                "schedule_id": schedule_id,
                "idempotency_key": idempotency_key,
                "cron": cron,
                "every": every,
                "timezone": timezone,
                "run": run,
                "plan": plan,
                "title": title,
                "paused": paused,
                "overlap": overlap,
                "missed": missed,
                "max_failures": max_failures,
                "wait_limit": wait_limit,
            },
        )

    def delete(self, schedule_id: str) -> p.Schedule:
        """Delete a schedule. Its work goes on."""
        return self._invoke(methods.SCHEDULE_DELETE, {"schedule_id": schedule_id})

    def trigger(self, schedule_id: str, *, idempotency_key: str | None = None) -> p.Firing:
        """Fire now, even if paused. With `steps` or `autonomy` it needs `approve` too."""
        return self._invoke(
            methods.SCHEDULE_TRIGGER,
            {"schedule_id": schedule_id, "idempotency_key": idempotency_key},
        )

    def history(
        self, schedule_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> p.Page[p.Firing]:
        """List firings, newest first."""
        return self._invoke(
            methods.SCHEDULE_HISTORY, {"schedule_id": schedule_id, "cursor": cursor, "limit": limit}
        )

    def preview(
        self,
        *,
        cron: str | None = None,
        every: float | str | None = None,
        timezone: str | None = None,
        after: datetime | None = None,
        count: int | None = None,
    ) -> p.Times:
        """See when a timing would fire."""
        return self._invoke(
            methods.SCHEDULE_PREVIEW,
            {"cron": cron, "every": every, "timezone": timezone, "after": after, "count": count},
        )


class ThreadMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def create(
        self, *, workspace: str | PathLike[str], idempotency_key: str | None = None
    ) -> p.Thread:
        """Begin a thread."""
        return self._invoke(
            methods.THREAD_CREATE, {"workspace": workspace, "idempotency_key": idempotency_key}
        )

    def get(self, thread_id: str) -> p.Thread:
        """Read a thread."""
        return self._invoke(methods.THREAD_GET, {"thread_id": thread_id})

    def add(
        self,
        thread_id: str,
        *,
        idempotency_key: str | None = None,
        run_id: str | None = None,
        plan_id: str | None = None,
    ) -> p.Thread:
        """Put a run or a plan at the end of a thread."""
        return self._invoke(
            methods.THREAD_ADD,
            {
                "thread_id": thread_id,
                "idempotency_key": idempotency_key,
                "run_id": run_id,
                "plan_id": plan_id,
            },
        )

    def list(
        self,
        *,
        cursor: str | None = None,
        limit: int | None = None,
        workspace: str | PathLike[str] | None = None,
    ) -> p.Page[p.Thread]:
        """List used threads, newest first."""
        return self._invoke(
            methods.THREAD_LIST, {"cursor": cursor, "limit": limit, "workspace": workspace}
        )


class ToolMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def list(self, *, cursor: str | None = None, limit: int | None = None) -> p.Page[p.LentTool]:
        """List the tools on loan."""
        return self._invoke(methods.TOOL_LIST, {"cursor": cursor, "limit": limit})


class TokenMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def create(self, *, name: str, scopes: Sequence[str]) -> p.Token:
        """Make a named token."""
        return self._invoke(methods.TOKEN_CREATE, {"name": name, "scopes": scopes})

    def list(self, *, cursor: str | None = None, limit: int | None = None) -> p.Page[p.Token]:
        """List tokens by name."""
        return self._invoke(methods.TOKEN_LIST, {"cursor": cursor, "limit": limit})

    def revoke(self, *, name: str) -> p.Token:
        """End a token and its connections, and pause its schedules."""
        return self._invoke(methods.TOKEN_REVOKE, {"name": name})


class NotificationMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def test(self, *, name: str) -> p.Notice:
        """Send a trial notice now."""
        return self._invoke(methods.NOTIFICATION_TEST, {"name": name})


class ClientMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def hello(self, *, name: str | None = None, viewer: str | None = None) -> p.Hello:
        """Learn what this daemon can do. Optional."""
        return self._invoke(methods.CLIENT_HELLO, {"name": name, "viewer": viewer})


class DaemonMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def status(self) -> p.DaemonStatus:
        """See how the daemon is doing."""
        return self._invoke(methods.DAEMON_STATUS, {})

    def reload(self) -> p.Reloaded:
        """Read the config again. A bad one is refused, and the old stays in force."""
        return self._invoke(methods.DAEMON_RELOAD, {})

    def doctor(self) -> p.Diagnosis:
        """Start each backend, and check the rest."""
        return self._invoke(methods.DAEMON_DOCTOR, {})

    def backup(self, *, path: str | PathLike[str]) -> p.Backup:
        """Copy the state, while work goes on."""
        return self._invoke(methods.DAEMON_BACKUP, {"path": path})

    def prune(self, *, days: float | None = None) -> p.Pruned:
        """Delete old runs and plans now."""
        return self._invoke(methods.DAEMON_PRUNE, {"days": days})


class RpcMethods:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke

    def discover(self) -> dict[str, Any]:
        """Get this API as an OpenRPC document."""
        return self._invoke(methods.RPC_DISCOVER, {})


class Namespaces:
    def __init__(self, invoke: Invoke) -> None:
        self.plan = PlanMethods(invoke)
        self.run = RunMethods(invoke)
        self.inbox = InboxMethods(invoke)
        self.usage = UsageMethods(invoke)
        self.backend = BackendMethods(invoke)
        self.auth = AuthMethods(invoke)
        self.terminal = TerminalMethods(invoke)
        self.permission = PermissionMethods(invoke)
        self.grant = GrantMethods(invoke)
        self.event = EventMethods(invoke)
        self.profile = ProfileMethods(invoke)
        self.skill = SkillMethods(invoke)
        self.schedule = ScheduleMethods(invoke)
        self.thread = ThreadMethods(invoke)
        self.tool = ToolMethods(invoke)
        self.token = TokenMethods(invoke)
        self.notification = NotificationMethods(invoke)
        self.client = ClientMethods(invoke)
        self.daemon = DaemonMethods(invoke)
        self.rpc = RpcMethods(invoke)
