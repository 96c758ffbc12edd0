"""Sign-ins that are under way. They are kept in memory alone, and for a while after they end."""

from datetime import timedelta

import anyio
import anyio.abc

from pilotd.auth.submissions import fitted, secrets_in, submission_of
from pilotd.backends.catalog import Catalog
from pilotd.backends.dialog import Dialog, Submission
from pilotd.backends.entry import BackendEntry
from pilotd.errors import RunFailed
from pilotd.logs import log
from pilotd.masking import known_secrets
from pilotd.processes.terminal import Terminal
from pilotd.runs.executor import Executor
from pilotd.runs.registry import Runs
from pilotd.store.journal import new_id
from pilotd_protocol import (
    AuthKind,
    AuthMethod,
    AuthStart,
    AuthSubmit,
    AuthWait,
    BackendState,
    ErrorKind,
    FailureKind,
    PendingKind,
    RpcError,
    SignIn,
    SignInStatus,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput, suggestion
from pilotd_protocol.durations import duration_text

SIGN_IN_SECONDS = 900
MAX_KEPT = 100
_REPLY_PATIENCE = 60
_LINGER = 120


class SignIns:
    def __init__(self, catalog: Catalog, runs: Runs, tasks: anyio.abc.TaskGroup) -> None:
        self._catalog = catalog
        self._runs = runs
        self._tasks = tasks
        self._dialogs: dict[str, Dialog] = {}

    async def methods(self, run_id: str | None, backend_id: str | None) -> list[AuthMethod]:
        return (await self._offer(run_id, backend_id))[2]

    async def start(self, params: AuthStart, by: str) -> SignIn:
        given = submission_of(params.secret, params.credentials)
        backend, executor, methods = await self._offer(params.run_id, params.backend_id)
        method = next((method for method in methods if method.id == params.method_id), None)
        if method is None:
            hint = suggestion(params.method_id, (method.id for method in methods))
            raise BadInput(f'method_id: "{params.method_id[:100]}" is not on offer. {hint}')
        if (given.secret and not backend.takes_secret_for(method)) or (
            given.credentials and method.kind is not AuthKind.FILE
        ):
            raise BadInput(f'The method "{method.id}" does not start with that.')
        dialog = self._under_way(backend, method) or self._begin(backend, executor, method, by)
        sign_in = await _settled(dialog)
        if given != Submission() and sign_in.status is SignInStatus.WAITING:
            return await self._hand(dialog, given)
        return sign_in

    async def submit(self, params: AuthSubmit) -> SignIn:
        given = submission_of(params.secret, params.credentials)
        return await self._hand(self._dialog(params.sign_in_id), given)

    async def wait(self, params: AuthWait) -> SignIn:
        dialog, seen = self._dialog(params.sign_in_id), params.version
        with anyio.move_on_after(params.timeout):
            await dialog.until(lambda sign_in: seen is not None and sign_in.version > seen)
        return dialog.sign_in

    def cancel(self, sign_in_id: str) -> SignIn:
        dialog = self._dialog(sign_in_id)
        dialog.end(SignInStatus.CANCELLED)
        return dialog.sign_in

    def terminal(self, terminal_id: str) -> Terminal:
        for dialog in self._dialogs.values():
            if dialog.terminal is not None and dialog.terminal.id == terminal_id:
                return dialog.terminal
        raise RpcError(ErrorKind.NOT_FOUND, f'No terminal has the id "{terminal_id[:100]}".')

    async def _offer(
        self, run_id: str | None, backend_id: str | None
    ) -> tuple[BackendEntry, Executor | None, list[AuthMethod]]:
        if (run_id is None) == (backend_id is None):
            raise BadInput('Give either a "run_id" or a "backend_id".')
        for executor in self._runs.live.values():
            run = executor.record.run
            waiting = next((p for p in run.pending if p.kind is PendingKind.AUTH), None)
            if waiting and (run.id == run_id or run.backend == backend_id):
                return executor.spec.required_profile.backend, executor, waiting.methods
        if run_id is not None:
            run = await self._runs.finished(run_id)
            message = f"The run {run.id} is {run.status}, and does not wait for a sign-in."
            raise RpcError(ErrorKind.INVALID_STATE, message, status=run.status)
        backend = self._catalog.backend(backend_id or "")
        rules = self._catalog.rules(backend.name)
        return backend, None, await backend.auth_methods(self._catalog.limits, rules)

    def _under_way(self, backend: BackendEntry, method: AuthMethod) -> Dialog | None:
        """A backend has one sign-in at a time. Choosing another method ends it."""
        for dialog in self._dialogs.values():
            if dialog.sign_in.backend == backend.name and not dialog.sign_in.final:
                if dialog.method == method:
                    return dialog
                dialog.end(SignInStatus.CANCELLED, "Another method was chosen.")
        return None

    def _begin(
        self, backend: BackendEntry, executor: Executor | None, method: AuthMethod, by: str
    ) -> Dialog:
        if len(self._dialogs) >= MAX_KEPT:
            raise RpcError(ErrorKind.OVERLOADED, "There were too many sign-ins. Wait a little.")
        sign_in = SignIn(
            id=new_id("signin"),
            backend=backend.name,
            run_id=executor.record.run.id if executor else None,
            method=method,
            deadline=now() + timedelta(seconds=SIGN_IN_SECONDS),
        )
        dialog = self._dialogs[sign_in.id] = Dialog(sign_in)
        self._tasks.start_soon(self._keep, dialog, backend, executor, by, name=sign_in.id)
        return dialog

    async def _keep(
        self, dialog: Dialog, backend: BackendEntry, executor: Executor | None, by: str
    ) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._carry_out, dialog, backend, executor)
            with anyio.move_on_after(SIGN_IN_SECONDS):
                await dialog.until(lambda _: False)
            dialog.end(
                SignInStatus.FAILED, f"It was not finished within {duration_text(SIGN_IN_SECONDS)}."
            )
            tasks.cancel_scope.cancel()
        facts = {"method": dialog.method.id, "status": dialog.sign_in.status, "by": by}
        log.info("auth.finished", backend=backend.name, run_id=dialog.sign_in.run_id, **facts)
        await anyio.sleep(_LINGER)
        del self._dialogs[dialog.sign_in.id]

    async def _carry_out(
        self, dialog: Dialog, backend: BackendEntry, executor: Executor | None
    ) -> None:
        try:
            if executor is not None:
                await executor.sign_in(dialog)
            else:
                rules = self._catalog.rules(backend.name)
                await backend.sign_in(dialog, self._catalog.limits, rules)
        except RunFailed as error:
            dialog.end(SignInStatus.FAILED, str(error))
        except Exception:
            log.exception("auth.failed", backend=backend.name)
            dialog.end(SignInStatus.FAILED, "A fault in the daemon. See its log.")
        if not dialog.sign_in.final:
            dialog.end(SignInStatus.SUCCEEDED)
            if backend.known.error and backend.known.error.kind is FailureKind.AUTH_REQUIRED:
                backend.known.state, backend.known.error = BackendState.IDLE, None
            # The limit may have been another account's.
            backend.slots.lift_limit()
            backend.sign_ins.increment()

    async def _hand(self, dialog: Dialog, given: Submission) -> SignIn:
        sign_in = dialog.sign_in
        if sign_in.final:
            raise RpcError(ErrorKind.ALREADY_SETTLED, f"The sign-in has {sign_in.status}.")
        if sign_in.status is not SignInStatus.WAITING or sign_in.takes is None:
            raise RpcError(ErrorKind.INVALID_STATE, "The sign-in takes nothing now.")
        given = fitted(given, sign_in.takes, sign_in.files)
        known_secrets.add(*secrets_in(given))
        dialog.submit(given)
        return await _settled(dialog)

    def _dialog(self, sign_in_id: str) -> Dialog:
        if sign_in_id not in self._dialogs:
            raise RpcError(ErrorKind.NOT_FOUND, "That sign-in is over, or unknown. Start another.")
        return self._dialogs[sign_in_id]


async def _settled(dialog: Dialog) -> SignIn:
    with anyio.move_on_after(_REPLY_PATIENCE):
        await dialog.until(lambda sign_in: sign_in.status is SignInStatus.WAITING)
    return dialog.sign_in
