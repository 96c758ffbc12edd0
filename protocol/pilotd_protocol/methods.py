"""The method table: the one source of dispatch, OpenRPC, the SDK and the API reference."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pilotd_protocol import (
    auth,
    backends,
    changes,
    daemon,
    events,
    files,
    permissions,
    plans,
    runs,
    skills,
)
from pilotd_protocol.base import Empty, Page, PageParams, Params
from pilotd_protocol.pending import AuthMethod, Pending
from pilotd_protocol.permissions import Permission
from pilotd_protocol.plans import Plan
from pilotd_protocol.runs import Run
from pilotd_protocol.transcript import Item

P = TypeVar("P", bound=Params)
R = TypeVar("R")


@dataclass(frozen=True)
class Method(Generic[P, R]):
    name: str
    params: type[P]
    result: type[R]
    summary: str
    writes: bool

    @property
    def keyed(self) -> bool:
        return "idempotency_key" in self.params.__struct_fields__


METHODS: dict[str, Method[Any, Any]] = {}
NOTIFICATIONS: dict[str, type] = {
    "event.batch": events.EventBatch,
    "event.closed": events.EventClosed,
}


def _read(name: str, params: type[P], result: type[R], summary: str) -> Method[P, R]:
    return METHODS.setdefault(name, Method(name, params, result, summary, writes=False))


def _write(name: str, params: type[P], result: type[R], summary: str) -> Method[P, R]:
    return METHODS.setdefault(name, Method(name, params, result, summary, writes=True))


PLAN_CREATE = _write(
    "plan.create", plans.PlanCreate, Plan, "Create a plan from a goal, or from given steps."
)
PLAN_GET = _read("plan.get", plans.PlanRef, Plan, "Read a plan.")
PLAN_LIST = _read("plan.list", plans.PlanList, Page[Plan], "List plans, newest first.")
PLAN_WAIT = _read("plan.wait", plans.PlanWait, Plan, "Wait until a plan ends or needs a person.")
PLAN_APPROVE = _write("plan.approve", plans.PlanApprove, Plan, "Approve a revision, and run it.")
PLAN_EDIT = _write(
    "plan.edit", plans.PlanEdit, Plan, "Replace the steps with a revision that needs approval."
)
PLAN_REVISE = _write("plan.revise", plans.PlanRevise, Plan, "Ask the planner for a new revision.")
PLAN_REJECT = _write("plan.reject", plans.PlanRef, Plan, "Reject a proposed plan.")
PLAN_CANCEL = _write(
    "plan.cancel", plans.PlanRef, Plan, "Cancel a plan. Replies once its runs have stopped."
)
PLAN_RESOLVE = _write("plan.resolve", plans.PlanResolve, Plan, "Decide what follows a failure.")
PLAN_DIFF = _read(
    "plan.diff", changes.PlanDiffRequest, changes.PlanDiff, "Read what a plan or a step changed."
)
PLAN_APPLY = _write(
    "plan.apply",
    changes.PlanApply,
    Plan,
    "Bring an ended plan's changes to the folder or a branch.",
)
PLAN_DISCARD = _write("plan.discard", plans.PlanRef, Plan, "Delete an ended plan's changes.")

RUN_START = _write("run.start", runs.RunStart, Run, "Start a chat, or run a skill.")
RUN_GET = _read("run.get", runs.RunRef, Run, "Read a run.")
RUN_LIST = _read("run.list", runs.RunList, Page[Run], "List runs, newest first.")
RUN_TRANSCRIPT = _read(
    "run.transcript", runs.RunTranscript, Page[Item], "Read a transcript, oldest item first."
)
RUN_WAIT = _read("run.wait", runs.RunWait, Run, "Wait until a run ends or needs a person.")
RUN_CANCEL = _write("run.cancel", runs.RunRef, Run, "Cancel a run. Replies once it has stopped.")
RUN_REPLY = _write(
    "run.reply", runs.RunReply, Run, "Answer a question, or send a message after the current turn."
)
RUN_CONFIGURE = _write("run.configure", runs.RunConfigure, Run, "Change the mode, model or effort.")
RUN_INTERRUPT = _write("run.interrupt", runs.RunRef, Run, "Stop the turn, and wait for a reply.")
RUN_FINISH = _write(
    "run.finish", runs.RunRef, Run, "Complete a chat: now if it waits, or else after its turns."
)
RUN_CONNECT = _write(
    "run.connect", runs.RunConnect, Run, "Continue a disconnected run, and a turn that was cut off."
)
RUN_DISCONNECT = _write(
    "run.disconnect", runs.RunRef, Run, "End the agent's process, and keep the conversation."
)
RUN_FILES = _read(
    "run.files", files.RunFiles, Page[files.FileEntry], "List a folder of a run's workspace."
)
RUN_READ_FILE = _read(
    "run.read_file", files.RunReadFile, files.FilePiece, "Read a file of a run's workspace."
)
RUN_LOG = _read("run.log", runs.RunRef, files.RunLog, "Read an agent's own log.")
RUN_ARCHIVE = _write("run.archive", runs.RunArchive, Run, "Hide a run from this viewer's list.")
RUN_MARK_SEEN = _write(
    "run.mark_seen", runs.RunMarkSeen, Run, "Clear this viewer's attention mark."
)
RUN_SAVE_DRAFT = _write("run.save_draft", runs.RunSaveDraft, Run, "Keep this viewer's unsent text.")

INBOX_LIST = _read(
    "inbox.list", PageParams, Page[Pending], "List all that waits for a person, oldest first."
)

BACKEND_LIST = _read("backend.list", PageParams, Page[backends.Backend], "List backends by name.")
BACKEND_GET = _read("backend.get", backends.BackendRef, backends.Backend, "Read a backend.")
BACKEND_CONNECT = _write(
    "backend.connect",
    backends.BackendRef,
    backends.Backend,
    "Start the agent once, to learn its state, version and choices.",
)
BACKEND_DISCONNECT = _write(
    "backend.disconnect",
    backends.BackendRef,
    backends.Backend,
    "Disconnect the backend's chats. Steps go on, and a new run connects it again.",
)

BACKEND_ENGINES = _read(
    "backend.engines",
    backends.BackendEngines,
    Page[backends.Engine],
    "List a Skill-Runner's engines and their models.",
)

AUTH_METHODS = _read("auth.methods", auth.AuthMethods, Page[AuthMethod], "List ways to sign in.")
AUTH_START = _write(
    "auth.start",
    auth.AuthStart,
    auth.SignIn,
    "Begin a sign-in, or rejoin it. Replies once it has ended, or needs the person.",
)
AUTH_SUBMIT = _write(
    "auth.submit", auth.AuthSubmit, auth.SignIn, "Give a sign-in what it takes. Replies likewise."
)
AUTH_WAIT = _read("auth.wait", auth.AuthWait, auth.SignIn, "Wait for a sign-in to change or end.")
AUTH_CANCEL = _write("auth.cancel", auth.SignInRef, auth.SignIn, "Give up a sign-in.")
AUTH_FORGET = _write(
    "auth.forget",
    backends.BackendRef,
    Empty,
    "Delete a backend's stored keys.",
)

TERMINAL_READ = _read(
    "terminal.read", auth.TerminalRead, auth.TerminalOutput, "Wait for output, or for the exit."
)
TERMINAL_WRITE = _write("terminal.write", auth.TerminalWrite, Empty, "Type into a terminal.")
TERMINAL_RESIZE = _write("terminal.resize", auth.TerminalResize, Empty, "Set a terminal's size.")

PERMISSION_GET = _read(
    "permission.get", permissions.PermissionRef, Permission, "Read a permission request."
)
PERMISSION_LIST = _read(
    "permission.list",
    permissions.PermissionList,
    Page[Permission],
    "List permission requests, oldest first.",
)
PERMISSION_DECIDE = _write(
    "permission.decide",
    permissions.PermissionDecide,
    Permission,
    "Allow or deny a request. The first answer wins.",
)
PERMISSION_EXPLAIN = _read(
    "permission.explain",
    permissions.PermissionExplain,
    permissions.Explanation,
    "See what would happen to a request, and by which rule.",
)
GRANT_LIST = _read(
    "grant.list", permissions.GrantList, Page[permissions.Grant], "List the grants in force."
)
GRANT_REVOKE = _write("grant.revoke", permissions.GrantRef, permissions.Grant, "End a grant.")

EVENT_SUBSCRIBE = _read(
    "event.subscribe",
    events.EventSubscribe,
    events.Subscribed,
    "Receive events as `event.batch` notifications on this connection.",
)
EVENT_UNSUBSCRIBE = _read(
    "event.unsubscribe", events.EventUnsubscribe, Empty, "End a subscription."
)
EVENT_LIST = _read("event.list", events.EventList, Page[events.Event], "Read the log in pages.")

PROFILE_LIST = _read("profile.list", PageParams, Page[daemon.Profile], "List profiles by name.")
PROFILE_GET = _read("profile.get", daemon.ProfileRef, daemon.Profile, "Read a profile.")
PROFILE_SAVE = _write(
    "profile.save",
    daemon.ProfileSave,
    daemon.Profile,
    "Create or change a profile that is not in the config.",
)
PROFILE_DELETE = _write("profile.delete", daemon.ProfileRef, Empty, "Delete a saved profile.")

SKILL_LIST = _read(
    "skill.list", skills.SkillList, skills.SkillPage, "List skills, and their problems."
)
SKILL_GET = _read("skill.get", skills.SkillGet, skills.Skill, "Read a skill.")
SKILL_SAVE = _write(
    "skill.save",
    skills.SkillSave,
    skills.Skill,
    "Write, correct or confirm a skill that you have seen.",
)
SKILL_RESTORE = _write(
    "skill.restore",
    skills.SkillRef,
    skills.Skill,
    "Bring back the SKILL.md that was last replaced.",
)
SKILL_DELETE = _write("skill.delete", skills.SkillRef, Empty, "Delete a skill.")
SKILL_IMPORT = _write(
    "skill.import", skills.SkillImport, skills.SkillPage, "Copy skills into the library."
)

CLIENT_HELLO = _read(
    "client.hello", daemon.ClientHello, daemon.Hello, "Learn what this daemon can do. Optional."
)
DAEMON_STATUS = _read(
    "daemon.status", daemon.NoParams, daemon.DaemonStatus, "See how the daemon is doing."
)
RPC_DISCOVER = _read(
    "rpc.discover", daemon.NoParams, dict[str, Any], "Get this API as an OpenRPC document."
)
