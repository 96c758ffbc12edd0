"""The daemon's own tools for an agent, and the skills that they offer."""

from typing import Annotated

import anyio.to_thread
from msgspec import Meta, Struct

from pilotd.config import ASK_USER, LOAD_SKILL, SAVE_SKILL
from pilotd.runs.agent.requests import OpenRequests
from pilotd.runs.agent.turns import Turns
from pilotd.runs.record import RunRecord
from pilotd.runs.workplace import Workplace
from pilotd.skills import prompts
from pilotd.skills.folder import Entry
from pilotd.skills.service import MAX_LEARNED_CHARS, Skills
from pilotd.tools.tool import Tool
from pilotd_protocol import Choice, FormField, ItemKind, RunKind
from pilotd_protocol.base import doc
from pilotd_protocol.decoding import BadInput, convert, suggestion

INVITATION = (
    "Later work in this project will see neither this plan nor its notes. If you used a method "
    "that took effort to find, whether yours or the planner's, and no skill has it yet, add the "
    'key "learned": {"name": <lowercase words with hyphens>, "description": <what it does and when '
    'to use it>, "method": <the steps, commands and pitfalls, with no secret>}. It is saved as a '
    "skill, at no round's cost. Leave it out for anything plain to see."
)


class _Load(Struct):
    name: str


class _Save(Struct):
    name: Annotated[str, doc("Lowercase words with hyphens. An existing name is updated.")]
    description: Annotated[str, doc("What it does and when to use it, in a sentence or two.")]
    method: Annotated[str, doc("The steps, commands and pitfalls, in Markdown.")]


class _Ask(Struct):
    question: Annotated[str, Meta(min_length=1)]
    options: Annotated[list[str], doc("Suggested answers.", max_length=20)] = []


class BuiltinTools:
    def __init__(
        self,
        record: RunRecord,
        workplace: Workplace,
        skills: Skills,
        turns: Turns,
        requests: OpenRequests,
    ) -> None:
        self._record = record
        self._run = record.run
        self._skills = skills
        self._rules = workplace.rules
        self._workplace = workplace
        self._read_only = workplace.autonomy == "read_only"
        self._learned = skills.learned(workplace.project) if workplace.project else None
        self._turns = turns
        self._requests = requests
        self._unconfirmed: set[str] = set()

    @property
    def may_save(self) -> bool:
        return self._rules.save_learned_skills and self._learned is not None and not self._read_only

    def tools(self) -> list[Tool]:
        run, rules = self._run, self._rules
        load = Tool.typed(LOAD_SKILL, "Read one of the skills on offer.", _Load, self._load)
        save = Tool.typed(
            SAVE_SKILL,
            "Save a method that you have found and verified in this project, so that later runs "
            f"start from it. No secrets; {MAX_LEARNED_CHARS} characters at most.",
            _Save,
            self._save,
        )
        ask = Tool.typed(ASK_USER, "Ask the user one question, and wait.", _Ask, self._ask_user)
        wanted = (
            (load, rules.load_skills),
            (save, self.may_save),
            (ask, run.skill is None or run.interactive),
        )
        return [tool for tool, given in wanted if given]

    async def introduction(self, prompt: str) -> str | None:
        """The list of skills for a first prompt, if there are any."""
        if not self._rules.load_skills:
            return None
        entries = await anyio.to_thread.run_sync(self._on_offer)
        library = [entry.skill for entry in entries if entry.skill.scope == "library"]
        learned = [entry.skill for entry in entries if entry.skill.scope == "learned"]
        offered, left_out = prompts.choose(learned, prompt)
        if left_out:
            self._record.log.info("skills.left_out", skills=[skill.name for skill in left_out])
        if missing := set(self._rules.skills) - {entry.skill.name for entry in entries}:
            self._record.log.warning("skills.missing", skills=sorted(missing))
        self._record.update(skills_offered=[skill.name for skill in (*offered, *library)])
        return prompts.listing(offered, library) if offered or library else None

    def save_reported(self, learned: object) -> None:
        """Save the methods that a report carries. One that is refused costs the run nothing."""
        for method in filter(None, learned if isinstance(learned, list) else [learned]):
            try:
                if not self.may_save:
                    raise BadInput("This run may not save skills.")
                self._store(convert(method, _Save, at="learned"))
            except BadInput as error:
                text = f"The skill in the report was not saved. {error}"
                self._record.transcript.add(ItemKind.STATUS, text, status="warning")

    def confirm_saved_skills(self) -> None:
        """Mark the skills that the run saved as verified, since it has succeeded."""
        for name in self._unconfirmed:
            self._skills.confirm(self._run, name)

    def _on_offer(self) -> list[Entry]:
        """A project's skill hides the library's of the same name."""
        in_library = self._skills.library.scan()[0] if self._rules.skills else []
        entries = [entry for entry in in_library if entry.skill.name in self._rules.skills]
        entries += self._learned.scan()[0] if self._learned else []
        usable = (e for e in entries if e.skill.verified or e.skill.run_id == self._run.id)
        return list({entry.skill.name: entry for entry in usable}.values())

    async def _load(self, arguments: _Load) -> str:
        entries = {e.skill.name: e for e in await anyio.to_thread.run_sync(self._on_offer)}
        if arguments.name not in entries:
            raise BadInput(f"No such skill is on offer. {suggestion(arguments.name, entries)}")
        entry = entries[arguments.name]
        self._note("Loaded", entry)
        folder = self._workplace.placement.path_of(str(entry.folder))
        return f"{entry.document.body}\n\n(The skill's files are in {folder}.)"

    async def _save(self, arguments: _Save) -> str:
        if self._turns.closed_by():
            raise BadInput("This turn is over.")
        return self._store(arguments)

    def _store(self, arguments: _Save) -> str:
        # Marked first and cleared on success, so that no crash can leave a bad lesson on offer.
        unconfirmed = self._run.kind is not RunKind.CHAT
        entry = self._skills.learn(
            self._run,
            arguments.name,
            arguments.description,
            arguments.method,
            verified=not unconfirmed,
        )
        self._unconfirmed |= {arguments.name} if unconfirmed else set()
        self._note("Saved", entry)
        if not self._run.final:
            self._record.update(skills_saved=sorted({*self._run.skills_saved, entry.skill.name}))
        return f"Saved as {entry.skill.path}."

    async def _ask_user(self, arguments: _Ask) -> str:
        fields = [FormField(name="answer", label="Answer", type="string")]
        if arguments.options:
            options = [Choice(option, option) for option in arguments.options]
            fields.insert(
                0, FormField(name="choice", label="Choice", type="string", options=options)
            )
        question = self._requests.question(arguments.question, fields)
        try:
            answer = await question.answer()
        finally:
            question.withdraw("the agent stopped waiting")
        if answer.outcome != "answered":
            return "No answer was given. Decide for yourself, and say what you assumed."
        return "\n".join(answer.value.values())

    def _note(self, verb: str, entry: Entry) -> None:
        if not self._run.final:
            text = f'{verb} the skill "{entry.skill.name}".'
            self._record.transcript.add(ItemKind.STATUS, text, files=[entry.skill.path])
