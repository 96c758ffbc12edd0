"""What people ask of a run: each request is checked, then handed to the run."""

from contextlib import suppress

import anyio

from pilotd.backends.interface import SETTINGS, check_choice
from pilotd.errors import RunFailed
from pilotd.path_policy import PathPolicy
from pilotd.runs.chat import Chat
from pilotd.runs.service import LiveRun, Runs
from pilotd_protocol import (
    ErrorKind,
    FailureKind,
    Reply,
    RpcError,
    Run,
    RunConfigure,
    RunReply,
    RunStatus,
)
from pilotd_protocol.decoding import BadInput

_RESUME_PATIENCE = 10


class RunControls:
    def __init__(self, runs: Runs, path_policy: PathPolicy) -> None:
        self._reach = path_policy
        self._runs = runs

    async def cancel(self, run_id: str, by: str) -> Run:
        if run_id not in self._runs.live:
            run = await self._runs.finished(run_id)
            if run.error and run.error.kind is FailureKind.CANCELLED:
                return run
        live = await self._open(run_id, "cancel")
        self._runs.cancel(run_id, by)
        return await live.record.until(lambda run: run.final)

    async def reply(self, params: RunReply) -> Run:
        if not (params.text or params.option_id or params.files or params.decline) and (
            params.fields is None
        ):
            raise BadInput("A reply needs text, option_id, fields, files or decline.")
        self._reach.files(params.files)
        live = self._runs.live.get(params.run_id)
        run = live.record.run if live else await self._runs.finished(params.run_id)
        named = params.interaction_id
        if named is not None and not any(p.interaction_id == named for p in run.pending):
            raise RpcError(ErrorKind.ALREADY_SETTLED, "That question is no longer open.")
        live = await self._open(params.run_id, "reply")
        if live.job is not None:
            live.job.reply(params)
            return run
        questions = (q for q in live.host.questions if named in (None, q.pending.id))
        if question := next(questions, None):
            question.reply(params)
            return run
        offered = [option.id for option in run.question.options] if run.question else []
        if params.fields is not None or params.decline or params.option_id not in (None, *offered):
            options = f", or an option_id: {', '.join(offered)}" if offered else ""
            raise BadInput(
                f"No question with that option or with fields is open. Reply with text{options}."
            )
        text = "\n".join(filter(None, (params.option_id, params.text)))
        _chat(live).reply(Reply(text, params.files))
        return run

    async def configure(self, params: RunConfigure) -> Run:
        live = await self._open(params.run_id, "configure")
        record = live.record
        settings = {name: value for name in SETTINGS if (value := getattr(params, name))}
        assert live.setup is not None
        if params.mode and params.mode != record.run.mode:
            if record.run.session_id:
                check_choice("mode", params.mode, record.run.choices.modes)
            live.setup.backend.check_mode(params.mode, live.host.autonomy)
        try:
            told = await live.conversation.link.configure(settings)
        except RunFailed as error:
            raise RpcError(ErrorKind.INVALID_STATE, error.failure.message) from None
        except TimeoutError:
            raise RpcError(ErrorKind.INVALID_STATE, "The agent did not answer in time.") from None
        if not told and not record.run.final:
            for name, value in settings.items() if record.run.session_id else ():
                check_choice(name, value, getattr(record.run.choices, f"{name}s"))
            # The efforts on offer depend on the model, so an old one may no longer be there.
            stale = {"effort": None} if params.model not in (None, record.run.model) else {}
            record.update(**stale | settings, synced=True)
        return record.run

    async def interrupt(self, run_id: str) -> Run:
        live = await self._open(run_id, "interrupt")
        turns = live.record.run.turns
        _chat(live).interrupt()
        return await live.record.until(lambda run: run.pending or run.turns > turns)

    async def finish(self, run_id: str) -> Run:
        live = await self._open(run_id, "finish")
        at_once = _chat(live).finish()
        return await live.record.until(lambda _: not at_once)

    async def connect(self, run_id: str) -> Run:
        live = await self._open(run_id, "connect")
        if live.setup is not None and live.record.run.status is RunStatus.WAITING_AUTH:
            # The person has signed in by other means, which serves the other runs too.
            [waiting] = live.record.run.pending
            live.setup.backend.sign_ins.rise()
            with anyio.move_on_after(_RESUME_PATIENCE):
                await live.record.until(lambda run: waiting not in run.pending)
        else:
            (live.job or _chat(live)).connect()
        return live.record.run

    async def disconnect(self, run_id: str, by: str) -> Run:
        live = await self._open(run_id, "disconnect")
        if live.job is not None:
            live.job.disconnect(by)
            return live.record.run
        chat = _chat(live)
        before = chat.disconnects
        chat.disconnect(by)
        return await live.record.until(lambda _: chat.disconnects > before)

    async def disconnect_backend(self, name: str, by: str) -> None:
        async def let_go(run_id: str) -> None:
            # It may have ended since it was listed.
            with suppress(RpcError):
                await self.disconnect(run_id, by)

        async with anyio.create_task_group() as tasks:
            for run_id, live in self._runs.live.items():
                if live.record.run.backend == name and "disconnect" in live.record.run.actions:
                    tasks.start_soon(let_go, run_id)

    async def _open(self, run_id: str, action: str) -> LiveRun:
        live = self._runs.live.get(run_id)
        run = live.record.run if live else await self._runs.finished(run_id)
        # One that is on its way out would drop a reply, however it looks.
        ending = live and action != "cancel" and (live.record.stopping or live.conversation.closing)
        if live is None or ending or action not in run.actions:
            status = "ending" if ending else run.status
            possible = f" It allows: {', '.join(run.actions)}." if live and not ending else ""
            raise RpcError(
                ErrorKind.INVALID_STATE,
                f"The {run.kind} run {run.id} is {status}, and does not allow {action}.{possible}",
                status=run.status,
            )
        return live


def _chat(live: LiveRun) -> Chat:
    assert live.chat is not None
    return live.chat
