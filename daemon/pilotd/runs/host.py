"""The run as its backend sees it: takes updates, counts rounds and gates requests."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec

from pilotd.backends.catalog import ResolvedProfile
from pilotd.backends.interface import Ask, SessionSpec, Settings, ToolEndpoint, ToolUpdate, shallow
from pilotd.config import Autonomy
from pilotd.errors import RunFailed
from pilotd.permissions.broker import Asker, Broker, Request
from pilotd.runs.agent_log import AgentLog
from pilotd.runs.equipment import Equipment
from pilotd.runs.iterations import Iterations
from pilotd.runs.permission_ask import PermissionAsk
from pilotd.runs.question_ask import QuestionAsk
from pilotd.runs.record import RunRecord, Turn
from pilotd.runs.site import Site
from pilotd.runs.transcript import FINISHED
from pilotd.skills.service import Skills
from pilotd.store.journal import Journal, new_id
from pilotd.text import Tail, headline
from pilotd_protocol import (
    Choices,
    FailureKind,
    FormField,
    Item,
    ItemKind,
    LentTool,
    Permission,
    PermissionOption,
    PermissionStatus,
    Reply,
    Role,
    RunKind,
    RunStatus,
    Todo,
    TurnSummary,
    Usage,
)
from pilotd_protocol.decoding import BadInput

RECENT_TURNS = 10
_LENT_OPTIONS = [
    PermissionOption("allow", "Allow", "allow"),
    PermissionOption("deny", "Deny", "deny"),
]
GO_ON = Reply(
    "Your last turn was cut off. Check what had already been done, then continue from there."
)


class RunHost:
    def __init__(
        self,
        record: RunRecord,
        setup: ResolvedProfile | None,
        journal: Journal,
        broker: Broker,
        log: AgentLog,
        skills: Skills,
        folder: Path,
        site: Site,
    ) -> None:
        """`folder` is the run's own, which only a skill uses."""
        run, rules = record.run, site.rules
        self.record = record
        self.autonomy: Autonomy = "read_only" if run.kind is RunKind.PLANNER else rules.autonomy
        self.site = site
        self.folder = folder
        self.python: str | None = None
        self.tools: ToolEndpoint | None = None
        project = None if Path(run.workspace).is_relative_to(folder) else run.origin
        self.equipment = Equipment(record, skills, rules, project, self.question)
        self._skills = [*self.equipment.readable, *([folder] if run.skill else [])]
        timeout = record.limits.permission_timeout
        # The lent tools that it was offered. The broker judges those when they are called.
        self.brokered_tools: set[str] = set()
        self._asker = Asker(
            run, site.view, rules, self.autonomy, timeout, self._skills, self.brokered_tools
        )
        driver = setup.backend.driver if setup else None
        sign = driver.round_sign if driver else "open_calls"
        self.iterations = Iterations(run.max_iterations, sign, run.iterations)
        self._journal = journal
        self._broker = broker
        self._log = log
        self._logged_bytes = 0
        self._permissions: list[PermissionAsk] = []
        self._questions: list[QuestionAsk] = []
        self._last_notice: str | None = None
        self._repeated: Reply | None = None
        # The last call that was asked about and never reported on. Its id may be used again.
        self._only_asked: str | None = None

    @property
    def questions(self) -> list[QuestionAsk]:
        return [question for question in self._questions if not question.settled.is_set()]

    def job(self, *, command: bool, installing: bool = False) -> SessionSpec:
        """An agent that may only read cannot write. A command that a person approved can."""
        run, site = self.record.run, self.site
        writes = command or self.autonomy != "read_only"
        folders = (str(self.folder),) if installing else (site.writable,) if writes else ()
        # These two are there to fetch dependencies.
        fetches = installing or run.kind is RunKind.SETUP
        offline = command and site.rules.network is False and not fetches
        # A link could show the sandbox whatever it leads to.
        around = tuple(str(path) for path in self._skills if path.resolve() == path)
        confinement = site.confinement(run.origin, folders, around, offline=offline)
        return SessionSpec(
            run.id,
            site.folder,
            self.record.limits,
            confinement,
            tools=self.tools,
            python=self.python,
            avoided=site.avoided,
        )

    def screen(self, call: Item) -> None:
        """Raises RunFailed if a deny rule stops one of a plan's own commands."""
        if rule := self._broker.screen(self._asker, call):
            raise RunFailed(
                FailureKind.DENIED,
                f"The {call.name} is denied by the rule {rule}",
                "Change the step, or the rule in the config.",
            )

    def begin_turn(self, message: Reply) -> Turn:
        record, run = self.record, self.record.run
        self.iterations.turn_began()
        self._hold_limits()
        if record.stopping:
            raise record.stopping
        turn = record.turn = Turn()
        record.log.info("run.prompt", prompt=message.text)
        if message is not self._repeated:
            record.transcript.add(
                ItemKind.MESSAGE, message.text, role=Role.USER, files=message.files or None
            )
        record.clock.expects_signs = True
        record.move(
            RunStatus.RUNNING,
            turns=run.turns + 1,
            turn_unfinished=True,
            interrupted=False,
            question=None,
            result_path=None,
            iterations=self.iterations.used,
            queued_replies=[reply for reply in run.queued_replies if reply is not message],
            recent_turns=[*run.recent_turns, TurnSummary(headline(message.text, 200), "")][
                -RECENT_TURNS:
            ],
            synced=True,
        )
        return turn

    def end_turn(self, *, finished: bool) -> None:
        record, run = self.record, self.record.run
        turn, record.turn = record.turn, None
        record.clock.expects_signs = False
        self.withdraw_asks()
        record.transcript.end_turn()
        if turn is None:
            return
        if answer := turn.last_message.text:
            run.output_text, run.output_truncated = answer, turn.last_message.truncated
            run.summary = headline(answer, 200)
            run.recent_turns[-1] = TurnSummary(run.recent_turns[-1].prompt, run.summary)
        run.turn_unfinished = not finished
        record.save()

    def withdraw_asks(self) -> None:
        asks: list[Ask] = [*self._permissions, *self.questions]
        for ask in asks:
            ask.withdraw(self.record.closed_by() or "turn_ended")

    def text(self, kind: ItemKind, text: str, message_id: str | None) -> None:
        self.alive()
        if not text:
            return
        began = self.record.transcript.stream(kind, text, message_id)
        if (turn := self.record.turn) and kind is ItemKind.MESSAGE:
            if began:
                turn.last_message = Tail()
                turn.said.add("\n")
            turn.said.add(text)
            turn.last_message.add(text)

    def tool(self, update: ToolUpdate) -> None:
        self.alive()
        call, is_new = self.record.transcript.tool(update)
        if update.id == self._only_asked:
            self._only_asked = None
        if is_new:
            self._count(partial(self.iterations.call_began, update.id))
        if call.status in FINISHED:
            self.iterations.call_ended(update.id)
        for ask in self._permissions:
            if ask.call_id == update.id and update.input:
                ask.arguments_known.set()

    def permission(self, call: ToolUpdate, options: list[PermissionOption]) -> PermissionAsk:
        self.alive()
        # A request may be the only announcement of its call.
        known = self.record.transcript.call(call.id)
        unannounced = known is None or known.status in FINISHED or call.id == self._only_asked
        if known is None or unannounced:
            known = self.record.transcript.add_call(msgspec.structs.replace(call, status=None))
            self._only_asked = call.id
        self._count(partial(self.iterations.call_began, call.id))
        submit, settled = partial(self._submit, options), partial(self._settled, unannounced)
        ask = PermissionAsk(self.record, call, known, submit, settled)
        self._permissions.append(ask)
        if unannounced or known.input != {} or call.input:
            ask.open()
        return ask

    async def permit_lent(self, tool: LentTool, arguments: dict[str, Any]) -> Permission:
        """Raises BadInput, with a reason for the agent, unless the call may go ahead."""
        if self.record.closed_by():
            raise BadInput("This turn is over.")
        update = ToolUpdate(
            id=new_id("lent"), name=tool.id, title=tool.id, input=shallow(arguments)
        )
        submit = partial(self._submit, _LENT_OPTIONS, lent=tool)
        call = self.record.transcript.unsaved_call(update)
        ask = PermissionAsk(
            self.record, update, call, submit, lambda ask, _: self._permissions.remove(ask)
        )
        self._permissions.append(ask)
        permission = ask.open().permission
        try:
            answer = await ask.answer()
        finally:
            ask.withdraw("withdrawn_by_agent")
        if answer.value != "allow":
            raise BadInput(f"Permission was not given ({permission.status}), so nothing was done.")
        return permission

    def question(self, message: str, fields: list[FormField]) -> QuestionAsk:
        ask = QuestionAsk(self.record, message, fields, self._journal.committed)
        self._questions = [*self.questions, ask]
        return ask

    def count_finished_call(self) -> None:
        """For a backend that shows a call only when it is over, and takes no turns."""
        self.iterations.call_began("")
        self.iterations.call_ended("")
        self.record.update(iterations=self.iterations.used)
        self._hold_limits()

    def take_back(self, turn: Turn, message: Reply) -> Reply:
        """A turn was refused for want of a sign-in. Returns the message to send afterwards."""
        run = self.record.run
        began_anew = run.turns == 1 and not (turn.acted and run.resumable)
        if turn.acted and not began_anew:
            return GO_ON
        if not turn.acted:
            self.iterations.turn_refused()
        self._repeated = message
        self.record.update(
            # Some agents keep no session whose only prompt was refused.
            turns=0 if began_anew else run.turns,
            turn_unfinished=False,
            iterations=self.iterations.used,
            queued_replies=[message, *run.queued_replies],
            recent_turns=run.recent_turns[:-1],
        )
        return message

    def round_mark(self) -> None:
        self._count(self.iterations.marked, calls_tool=False)

    def usage(self, usage: Usage) -> None:
        self.record.update(usage=usage)

    def todos(self, todos: list[Todo]) -> None:
        self.record.update(todos=todos)

    def settings(self, current: Settings, choices: Choices) -> None:
        mode = current["mode"]
        if self.record.turn and mode and mode != self.record.run.mode:
            self.notice(f"The agent's mode is now {mode}.")
        self.record.update(**current, choices=choices, synced=False)

    def notice(self, text: str) -> None:
        if text != self._last_notice:
            self._last_notice = text
            self.record.transcript.add(ItemKind.STATUS, text)

    def log(self, data: bytes) -> None:
        self._logged_bytes += len(data)
        self._log.write(data)

    def alive(self) -> None:
        self.record.clock.sign_of_life()

    def lost(self) -> None:
        self.record.update(connected=False)

    async def room(self) -> None:
        limit = self.record.limits.max_output_bytes
        if self.record.transcript.bytes_written + self._logged_bytes > limit:
            self.record.stop(
                RunFailed(
                    FailureKind.OUTPUT_LIMIT,
                    f"The run's output passed {limit} bytes.",
                    "Send large output to a file, or raise limits.max_output_bytes in the config.",
                )
            )
            # Reading no further bounds what an agent can store while it is being stopped.
            await anyio.sleep_forever()
        await self._journal.room()

    def _submit(
        self,
        options: list[PermissionOption],
        call: Item,
        changed: Callable[[Permission], None],
        lent: LentTool | None = None,
    ) -> Request:
        return self._broker.open(self._asker, call, options, self.record.closed_by(), changed, lent)

    def _settled(self, unannounced: bool, ask: PermissionAsk, permission: Permission) -> None:
        self._permissions.remove(ask)
        self.iterations.call_ran()
        # An agent that did not announce a call may not report its end either.
        if unannounced or permission.status is not PermissionStatus.ALLOWED:
            self.iterations.call_ended(ask.call_id)

    def _count(self, event: Callable[[], None], *, calls_tool: bool = True) -> None:
        if self.record.turn is not None:
            self.record.turn.acted |= calls_tool
            event()
            self.record.update(iterations=self.iterations.used)
            if calls_tool or self.iterations.exceeded:
                self._hold_limits()

    def _hold_limits(self) -> None:
        if self.record.exhausted:
            self.record.stop(self.record.exhausted)
        elif self.iterations.exceeded:
            self.record.stop(
                RunFailed(
                    FailureKind.ITERATION_CAP,
                    f"The agent was stopped at its cap of {self.iterations.cap} iterations.",
                    "Split the work into smaller steps, or retry to renew the iterations.",
                )
            )
