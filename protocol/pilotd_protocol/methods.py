"""The method table: the one source of dispatch, OpenRPC, the SDK and the API reference."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pilotd_protocol import (
    access,
    auth,
    backends,
    changes,
    daemon,
    deliveries,
    events,
    files,
    operations,
    permissions,
    plans,
    runs,
    schedules,
    skills,
    threads,
    tools,
    usage,
)
from pilotd_protocol.access import TokenScope
from pilotd_protocol.base import Empty, Page, PageParams, Params
from pilotd_protocol.pending import AuthMethod, InboxList, Pending
from pilotd_protocol.permissions import Permission
from pilotd_protocol.plans import Plan
from pilotd_protocol.runs import Run
from pilotd_protocol.schedules import Firing, Schedule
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
    # A token needs all of them.
    scopes: tuple[TokenScope, ...]
    # Refused while the daemon stops, or its disk is nearly full.
    starts_work: bool
    # Taken even when the disk is full, since it leads to more room.
    frees_space: bool = False

    @property
    def keyed(self) -> bool:
        return "idempotency_key" in self.params.__struct_fields__


METHODS: dict[str, Method[Any, Any]] = {}
NOTIFICATIONS: dict[str, type] = {
    "event.batch": events.EventBatch,
    "event.closed": events.EventClosed,
}
# What the daemon asks of a client: the parameters, and the result.
CALLBACKS: dict[str, tuple[type, type]] = {"tool.call": (tools.ToolCall, tools.ToolResult)}


@dataclass(frozen=True)
class _Kind:
    scopes: tuple[TokenScope, ...]
    writes: bool = True
    starts_work: bool = False
    frees_space: bool = False

    def __call__(self, name: str, params: type[P], result: type[R], summary: str) -> Method[P, R]:
        flags = self.starts_work, self.frees_space
        entry = Method(name, params, result, summary, self.writes, self.scopes, *flags)
        return METHODS.setdefault(name, entry)


_open = _Kind((), writes=False)
_read = _Kind((TokenScope.READ,), writes=False)
_mark = _Kind((TokenScope.READ,))
_run = _Kind((TokenScope.RUN,))
_start = _Kind((TokenScope.RUN,), starts_work=True)
_cancel = _Kind((TokenScope.RUN,), frees_space=True)
_discard = _Kind((TokenScope.APPROVE,), frees_space=True)
_prune = _Kind((TokenScope.ADMIN,), frees_space=True)
_approve = _Kind((TokenScope.APPROVE,))
_approve_start = _Kind((TokenScope.APPROVE,), starts_work=True)
_inspect = _Kind((TokenScope.ADMIN,), writes=False)
_admin = _Kind((TokenScope.ADMIN,))
# These can widen what runs unasked, so they are no road around approval.
_empower = _Kind((TokenScope.ADMIN, TokenScope.APPROVE))

PLAN_CREATE = _start(
    "plan.create", plans.PlanCreate, Plan, "Create a plan from a goal, or from given steps."
)
PLAN_GET = _read("plan.get", plans.PlanRef, Plan, "Read a plan.")
PLAN_LIST = _read("plan.list", plans.PlanList, Page[Plan], "List plans, newest first.")
PLAN_WAIT = _read(
    "plan.wait",
    plans.PlanWait,
    Plan,
    "Wait until a plan needs a person, or has ended and delivered.",
)
PLAN_APPROVE = _approve_start(
    "plan.approve", plans.PlanApprove, Plan, "Approve a revision, and run it."
)
PLAN_EDIT = _run(
    "plan.edit", plans.PlanEdit, Plan, "Replace the steps with a revision that needs approval."
)
PLAN_REVISE = _start("plan.revise", plans.PlanRevise, Plan, "Ask the planner for a new revision.")
PLAN_REJECT = _approve("plan.reject", plans.PlanRef, Plan, "Reject a proposed plan.")
PLAN_CANCEL = _cancel(
    "plan.cancel", plans.PlanRef, Plan, "Cancel a plan. Replies once its runs have stopped."
)
PLAN_RESOLVE = _approve_start(
    "plan.resolve", plans.PlanResolve, Plan, "Decide what follows a failure."
)
PLAN_DIFF = _read(
    "plan.diff", changes.PlanDiffRequest, changes.PlanDiff, "Read what a plan or a step changed."
)
PLAN_READ_FILE = _read(
    "plan.read_file",
    changes.PlanReadFile,
    files.FilePiece,
    "Read a file as it is before or after a plan's changes.",
)
PLAN_APPLY = _approve(
    "plan.apply",
    changes.PlanApply,
    Plan,
    "Bring an ended plan's changes to the folder or a branch.",
)
PLAN_DISCARD = _discard(
    "plan.discard", plans.PlanRef, Plan, "Delete an ended plan's changes, or its kept copy."
)
PLAN_FOLLOW_UP = _start(
    "plan.follow_up", plans.PlanFollowUp, Plan, "Create a plan that goes on from an ended one."
)
PLAN_DELIVER = _approve_start(
    "plan.deliver",
    deliveries.PlanDeliver,
    Plan,
    "Put an ended plan's changes on a branch, and pass that on. `plan.wait` waits for it.",
)
PLAN_REPORT = _read("plan.report", plans.PlanRef, plans.PlanReport, "Read a report in Markdown.")
PLAN_MARK_SEEN = _mark(
    "plan.mark_seen", plans.PlanMarkSeen, Plan, "Take a failure out of this viewer's inbox."
)

RUN_START = _start("run.start", runs.RunStart, Run, "Start a chat, or run a skill.")
RUN_GET = _read("run.get", runs.RunRef, Run, "Read a run.")
RUN_LIST = _read("run.list", runs.RunList, Page[Run], "List runs, newest first.")
RUN_TRANSCRIPT = _read(
    "run.transcript", runs.RunTranscript, Page[Item], "Read a transcript, oldest item first."
)
RUN_WAIT = _read("run.wait", runs.RunWait, Run, "Wait until a run ends or needs a person.")
RUN_CANCEL = _cancel("run.cancel", runs.RunRef, Run, "Cancel a run. Replies once it has stopped.")
RUN_REPLY = _run(
    "run.reply", runs.RunReply, Run, "Answer a question, or send a message after the current turn."
)
RUN_WITHDRAW = _run(
    "run.withdraw", runs.RunWithdraw, Run, "Take back queued messages that have not been sent."
)
RUN_CONFIGURE = _run("run.configure", runs.RunConfigure, Run, "Change the mode, model or effort.")
RUN_INTERRUPT = _run("run.interrupt", runs.RunRef, Run, "Stop the turn, and wait for a reply.")
RUN_FINISH = _run(
    "run.finish", runs.RunRef, Run, "Complete a chat: now if it waits, or else after its turns."
)
RUN_CONNECT = _start(
    "run.connect", runs.RunConnect, Run, "Continue a disconnected run, and a turn that was cut off."
)
RUN_DISCONNECT = _run(
    "run.disconnect", runs.RunDisconnect, Run, "End the agent's process, and keep the conversation."
)
RUN_DIFF = _read(
    "run.diff", changes.RunDiffRequest, changes.RunDiff, "Read what a chat changed in its copy."
)
RUN_APPLY = _approve(
    "run.apply", changes.RunApply, Run, "Bring an ended chat's changes to the folder or a branch."
)
RUN_DISCARD = _discard(
    "run.discard", runs.RunRef, Run, "Delete an ended chat's changes, or its kept copy."
)
RUN_FILES = _read(
    "run.files", files.RunFiles, Page[files.FileEntry], "List a folder of a run's workspace."
)
RUN_READ_FILE = _read(
    "run.read_file", files.RunReadFile, files.FilePiece, "Read a file of a run's workspace."
)
RUN_LOG = _read("run.log", runs.RunRef, files.RunLog, "Read an agent's own log.")
RUN_ARCHIVE = _mark("run.archive", runs.RunArchive, Run, "Hide a run from this viewer's list.")
RUN_MARK_SEEN = _mark("run.mark_seen", runs.RunMarkSeen, Run, "Clear this viewer's attention mark.")
RUN_SAVE_DRAFT = _mark("run.save_draft", runs.RunSaveDraft, Run, "Keep this viewer's unsent text.")

INBOX_LIST = _read(
    "inbox.list", InboxList, Page[Pending], "List all that waits for a person, oldest first."
)
USAGE_SUMMARY = _read(
    "usage.summary", usage.UsageRequest, usage.UsageSummary, "Total time, tokens and cost."
)

BACKEND_LIST = _read("backend.list", PageParams, Page[backends.Backend], "List backends by name.")
BACKEND_GET = _read("backend.get", backends.BackendRef, backends.Backend, "Read a backend.")
BACKEND_CONNECT = _run(
    "backend.connect",
    backends.BackendRef,
    backends.Backend,
    "Start the agent once, to learn its state, version and choices.",
)
BACKEND_DISCONNECT = _admin(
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
AUTH_START = _empower(
    "auth.start",
    auth.AuthStart,
    auth.SignIn,
    "Begin a sign-in, or rejoin it. Replies once it has ended, or needs the person.",
)
AUTH_SUBMIT = _empower(
    "auth.submit", auth.AuthSubmit, auth.SignIn, "Give a sign-in what it takes. Replies likewise."
)
AUTH_WAIT = _inspect(
    "auth.wait", auth.AuthWait, auth.SignIn, "Wait for a sign-in to change or end."
)
AUTH_CANCEL = _admin("auth.cancel", auth.SignInRef, auth.SignIn, "Give up a sign-in.")
AUTH_FORGET = _admin(
    "auth.forget",
    backends.BackendRef,
    Empty,
    "Delete a backend's stored keys.",
)

TERMINAL_READ = _inspect(
    "terminal.read", auth.TerminalRead, auth.TerminalOutput, "Wait for output, or for the exit."
)
TERMINAL_WRITE = _empower("terminal.write", auth.TerminalWrite, Empty, "Type into a terminal.")
TERMINAL_RESIZE = _empower("terminal.resize", auth.TerminalResize, Empty, "Set a terminal's size.")

PERMISSION_GET = _read(
    "permission.get", permissions.PermissionRef, Permission, "Read a permission request."
)
PERMISSION_LIST = _read(
    "permission.list",
    permissions.PermissionList,
    Page[Permission],
    "List permission requests, oldest first.",
)
PERMISSION_DECIDE = _approve(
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
GRANT_REVOKE = _approve("grant.revoke", permissions.GrantRef, permissions.Grant, "End a grant.")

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
PROFILE_SAVE = _empower(
    "profile.save",
    daemon.ProfileSave,
    daemon.Profile,
    "Create or change a profile that is not in the config.",
)
PROFILE_DELETE = _empower("profile.delete", daemon.ProfileRef, Empty, "Delete a saved profile.")

SKILL_LIST = _read(
    "skill.list", skills.SkillList, skills.SkillPage, "List skills, and their problems."
)
SKILL_GET = _read("skill.get", skills.SkillGet, skills.Skill, "Read a skill.")
SKILL_SAVE = _approve(
    "skill.save",
    skills.SkillSave,
    skills.Skill,
    "Write, correct or confirm a skill that you have seen.",
)
SKILL_RESTORE = _approve(
    "skill.restore",
    skills.SkillRef,
    skills.Skill,
    "Bring back a skill as it was before its last save, import or deletion.",
)
SKILL_DELETE = _approve("skill.delete", skills.SkillRef, Empty, "Delete a skill.")
SKILL_IMPORT = _empower(
    "skill.import", skills.SkillImport, skills.SkillPage, "Copy skills into the library."
)

SCHEDULE_CREATE = _run(
    "schedule.create",
    schedules.ScheduleCreate,
    Schedule,
    "Schedule a run or a plan. With `steps` or `autonomy` it needs the scope `approve` too.",
)
SCHEDULE_GET = _read("schedule.get", schedules.ScheduleRef, Schedule, "Read a schedule.")
SCHEDULE_LIST = _read("schedule.list", PageParams, Page[Schedule], "List schedules, oldest first.")
SCHEDULE_UPDATE = _run(
    "schedule.update",
    schedules.ScheduleUpdate,
    Schedule,
    "Change, pause or resume. With `steps`, all but pausing needs `approve` too.",
)
SCHEDULE_DELETE = _run(
    "schedule.delete", schedules.ScheduleRef, Schedule, "Delete a schedule. Its work goes on."
)
SCHEDULE_TRIGGER = _start(
    "schedule.trigger",
    schedules.ScheduleTrigger,
    Firing,
    "Fire now, even if paused. With `steps` or `autonomy` it needs `approve` too.",
)
SCHEDULE_HISTORY = _read(
    "schedule.history", schedules.ScheduleHistory, Page[Firing], "List firings, newest first."
)
SCHEDULE_PREVIEW = _read(
    "schedule.preview", schedules.SchedulePreview, schedules.Times, "See when a timing would fire."
)

THREAD_CREATE = _run("thread.create", threads.ThreadCreate, threads.Thread, "Begin a thread.")
THREAD_GET = _read("thread.get", threads.ThreadRef, threads.Thread, "Read a thread.")
THREAD_ADD = _run(
    "thread.add", threads.ThreadAdd, threads.Thread, "Put a run or a plan at the end of a thread."
)
THREAD_LIST = _read(
    "thread.list",
    threads.ThreadList,
    Page[threads.Thread],
    "List used threads, newest first.",
)

TOOL_REGISTER = _run(
    "tool.register",
    tools.ToolRegister,
    tools.LentTool,
    "Lend a tool to runs. The daemon then calls `tool.call` on this connection.",
)
TOOL_UNREGISTER = _run("tool.unregister", tools.ToolRef, Empty, "Take back a lent tool.")
TOOL_LIST = _read("tool.list", PageParams, Page[tools.LentTool], "List the tools on loan.")

TOKEN_CREATE = _admin("token.create", access.TokenCreate, access.Token, "Make a named token.")
TOKEN_LIST = _inspect("token.list", PageParams, Page[access.Token], "List tokens by name.")
TOKEN_REVOKE = _admin(
    "token.revoke",
    access.TokenRef,
    access.Token,
    "End a token and its connections, and pause its schedules.",
)

NOTIFICATION_TEST = _admin(
    "notification.test", operations.NotificationTest, operations.Notice, "Send a trial notice now."
)

CLIENT_HELLO = _open(
    "client.hello", daemon.ClientHello, daemon.Hello, "Learn what this daemon can do. Optional."
)
DAEMON_STATUS = _read(
    "daemon.status", daemon.NoParams, daemon.DaemonStatus, "See how the daemon is doing."
)
DAEMON_RELOAD = _admin(
    "daemon.reload",
    daemon.NoParams,
    operations.Reloaded,
    "Read the config again. A bad one is refused, and the old stays in force.",
)
DAEMON_DOCTOR = _inspect(
    "daemon.doctor",
    daemon.NoParams,
    operations.Diagnosis,
    "Start each backend, and check the rest.",
)
DAEMON_BACKUP = _admin(
    "daemon.backup",
    operations.DaemonBackup,
    operations.Backup,
    "Copy the state, while work goes on.",
)
DAEMON_PRUNE = _prune(
    "daemon.prune", operations.DaemonPrune, operations.Pruned, "Delete old runs and plans now."
)
RPC_DISCOVER = _read(
    "rpc.discover", daemon.NoParams, dict[str, Any], "Get this API as an OpenRPC document."
)
