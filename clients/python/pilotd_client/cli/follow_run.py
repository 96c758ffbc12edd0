"""Following a run: its transcript, as it is written."""

from pilotd_client import AsyncClient, AsyncSubscription
from pilotd_client.cli.change_commands import offer
from pilotd_client.cli.follower import Follower
from pilotd_client.cli.outages import outage_text, wait_text
from pilotd_client.cli.paging import gather
from pilotd_client.cli.questions import Action, ask_about_run
from pilotd_client.cli.terminal import Terminal, indented
from pilotd_client.cli.transcript_view import TranscriptView
from pilotd_client.cli.views import warnings_text
from pilotd_protocol import Event, Pending, Run


class RunFollower(Follower[Run]):
    def __init__(
        self,
        client: AsyncClient,
        terminal: Terminal,
        run: Run,
        *,
        history: bool,
        wait: bool,
        apply: bool,
    ) -> None:
        super().__init__(client, terminal, run, wait=wait)
        self._applying = apply
        self._history = history
        self._view = TranscriptView(self._print)

    async def _begin(self) -> AsyncSubscription:
        run = self.subject
        if self._history:
            for item in (await gather(self._client.run.transcript, run_id=run.id)).items:
                self._view.show(item)
        elif outage := outage_text(run):
            self._print(outage, "yellow")
        if wait := wait_text(run):
            self._print(wait, "yellow")
        return self._client.subscribe(after=run.seq, run_id=run.id)

    def _apply(self, event: Event) -> None:
        data = event.data
        if data.run is not None:
            if (wait := wait_text(data.run)) and wait != wait_text(self.subject):
                self._view.end_line()
                self._print(wait, "yellow")
            self.subject = data.run
        elif data.item is not None:
            self._view.show(data.item)
        elif data.item_id is not None:
            self._view.append(data.item_id, event.seq, data.text or "")

    async def _question(self, pending: Pending) -> Action:
        return await ask_about_run(self._client, self._terminal, pending)

    def _flush(self, *, pausing: bool) -> None:
        if pausing:
            self._view.end_line()
        super()._flush(pausing=pausing)

    async def _conclude(self) -> None:
        if self.subject.result_path:
            files = [self.subject.result_path, *(a.path for a in self.subject.artifacts)]
            self._terminal.say(indented("files: ", "\n".join(files), 2))
        if error := self.subject.error:
            self._terminal.say(indented("hint: ", f"{error.hint} ({error.kind})", 2))
        if self.subject.final and self.subject.warnings:
            self._terminal.say(warnings_text(self.subject.warnings), "yellow")
        if "apply" in self.subject.actions:
            applying = self._applying and error is None
            self.subject = await offer(
                self._client, self._terminal, self.subject, applying=applying
            )
