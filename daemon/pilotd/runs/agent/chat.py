"""A chat or a skill run: takes turns while it has messages, and then waits for a person."""

from typing import Self

import anyio
import anyio.to_thread
import msgspec

from pilotd.errors import RunFailed
from pilotd.runs.agent import skill_run
from pilotd.runs.agent.chat_resumption import ChatResumption
from pilotd.runs.agent.executor import AgentExecutor
from pilotd.runs.agent.skill_run import SkillRun
from pilotd.runs.agent.turns import GO_ON
from pilotd.runs.dependencies import RunDependencies
from pilotd.runs.images import check_images
from pilotd.runs.record import RunListener, overdue
from pilotd.runs.spec import Chat, RunSpec, SkillCall
from pilotd.skills.package import Package
from pilotd.text import ending, headline
from pilotd_protocol import (
    ErrorKind,
    Failure,
    FailureKind,
    ItemKind,
    PendingKind,
    Reply,
    RpcError,
    Run,
    RunKind,
    RunReply,
    RunStatus,
)
from pilotd_protocol.base import now
from pilotd_protocol.decoding import BadInput

MAX_QUEUED_REPLIES = 20
_CONTEXT_CHARS = 2000
_LOST_CHANGES = (
    "The machine that you worked on was lost during your last turn, and with it what that turn "
    "had changed. Look at the files before you rely on them."
)


