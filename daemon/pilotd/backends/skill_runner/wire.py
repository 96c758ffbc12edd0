"""The parts of Skill-Runner's answers that we read, and what they mean to a run. Pure."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from pilotd.backends.dialog import Takes
from pilotd.backends.interface import ToolUpdate, shallow
from pilotd.backends.jobs import (
    Challenge,
    JobOutcome,
    JobPrompt,
    JobQuestion,
    JobRecord,
    JobStatus,
)
from pilotd.backends.skill_runner import engine_output
from pilotd_protocol import (
    AuthKind,
    AuthMethod,
    Choice,
    Failure,
    FailureKind,
    FileSlot,
    Question,
    Skill,
    Todo,
    ToolKind,
)

RequestId = Annotated[str, Meta(pattern=r"^[\w-]{1,100}$")]

_METHODS = {
    method.id: method
    for method in (
        AuthMethod("callback", AuthKind.BROWSER, "Browser", "Paste the URL that it leads to."),
        AuthMethod("device_auth", AuthKind.BROWSER, "Device code", "Enter a code in a browser."),
        AuthMethod("auth_code_or_url", AuthKind.SECRET, "Code", "Paste a code from a browser."),
        AuthMethod("api_key", AuthKind.SECRET, "API key"),
        AuthMethod("import", AuthKind.FILE, "Credentials file"),
        AuthMethod("custom_provider", AuthKind.SECRET, "Custom provider", "Paste it as JSON."),
    )
}
_TOOL_KINDS = {
    **dict.fromkeys(("edit", "write", "patch"), ToolKind.EDIT),
    **dict.fromkeys(("glob", "grep", "list"), ToolKind.SEARCH),
    "read": ToolKind.READ,
    "webfetch": ToolKind.FETCH,
}
_RESTARTED = "ORCHESTRATOR_RESTART_INTERRUPTED"
# By an error's code, or the start of its message.
_FAILURES = {
    "CANCELED_BY_USER": (FailureKind.CANCELLED, "It was cancelled on the server."),
    "TIMEOUT": (FailureKind.TIME_LIMIT, "Raise run_timeout in the config."),
    "AUTH_REQUIRED": (FailureKind.AUTH_REQUIRED, "Sign in to the engine with `pilotctl auth`."),
    "SESSION_RESUME_FAILED": (FailureKind.RESUME_FAILED, "Run it again."),
    _RESTARTED: (FailureKind.INTERRUPTED, "Part of the work may have been done. Run it again."),
    "Input validation failed": (FailureKind.INVALID_INPUT, "Change the input or the parameters."),
    "Output validation error": (FailureKind.INVALID_OUTPUT, "A more capable model may be needed."),
    "Missing required artifacts": (FailureKind.INVALID_OUTPUT, "See the transcript."),
}


class Named(Struct):
    name: str = ""
    version: str | None = None


class Handshake(Struct):
    backend: Named
    protocols: dict[str, dict[str, Any]] = {}


class EngineRow(Struct):
    engine: str
    cli_version_detected: str | None = None


class Engines(Struct):
    engines: list[EngineRow]


class Model(Struct):
    id: str
    display_name: str | None = None
    supported_effort: list[str] | None = None


class Models(Struct):
    models: list[Model]


class SkillRow(Struct):
    id: str
    description: str | None = None
    version: str | None = None
    execution_modes: list[str] | None = None
    effective_engines: list[str] | None = None

    def skill(self, url: str, engine: str, engine_setting: str) -> Skill:
        fits = self.effective_engines is None or engine in self.effective_engines
        return Skill(
            id=self.id,
            name=self.id,
            description=self.description or "",
            scope="server",
            path=url,
            warnings=[]
            if fits
            else [f'It does not run on the engine "{engine}". {engine_setting}'],
            verified=True,
            run_id=None,
            version=self.version or "",
            digest=self.version,
            modified_at=None,
            modes=self.execution_modes or ["auto"],
        )


class Accepted(Struct):
    request_id: RequestId
    status: str | None = None


class RunRow(Struct):
    request_id: RequestId
    skill_id: str | None = None
    workspace: str | None = field(default=None, name="workspaceDir")
    manifest: str | None = field(default=None, name="inputManifestPath")


class RunRows(Struct):
    runs: list[RunRow]


class Error(Struct):
    code: str | None = None
    message: str | None = None
    stderr: str | None = None


class Status(Struct):
    status: str
    updated_at: str | None = None
    current_attempt: int | None = None
    dispatch_phase: str | None = None
    observability_ready: bool | None = None
    error: Error | None = None

    def meaning(self) -> JobStatus:
        error = self.error or Error()
        states: dict[str, Any] = {s: s for s in ("queued", "waiting_user", "waiting_auth")}
        states |= dict.fromkeys(("succeeded", "failed", "canceled"), "ended")
        held = self.observability_ready is False or self.dispatch_phase == "created"
        unstarted = error.code == _RESTARTED and "queued run" in (error.message or "")
        return JobStatus(
            state=states.get(self.status, "running"),
            admitted=self.status != "queued" or not held,
            mark=(self.status, self.current_attempt, self.updated_at),
            dropped=unstarted or "pending auth session" in (error.message or ""),
        )


class Result(Struct):
    status: str
    data: Any = None
    artifacts: list[str] | None = None
    error: Error | None = None


class Logs(Struct):
    stdout: str | None = None
    stderr: str | None = None


class Ending(Struct):
    result: Result

    @property
    def succeeded(self) -> bool:
        return self.result.status in ("success", "succeeded")

    def meaning(self, logs: Logs, engine_setting: str) -> JobOutcome:
        result = self.result
        error = result.error or Error()
        stdout, stderr = logs.stdout or "", error.stderr or logs.stderr or ""
        return JobOutcome(
            failure=None if self.succeeded else self._failure(stdout, stderr, engine_setting),
            result=result.data,
            artifacts=result.artifacts or [],
            details="\n".join(text.rstrip("\n") for text in (stdout, stderr) if text),
        )

    def _failure(self, stdout: str, stderr: str, engine_setting: str) -> Failure:
        error = self.result.error or Error()
        message = (error.message or self.result.status)[:2000]
        code = "CANCELED_BY_USER" if self.result.status == "canceled" else error.code
        kind, hint = _FAILURES.get(code or message.partition(":")[0]) or (
            FailureKind.AGENT_ERROR,
            f"Check the engine, its model and its sign-in on the server. {engine_setting}",
        )
        # An engine can also report an error and exit with 0, which passes for a bad answer.
        exited = message.startswith("Exit code")
        cause = (
            engine_output.cause_of_exit(stdout, stderr)
            if exited
            else engine_output.final_error(stdout)
        )
        if cause and cause not in message:
            message = f"{message.rstrip('.')}. The engine said: {cause}"
        elif "CLI not found" in message:
            message = f"{message.rstrip('.')}. {engine_setting}"
            hint = "Install it on the server, or set one that `pilotctl backends engines` lists."
        return Failure(kind, f"The job did not succeed: {message}", hint)


class Correlation(Struct):
    message_id: str | None = None
    replaces_message_id: str | None = None
    process_type: str | None = None
    status: str | None = None
    details: Any = None


class Chat(Struct):
    seq: int
    kind: str = ""
    text: str | None = None
    correlation: Correlation | None = None

    def meaning(self) -> JobRecord:
        about, text = self.correlation or Correlation(), self.text or ""
        if self.kind == "assistant_process" and about.process_type != "reasoning":
            return _tool_call(self.seq, text, about)
        kinds: dict[str, Any] = {
            "assistant_process": "thought",
            "assistant_message": "message",
            "assistant_final": "shown",
            "assistant_revision": "rejected",
            "interaction_reply": "reply",
            "auth_submission": "notice",
            # Those with a status announce the ending, which the run does in its own words.
            "orchestration_notice": "other" if about.status else "notice",
        }
        message_id = about.replaces_message_id or about.message_id or ""
        kind = kinds.get(self.kind, "other")
        return JobRecord(seq=self.seq, kind=kind, text=text, message_id=message_id[:200])


class History(Struct):
    events: list[Chat] = []


class Option(Struct):
    label: str = ""
    value: Any = None


class Slot(Struct):
    name: str
    required: bool | None = True
    hint: str | None = None
    accept: str | None = None


class Hints(Struct):
    hint: str | None = None
    files: list[Slot] | None = None

    def slots(self) -> list[FileSlot]:
        return [
            FileSlot(
                name=slot.name, required=bool(slot.required), hint=slot.hint, accept=slot.accept
            )
            for slot in (self.files or ())
        ][:50]


class Asked(Struct):
    interaction_id: int
    kind: str = "open_text"
    prompt: str = ""
    options: list[Option] | None = None
    ui_hints: Hints | None = None

    def meaning(self) -> JobQuestion:
        hints, options = self.ui_hints or Hints(), (self.options or [])[:50]
        if self.kind == "confirm" and not options:
            options = [Option("Yes", "yes"), Option("No", "no")]
        values = [o.label if o.value is None else shallow(o.value) for o in options]
        choices = [Choice(_text(value), o.label) for value, o in zip(values, options, strict=True)]
        message = "\n".join(dict.fromkeys(filter(None, (self.prompt, hints.hint))))
        question = Question(
            message=message[:20_000], kind=self.kind[:50], options=choices, files=hints.slots()
        )
        return JobQuestion(self.interaction_id, question, {_text(v): v for v in values})


class Selection(Struct):
    available_methods: list[str] = []


class Auth(Struct):
    auth_session_id: str
    auth_method: str
    prompt: str | None = None
    auth_url: str | None = None
    user_code: str | None = None
    input_kind: str | None = None
    provider_id: str | None = None
    last_error: str | None = None
    expires_at: datetime | None = None
    ask_user: Hints | None = None

    def meaning(self) -> Challenge:
        files, expires = (self.ask_user or Hints()).slots(), self.expires_at
        takes: Takes | None = "credentials" if files else "secret" if self.input_kind else None
        return Challenge(
            id=self.auth_session_id,
            method=_method(self.auth_method),
            message=self.prompt or "",
            takes=takes,
            url=self.auth_url,
            user_code=self.user_code,
            files=files,
            error=self.last_error,
            expires_at=expires and expires.replace(tzinfo=expires.tzinfo or UTC),
            input_kind=self.input_kind,
            provider=self.provider_id,
        )


class Waiting(Struct):
    pending: Asked | None = None
    pending_auth_method_selection: Selection | None = None
    pending_auth: Auth | None = None

    def meaning(self) -> JobPrompt:
        offered = (self.pending_auth_method_selection or Selection()).available_methods
        return JobPrompt(
            question=self.pending.meaning() if self.pending else None,
            methods=[_method(name) for name in offered[:20]],
            challenge=self.pending_auth.meaning() if self.pending_auth else None,
        )


def _method(name: str) -> AuthMethod:
    return _METHODS.get(name) or AuthMethod(name[:100], AuthKind.SECRET, name[:100])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _tool_call(seq: int, text: str, about: Correlation) -> JobRecord:
    """Each engine words the details in its own way, so nothing in them is relied on."""
    details = shallow(about.details) if isinstance(about.details, dict) else {}
    name = _text(details.get("tool") or text)[:100]
    given, more = details.get("input"), details.get("metadata")
    is_command = about.process_type == "command_execution"
    printed = more.get("output") if isinstance(more, dict) else None
    result = printed or details.get("output") or details.get("error")
    tool = ToolUpdate(
        id=str(seq),
        name=name,
        title=text,
        kind=ToolKind.EXECUTE if is_command else _TOOL_KINDS.get(name.lower(), ToolKind.OTHER),
        status="failed" if details.get("status") in ("error", "failed") else "completed",
        input=given or ({"command": text} if is_command else None),
        result=_text(result) if result else None,
    )
    listed = given.get("todos") if isinstance(given, dict) and name.lower() == "todowrite" else None
    todos = [
        Todo(_text(entry.get("content"))[:1000], _text(entry.get("status"))[:20])
        for entry in (listed[:200] if isinstance(listed, list) else ())
        if isinstance(entry, dict)
    ]
    return JobRecord(seq=seq, kind="tool", tool=tool, todos=None if listed is None else todos)
