"""How a permission request shows in its run."""

from pilotd.runs.record import RunRecord
from pilotd_protocol import Decider, Item, ItemKind, PendingKind, Permission, PermissionStatus


class PermissionEntry:
    """One item of the transcript and, while the request waits, one of the run's `pending`."""

    def __init__(self, record: RunRecord) -> None:
        self.item: Item | None = None
        self._record = record

    def update(self, permission: Permission, subject: str) -> None:
        record, status = self._record, permission.status
        rule = permission.rule if permission.decided_by is Decider.RULE else None
        if self.item is not None:
            self.item.status, self.item.rule = status.value, rule
            record.transcript.save(self.item)
            record.stop_waiting_for(permission.id)
            return
        self.item = record.transcript.add(
            ItemKind.PERMISSION,
            permission.title,
            status=status.value,
            permission_id=permission.id,
            rule=rule,
        )
        if status is PermissionStatus.PENDING:
            message, timeout = (
                f"Allow {permission.kind}: {subject}",
                record.limits.permission_timeout,
            )
            record.wait_for(
                record.pending(
                    PendingKind.PERMISSION, message, timeout, permission_id=permission.id
                )
            )