class ChatExecutor(AgentExecutor):
    """A person's requests are noted at once, and `run` acts on them."""

    def __init__(
        self, uses: RunDependencies, spec: RunSpec, run: Run, listener: RunListener | None
    ) -> None:
        super().__init__(uses, spec, run, listener)
        self._run = run
        self._skill: SkillRun | None = None
        # The notice of a disconnect that has yet to be carried out.
        self._leaving: str | None = None
        self._replied_since = False
        self._disconnects = 0
        # The limit on time for which the turn is being cut short.
        self._overrun: RunFailed | None = None
        self._wake = anyio.Event()
        self._resumption = ChatResumption(self.record, uses.queries, self._connection)
        # The loss of its worker, until the chat has disconnected for that.
        self._loss: RunFailed | None = None
        if on_pool := self._workplace.on_pool:
            on_pool.on_loss = self._worker_lost

    @classmethod
    def accepts(cls, spec: RunSpec) -> bool:
        return spec.standalone and isinstance(spec.work, Chat | SkillCall)

    @classmethod
    def check(cls, uses: RunDependencies, spec: RunSpec) -> None:
        profile = spec.required_profile
        profile.backend.require_agent()
        if isinstance(spec.work, SkillCall) and spec.work.scope == "server":
            raise BadInput(f'scope: the backend "{profile.backend.name}" is not a Skill-Runner.')
        if mode := spec.settings.get("mode"):
            profile.backend.check_mode(
                mode, "contained" if spec.works_unasked else profile.rules.autonomy
            )
        profile.path_policy.files(spec.files)

    @classmethod
    async def check_inputs(cls, uses: RunDependencies, spec: RunSpec) -> None:
        await anyio.to_thread.run_sync(check_images, spec.images)
        if isinstance(call := spec.work, SkillCall):
            skill, policy = await _package(uses, spec, call), spec.required_profile.path_policy
            await anyio.to_thread.run_sync(skill.check, call.input, call.parameters, None, policy)

    @classmethod
    async def recover(
        cls, uses: RunDependencies, spec: RunSpec, run: Run, listener: RunListener | None
    ) -> Self | None:
        chat = cls(uses, spec, run, listener)
        if run.status is not RunStatus.DISCONNECTED:
            why, failure = "Disconnected when the daemon stopped.", None
            if run.placement and (run.turn_unfinished or run.status is RunStatus.RUNNING):
                why += " What its last turn had changed was lost with its worker."
                failure = Failure(FailureKind.WORKER_LOST, why, "Connect it again.")
            chat.record.disconnect(why, failure)
            # Nobody is watching a scheduled run, to connect it.
            if run.schedule_id and "connect" in run.actions:
                chat.connect()
        return chat

    async def prepare(self) -> None:
        spec, work, run = self.spec, self.spec.work, self._run
        if isinstance(work, SkillCall):
            skill = await _package(self._uses, spec, work)
            if spec.interactive and "interactive" not in skill.modes and skill.manifest:
                raise BadInput(f'interactive: the skill "{work.skill}" has no such mode.')
            run.dependencies = skill.dependencies
            run.interactive = spec.interactive or "auto" not in skill.modes
            text = await anyio.to_thread.run_sync(
                skill_run.stage, skill, work, spec, self._workplace
            )
            first = Reply(text, spec.files, from_daemon=True)
        else:
            assert isinstance(work, Chat)
            images = spec.images and await anyio.to_thread.run_sync(
                self.record.images.add_all, spec.images
            )
            files = await self.attached(spec.files)
            first = Reply(work.first_message, [*files, *images])
        run.queued_replies = [first]

    async def run(self) -> None:
        run = self._run
        if run.skill is not None:
            self._skill = await SkillRun.load(self.record, self._workplace)
        if run.continues:
            await self._resumption.take_up_earlier_chat(await self._earlier_runs())
        while not self.closing:
            try:
                if self._leaving:
                    await self._disconnect()
                elif self._idle:
                    await self._wait()
                elif not await self._take_turn():
                    break
            except RunFailed:
                # What was under way has failed with its worker.
                if self.record.stopping or not (self._loss and self._leaving):
                    raise

    async def _take_turn(self) -> bool:
        """Returns False if the run is complete."""
        run = self._run
        try:
            await self._work()
        except RunFailed as error:
            lost = error.failure.kind is FailureKind.RESUME_FAILED and not run.turns
            if lost and await self._resumption.retell_earlier_chat():
                return True
            # An agent that will not start again leaves the conversation as it was.
            if self.record.stopping or run.status is not RunStatus.QUEUED or not run.turns:
                raise
            if not await self._resumption.starts_anew(error):
                await self._disconnect(error)
            return True
        await self._workplace.bring_home()
        if self._leaving or run.queued_replies:
            return True
        if not self._awaits_person:
            return False
        self._connection.slot.release()
        self._ask_for_reply()
        return True

    def actions(self) -> set[str]:
        run = self._run
        disconnected = run.status is RunStatus.DISCONNECTED
        # On a pool, an agent that cannot resume is told the conversation.
        can_return = run.resumable or not run.turns or run.placement is not None
        has_work = run.queued_replies or run.turn_unfinished
        possible = {
            "reply": can_return or not disconnected,
            "withdraw": bool(self._withdrawable),
            "configure": not run.connected,
            "interrupt": self._turns.current is not None,
            "finish": run.kind is RunKind.CHAT and not (disconnected and has_work),
            "connect": disconnected and can_return,
            "disconnect": not disconnected and can_return,
        }
        return super().actions() | {action for action, holds in possible.items() if holds}

    def reply(self, reply: RunReply) -> None:
        if self._answer_question(reply):
            return
        run = self._run
        offered = {one.id: one.label for one in run.question.options} if run.question else {}
        if reply.fields is not None or reply.decline or reply.option_id not in (None, *offered):
            options = f", or an option_id: {', '.join(offered)}" if offered else ""
            raise BadInput(
                f"No question with that option or with fields is open. Reply with text{options}."
            )
        if len(run.queued_replies) >= MAX_QUEUED_REPLIES:
            message = f"{MAX_QUEUED_REPLIES} replies are queued already."
            raise RpcError(ErrorKind.OVERLOADED, message)
        text = "\n".join(filter(None, (reply.option_id, reply.text)))
        label = reply.option_id and "\n".join(filter(None, (offered[reply.option_id], reply.text)))
        queued = Reply(text, reply.files, label)
        self.record.update(queued_replies=[*run.queued_replies, queued], synced=True)
        self._replied_since = True
        if self._idle and not self._leaving:
            self.connect()

    def connect(self) -> None:
        if self._run.error and self._run.error.kind is FailureKind.WORKER_LOST:
            self._connection.history = _LOST_CHANGES
        self.record.move(RunStatus.QUEUED, pending=[], error=None, synced=True)
        self._wake.set()

    async def interrupt(self) -> None:
        turns = self._run.turns
        self._conversation.cut("interrupted")
        await self.record.until(lambda run: run.pending or run.turns > turns)

    def withdraw(self, text: str | None) -> None:
        waiting = self._withdrawable
        named = waiting if text is None else [one for one in waiting if one.text == text][-1:]
        if not named:
            raise RpcError(ErrorKind.ALREADY_SETTLED, "That message is no longer queued.")
        self._unqueue(named)

    def withdraw_replies(self) -> None:
        self._unqueue(self._persons_replies)

    async def disconnect(self, by: str) -> None:
        before = self._disconnects
        self._leaving, self._replied_since = f"Disconnected by {by}.", False
        self._conversation.cut("disconnected")
        self._wake.set()
        await self.record.until(lambda _: self._disconnects > before)

    async def finish(self) -> None:
        """End now if the agent is idle, and otherwise after its turns."""
        self.closing = self._idle and not self._run.queued_replies
        self.record.update(interactive=False, interrupted=False, synced=True)
        self._wake.set()
        await self.record.until(lambda _: not self.closing)

    @property
    def _persons_replies(self) -> list[Reply]:
        """Without its first prompt, or the daemon's own, the run has nothing to go on from."""
        later = self._run.queued_replies[0 if self._run.turns else 1 :]
        return [reply for reply in later if not reply.from_daemon]

    @property
    def _withdrawable(self) -> list[Reply]:
        """Between turns, the next message may be on its way already."""
        is_held = self._turns.current is not None or self._run.status is RunStatus.DISCONNECTED
        on_its_way = None if is_held else self._next_message
        return [reply for reply in self._persons_replies if reply is not on_its_way]

    def _unqueue(self, replies: list[Reply]) -> None:
        for reply in replies:
            self.record.transcript.add_message(reply, status="unsent")
        kept = [one for one in self._run.queued_replies if not any(one is r for r in replies)]
        self.record.update(queued_replies=kept, synced=True)

    @property
    def _idle(self) -> bool:
        waiting = self._run.status in (RunStatus.WAITING_USER, RunStatus.DISCONNECTED)
        return waiting and self._turns.current is None

    @property
    def _awaits_person(self) -> bool:
        run = self._run
        if run.interrupted or run.error:
            return True
        return run.interactive if self._skill is None else bool(run.question)

    @property
    def _next_message(self) -> Reply | None:
        run = self._run
        # A crash can fall between a skill's answer and the reading of it.
        unread = self._skill and not (run.result_path or self._awaits_person)
        return next(iter(run.queued_replies), GO_ON if run.turn_unfinished or unread else None)

    async def _work(self) -> None:
        conversation, run, skill = self._conversation, self._run, self._skill
        first = self._next_message
        if first is None and not self._awaits_person:
            return
        if skill is not None:
            await skill.provide_dependencies(self._shell)
        if not self._connection.ready:
            self.record.move(RunStatus.QUEUED)
        if self._leaving or not await conversation.connect(first.text if first else ""):
            return
        if (message := self._next_message) is None:
            return
        self.record.clock.restart()
        if skill is not None and not (run.turns or message.text.endswith(skill.contract.form)):
            text = f"{message.text}\n\n{skill.contract.form}"
            message = run.queued_replies[0] = msgspec.structs.replace(message, text=text)
        try:
            turn = await conversation.turn(message)
        except RunFailed as error:
            self._keep_after(error)
            return
        if overrun := self._overrun:
            self._overrun = None
            self.record.clock.restart()
            self._keep_after(overrun)
        elif turn.cut == "interrupted":
            self.record.transcript.add(ItemKind.STATUS, "Interrupted.")
            self.record.update(turn_unfinished=False, interrupted=True)
        elif skill is not None and turn.cut is None:
            outcome = await self._repairs.review(turn, skill.contract)
            if isinstance(outcome, Reply):
                self.record.update(queued_replies=[outcome, *run.queued_replies])
            else:
                await skill.keep(outcome)

    def _keep_after(self, error: RunFailed) -> None:
        """Let a person go on after a failed turn. Raises the error if the run cannot."""
        run, session, failure = self._run, self._connection.session, error.failure
        has_history = run.resumable or (session is not None and not session.broken)
        in_turn = run.status is RunStatus.RUNNING and failure.kind is not FailureKind.OUTPUT_LIMIT
        if self.record.stopping or not (run.interactive and has_history and in_turn):
            raise error
        # The next message must queue again, in case the provider has set a limit.
        self._connection.slot.release()
        self.record.log.info("run.turn_failed", error=failure.kind)
        self.record.transcript.add(ItemKind.STATUS, failure.message, status="failed")
        summary = headline(failure.message, 200)
        self.record.update(error=failure, summary=summary, turn_unfinished=False)

    async def _watch_clock(self) -> None:
        """In a conversation with a person, a limit on time ends only the turn."""
        while True:
            overrun = await self.record.overrun()
            if not (self._run.interactive and self._turns.current):
                self.record.stop(overrun)
                return
            self._overrun = overrun
            self._conversation.cut(overrun.failure.kind.value)
            await self.record.until(lambda _: self._overrun is None)

    def _ask_for_reply(self) -> None:
        record, run, question = self.record, self._run, self._run.question
        message = "" if run.interrupted else ending(run.output_text, _CONTEXT_CHARS)
        if run.error:
            message = f"{run.error.message} {run.error.hint}"
        pending = record.pending(
            PendingKind.QUESTION,
            question.message if question else message or "Waiting for a reply.",
            record.limits.abandon_after,
            options=question.options if question else [],
            files=question.files if question else [],
        )
        record.move(RunStatus.WAITING_USER, pending=[pending], synced=True)

    def _worker_lost(self, failure: RunFailed) -> None:
        """A conversation with a person goes on, on another worker."""
        assert self._workplace.on_pool is not None
        if not self._run.interactive:
            return self.record.stop(failure)
        self._workplace.on_pool.pause()
        self._loss = failure
        self._leaving, self._replied_since = failure.failure.message, False
        self._conversation.cut("disconnected")
        self._wake.set()

    async def _disconnect(self, error: RunFailed | None = None) -> None:
        await self._close_agent()
        self._connection.slot.release()
        # The files of an idle chat are home.
        error, self._loss = error or (None if self._idle else self._loss), None
        why, self._leaving = error.failure.message if error else self._leaving, None
        self._disconnects += 1
        self.record.disconnect(why or "", error.failure if error else None)
        if self._replied_since and error is None:
            self.connect()

    async def _wait(self) -> None:
        run, connection = self._run, self._connection
        deadline = run.pending[0].deadline
        assert deadline is not None
        left = (deadline - now()).total_seconds()
        if left <= 0:
            raise overdue(run.pending[0])
        # Each agent costs hundreds of megabytes, and a reply can start it again.
        parking = connection.session is not None and run.resumable
        self._wake = anyio.Event()
        with anyio.move_on_after(min(left, self.record.limits.park_after) if parking else left):
            await self._wake.wait()
        if parking and not self._wake.is_set():
            await self._close_agent()

    async def _close_agent(self) -> None:
        """On a pool, that frees its worker for the wait."""
        await self._connection.close()
        if on_pool := self._workplace.on_pool:
            await on_pool.bring_home()
            on_pool.pause()


async def _package(uses: RunDependencies, spec: RunSpec, call: SkillCall) -> Package:
    return await anyio.to_thread.run_sync(uses.skills.package, call.skill, spec.project, call.scope)
