"""The wire contract of pilotd: objects, parameters, events, errors and the method table."""

from pilotd_protocol.base import Empty, Page, PageParams, Params
from pilotd_protocol.daemon import NoParams, ClientHello, Hello, DaemonStatus, Profile
from pilotd_protocol.errors import ErrorKind, RpcError, FailureKind, Failure
from pilotd_protocol.events import EventType, EventData, Event, EventSubscribe, Subscribed, EventUnsubscribe, EventList, EventBatch, EventClosed
from pilotd_protocol.methods import METHODS, NOTIFICATIONS, Method
from pilotd_protocol.openrpc import openrpc_document
from pilotd_protocol.pending import PendingKind, Pending
from pilotd_protocol.permissions import PermissionStatus, Decider, PermissionOption, PermissionDetail, Permission, PermissionRef, PermissionList, PermissionDecide
from pilotd_protocol.plans import PlanStatus, StepStatus, StepSpec, Step, StepInput, Approval, Plan, PlanDefinition, PlanCreate, PlanRef, PlanList, PlanWait, PlanApprove, PlanEdit, PlanRevise, PlanResolve
from pilotd_protocol.runs import RunKind, RunStatus, Run, RunStart, RunRef, RunList, RunTranscript, RunWait
from pilotd_protocol.transcript import ItemKind, Role, ToolKind, Diff, Item
from pilotd_protocol.version import API_VERSION, __version__

__all__ = ['API_VERSION', 'Approval', 'ClientHello', 'DaemonStatus', 'Decider', 'Diff', 'Empty', 'ErrorKind', 'Event', 'EventBatch', 'EventClosed', 'EventData', 'EventList', 'EventSubscribe', 'EventType', 'EventUnsubscribe', 'Failure', 'FailureKind', 'Hello', 'Item', 'ItemKind', 'METHODS', 'Method', 'NOTIFICATIONS', 'NoParams', 'Page', 'PageParams', 'Params', 'Pending', 'PendingKind', 'Permission', 'PermissionDecide', 'PermissionDetail', 'PermissionList', 'PermissionOption', 'PermissionRef', 'PermissionStatus', 'Plan', 'PlanApprove', 'PlanCreate', 'PlanDefinition', 'PlanEdit', 'PlanList', 'PlanRef', 'PlanResolve', 'PlanRevise', 'PlanStatus', 'PlanWait', 'Profile', 'Role', 'RpcError', 'Run', 'RunKind', 'RunList', 'RunRef', 'RunStart', 'RunStatus', 'RunTranscript', 'RunWait', 'Step', 'StepInput', 'StepSpec', 'StepStatus', 'Subscribed', 'ToolKind', '__version__', 'openrpc_document']
