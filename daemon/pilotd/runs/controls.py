"""What people ask of a run: each request is checked, then handed to its executor."""

from contextlib import suppress

import anyio
import anyio.to_thread
import msgspec

from pilotd.backends.interface import settings_in
from pilotd.errors import cancelled_by
from pilotd.path_policy import PathPolicy
from pilotd.runs.executor import Executor
from pilotd.runs.registry import Runs
from pilotd_protocol import (
    ErrorKind,
    FailureKind,
    RpcError,
    Run,
    RunConfigure,
    RunReply,
    RunStatus,
    RunWithdraw,
)
from pilotd_protocol.decoding import BadInput

_RESUME_PATIENCE = 10


class RunControls:
    def __init__(self, runs: Runs, path_policy: PathPolicy) -> None:
        self._path_policy = path_policy
        self._runs = runs

    async def cancel(self, run_id: str, by: str) -> Run:
        if run_id not in self._runs.live:
            run = await self._runs.finished(run_id)
            if run.error and run.error.kind is FailureKind.CANCELLED:
                return run
        record = (await self._open(run_id, "cancel")).record
        record.stop(cancelled_by(by))
        return await record.until(lambda run: run.final)

    async def reply(self, params: RunReply) -> Run:
        said = params.text or params.option_id or params.decline or params.fields is not None
        if not (said or params.files or params.images):
            raise BadInput("A reply needs text, option_id, fields, files, images or decline.")
        self._path_policy.files(params.files)
        if params.files and (live := self._runs.live.get(params.run_id)):
            params = msgspec.structs.replace(params, files=await live.attached(params.files))
        if params.images:
            folder = (await self._open(params.run_id, "reply")).record.images
            kept = await anyio.to_thread.run_sync(folder.add_all, params.images)
            params = msgspec.structs.replace(params, files=[*params.files, *kept], images=[])
        executor = self._runs.live.get(params.run_id)
        run = executor.record.run if executor else await self._runs.finished(params.run_id)
        named = params.interaction_id
        if named is not None and not any(p.interaction_id == named for p in run.pending):
            raise RpcError(ErrorKind.ALREADY_SETTLED, "That question is no longer open.")
        (await self._open(params.run_id, "reply")).reply(params)
        return run

    async def withdraw(self, params: RunWithdraw) -> Run:
        executor = await self._open(params.run_id, "withdraw")
        executor.withdraw(params.text)
        return executor.record.run

    async def configure(self, params: RunConfigure) -> Run:
        executor = await self._open(params.run_id, "configure")
        await executor.configure(settings_in(params))
        return executor.record.run

    async def interrupt(self, run_id: str) -> Run:
        executor = await self._open(run_id, "interrupt")
        await executor.interrupt()
        return executor.record.run

    async def finish(self, run_id: str) -> Run:
        executor = await self._open(run_id, "finish")
        await executor.finish()
        return executor.record.run

    async def connect(self, run_id: str) -> Run:
        executor = await self._open(run_id, "connect")
        if executor.record.run.status is RunStatus.WAITING_AUTH:
            # The person has signed in by other means, which serves the other runs too.
            [waiting] = executor.record.run.pending
            executor.spec.required_profile.backend.sign_ins.increment()
            with anyio.move_on_after(_RESUME_PATIENCE):
                await executor.record.until(lambda run: waiting not in run.pending)
        else:
            executor.connect()
        return executor.record.run

    async def disconnect(self, run_id: str, by: str, *, withdraw: bool = False) -> Run:
        executor = await self._open(run_id, "disconnect")
        if withdraw:
            executor.withdraw_replies()
        await executor.disconnect(by)
        return executor.record.run

    async def disconnect_backend(self, name: str, by: str) -> None:
        async def let_go(run_id: str) -> None:
            # It may have ended since it was listed.
            with suppress(RpcError):
                await self.disconnect(run_id, by)

        async with anyio.create_task_group() as tasks:
            for run_id, executor in self._runs.live.items():
                if (
                    executor.record.run.backend == name
                    and "disconnect" in executor.record.run.actions
                ):
                    tasks.start_soon(let_go, run_id)

    async def _open(self, run_id: str, action: str) -> Executor:
        executor = self._runs.live.get(run_id)
        run = executor.record.run if executor else await self._runs.finished(run_id)
        # A run that is ending would drop a reply, although its status does not show that yet.
        ending = executor and action != "cancel" and (executor.record.stopping or executor.closing)
        if executor is None or ending or action not in run.actions:
            status = "ending" if ending else run.status
            possible = f" It allows: {', '.join(run.actions)}." if executor and not ending else ""
            raise RpcError(
                ErrorKind.INVALID_STATE,
                f"The {run.kind} run {run.id} is {status}, and does not allow {action}.{possible}",
                status=run.status,
            )
        return executor
