"""One session: its prompts become runs, and its commands act on its latest run or plan."""

from contextlib import suppress
from typing import Any

import anyio
import anyio.abc

from pilotd_client import AsyncClient, RpcError
from pilotd_client.acp import forms, plan_commands, updates
from pilotd_client.acp.commands import COMMANDS, on_offer
from pilotd_client.acp.editor import Json
from pilotd_client.acp.feed import Screen
from pilotd_client.acp.mcp_servers import EditorTools
from pilotd_client.acp.plan_feed import PlanFeed
from pilotd_client.acp.prompts import Prompt
from pilotd_client.acp.run_feed import RunFeed
from pilotd_client.acp.settings import FirstSettings
from pilotd_protocol import ErrorKind, Pending, Plan, Run, RunStatus, Thread
from pilotd_protocol.decoding import BadInput


class Session:
    def __init__(
        self,
        client: AsyncClient,
        screen: Screen,
        thread: Thread,
        profile: str | None,
        settings: FirstSettings,
        tools: EditorTools,
        tasks: anyio.abc.TaskGroup,
    ) -> None:
        self._client = client
        self._screen = screen
        self._thread = thread
        self._profile = profile
        self._settings = settings
        self._tools = tools
        self._tasks = tasks
        self._chat: RunFeed | None = None
        self._plan: PlanFeed | None = None
        self._active: RunFeed | PlanFeed | None = None
        self._cancelled = False
        self._turn = anyio.CancelScope()

    @property
    def options(self) -> list[Json]:
        if self._chat is None or self._chat.subject.final:
            return self._settings.options
        return updates.config_options(self._chat.subject)

    @property
    def _feeds(self) -> list[RunFeed | PlanFeed]:
        return [feed for feed in (self._chat, self._plan) if feed is not None]

    @property
    def _open_asks(self) -> set[str]:
        return {one.id for feed in self._feeds for one in (*feed.questions, *feed.failures)}

    async def load(self, *, replay: bool) -> None:
        self._screen.muted = not replay
        for name in self._thread.members:
            # A member may have been pruned.
            with suppress(RpcError):
                if name.startswith("plan_"):
                    plan = await self._client.plan.get(name)
                    self._active = self._plan = PlanFeed(self._client, self._screen, plan)
                else:
                    run = await self._client.run.get(name)
                    self._active = self._chat = RunFeed(self._client, self._screen, run)
                await self._active.replay()
        self._screen.muted = False

    async def open(self) -> None:
        """As a task, so that it comes after the reply that tells the editor of the session."""
        self._screen.update(on_offer(self._chat.subject.commands if self._chat else ()))
        for feed in self._feeds:
            self._tasks.start_soon(feed.follow)

    def close(self) -> None:
        self._turn.cancel()
        for feed in self._feeds:
            feed.close()

    async def prompt(self, prompt: Prompt) -> str:
        """Returns the stop reason."""
        if self._screen.prompting:
            raise BadInput("This session is in a turn already.")
        word, rest, *_ = *prompt.words.split(None, 1), "", ""
        self._screen.prompting, self._cancelled, self._turn = True, False, anyio.CancelScope()
        try:
            with self._turn:
                for problem in await self._tools.ready():
                    self._screen.say(updates.fenced(problem))
            if self._cancelled:
                return "cancelled"
            self._turn = anyio.CancelScope()
            for feed in self._feeds:
                if feed.broken and not feed.subject.final:
                    await self._watch_again(feed)
            if word.startswith("/") and word[1:] in COMMANDS:
                changed = await self._command(word[1:], rest.strip(), prompt)
            else:
                changed = await self._message(prompt)
            if changed is None:
                return "end_turn"
            with self._turn:
                await self._until_rest(changed)
            if self._cancelled:
                await self._stop()
        finally:
            self._screen.prompting, self._screen.asked = False, self._open_asks
        return "cancelled" if self._cancelled else "end_turn"

    def cancel(self) -> None:
        self._cancelled = True
        self._turn.cancel()

    async def configure(self, name: str, value: str) -> list[Json]:
        if self._chat is None or self._chat.subject.final:
            self._settings.pick(name, value)
            return self._settings.options
        settings: dict[str, Any] = {name: value}
        if name not in ("mode", "model", "effort"):
            settings = {"options": {name: value}}
        return updates.config_options(
            await self._client.run.configure(self._chat.subject.id, **settings)
        )

    async def _message(self, prompt: Prompt) -> Run | Plan:
        client, files, images = self._client, prompt.files, prompt.images
        text = prompt.with_context(prompt.words)
        if self._plan and self._plan.questions:
            await self._answer(self._plan.questions[0], prompt.words, files)
            return await self._watch(await client.plan.get(self._plan.subject.id))
        if self._chat and self._chat.questions:
            self._active = self._chat
            return await self._answer(self._chat.questions[0], prompt.words, files)
        if (
            self._chat is not None
            and "reply" in (run := await client.run.get(self._chat.subject.id)).actions
        ):
            # The message would wait unseen behind the request.
            if self._chat.holds_put_off:
                await self._watch(run)
            self._active = self._chat
            return await client.run.reply(run.id, text=text, files=files, images=images)
        run = await client.run.start(
            prompt=text,
            title=prompt.title(prompt.words),
            files=files,
            images=images,
            workspace=self._thread.workspace,
            profile=self._profile,
            interactive=True,
            **self._settings.picked,
        )
        await client.thread.add(self._thread.id, run_id=run.id)
        return await self._watch(run)

    async def _answer(self, question: Pending, text: str, files: list[str]) -> Run:
        self._refuse_if_overtaken()
        # A question asked in mid-turn takes no files, and their paths are in the text.
        files = [] if question.fields else files
        answer = forms.answer(question, text)
        return await self._client.run.reply(question.run_id or "", files=files, **answer)

    def _refuse_if_overtaken(self) -> None:
        if self._screen.asked - self._open_asks:
            raise BadInput(
                "What you were asked has been settled, and something else is asked now. "
                "Send this again if it answers that."
            )

    async def _command(self, name: str, rest: str, prompt: Prompt) -> Run | Plan | None:
        client = self._client
        if name in ("plan", "revise", "branch", "back") and not rest:
            raise BadInput(f"/{name} is followed by {COMMANDS[name][1]}.")
        if name == "plan":
            if self._settings.picked:
                self._screen.say(
                    "The mode and model that you picked are for chats. A plan uses its profile's."
                )
            made = await client.plan.create(
                goal=prompt.with_context(rest),
                title=prompt.title(rest),
                files=prompt.files,
                workspace=self._thread.workspace,
                profile=self._profile,
            )
            return await self._begin(made)
        feed = {"finish": self._chat, "continue": self._active}.get(name, self._plan)
        if feed is None:
            raise BadInput(f"This session has nothing for /{name} to act on.")
        subject = feed.subject
        if isinstance(subject, Run):
            if name == "finish":
                self._active = self._chat
                return await client.run.finish(subject.id)
            run = await self._watch(await client.run.get(subject.id))
            return await client.run.connect(run.id) if "connect" in run.actions else run
        assert isinstance(feed, PlanFeed)
        if name in plan_commands.SHOWING:
            await plan_commands.show(client, self._screen, feed, name, rest)
            return None
        if name in plan_commands.RESOLVING and feed.failures:
            self._refuse_if_overtaken()
        plan = await plan_commands.carry_out(client, self._screen, feed, name, rest, prompt)
        return await (self._watch(plan) if plan.id == subject.id else self._begin(plan))

    async def _begin(self, plan: Plan) -> Run | Plan:
        await self._client.thread.add(self._thread.id, plan_id=plan.id)
        self._screen.say("Drafting a plan...")
        return await self._watch(plan)

    async def _watch(self, subject: Run | Plan) -> Run | Plan:
        """Follow it afresh, which also asks again for what was put off."""
        old: RunFeed | PlanFeed | None
        if isinstance(subject, Run):
            old, self._chat = self._chat, RunFeed(self._client, self._screen, subject)
            self._active = self._chat
            if old is not None and old.subject.id == subject.id:
                self._chat.take_over(old)
        else:
            old, self._plan = self._plan, PlanFeed(self._client, self._screen, subject)
            self._active = self._plan
            if old is not None and old.subject.id == subject.id:
                self._plan.shown = old.shown
        if old is not None:
            old.close()
        self._tasks.start_soon(self._active.follow)
        now, since = self._active, subject.status_seq if isinstance(subject, Run) else 0
        await now.until(lambda: isinstance(now, PlanFeed) or now.subject.status_seq >= since)
        return subject

    async def _watch_again(self, feed: RunFeed | PlanFeed) -> None:
        """It gave up, as when the daemon was away for long."""
        active = self._active
        read = self._client.run.get if isinstance(feed, RunFeed) else self._client.plan.get
        try:
            await self._watch(await read(feed.subject.id))
        except RpcError as error:
            if error.kind is not ErrorKind.NOT_FOUND:
                raise
            self._chat = None if feed is self._chat else self._chat
            self._plan = None if feed is self._plan else self._plan
            self._active = None
        if active is not feed:
            self._active = active

    async def _until_rest(self, changed: Run | Plan) -> None:
        feed = self._active
        assert feed is not None
        if isinstance(feed, PlanFeed):
            await feed.until(lambda: feed.at_rest)
            if feed.subject.delivering:
                await feed.await_delivery()
            elif feed.subject.final:
                await feed.offer_changes()
            return
        since = changed.status_seq if isinstance(changed, Run) else 0
        await feed.until(lambda: feed.subject.status_seq >= since and feed.at_rest)
        run = feed.subject
        self._cancelled |= run.status is RunStatus.CANCELLED
        # After a failed turn the chat waits, and the next prompt goes on with it.
        failed = run.status in (RunStatus.FAILED, RunStatus.WAITING_USER) and run.status_seq > since
        if run.error is not None and failed:
            raise RpcError(
                ErrorKind.INTERNAL, f"{run.error.message} {run.error.hint}", cause=run.error.kind
            )

    async def _stop(self) -> None:
        feed = self._active
        assert feed is not None
        # It may have ended by itself meanwhile.
        with suppress(RpcError):
            if isinstance(feed, PlanFeed):
                seq = (await self._client.plan.cancel(feed.subject.id)).seq
            else:
                run = await self._client.run.get(feed.subject.id)
                runs = self._client.run
                if "interrupt" in run.actions:
                    seq = (await runs.interrupt(run.id)).seq
                elif run.status is RunStatus.WAITING_USER:
                    return
                elif run.turns:
                    seq = (await runs.disconnect(run.id, withdraw=True)).seq
                else:
                    seq = (await runs.cancel(run.id)).seq
            await feed.until(lambda: feed.subject.final or feed.subject.seq >= seq)
