"""Answers that a person asked the daemon to remember."""

from pilotd.store.journal import Journal, new_id
from pilotd.store.queries import Queries, every
from pilotd_protocol import ErrorKind, Grant, GrantSubject, Permission, RpcError, Run
from pilotd_protocol.base import now


class Grants:
    def __init__(self, journal: Journal, queries: Queries) -> None:
        self._journal = journal
        self._queries = queries
        self._active: dict[str, Grant] = {}

    async def load(self) -> None:
        self._active = {grant.id: grant for grant in await every(self._queries.grants)}

    def matching(self, profile: str | None, workspace: str, *ids: str | None) -> list[Grant]:
        """`ids` are those of the run and the plan that ask."""
        return [
            grant
            for grant in self._active.values()
            if (grant.profile, grant.workspace) == (profile, workspace)
            and (grant.scope == "workspace" or (grant.run_id or grant.plan_id) in ids)
        ]

    def add(self, run: Run, permission: Permission, subject: GrantSubject, scope: str) -> Grant:
        assert permission.principal is not None
        grant = Grant(
            id=new_id("grant"),
            decision="allow" if permission.status == "allowed" else "deny",
            subject=subject,
            scope=scope,
            profile=run.profile,
            workspace=run.origin,
            run_id=run.id if scope == "run" else None,
            plan_id=run.plan_id if scope == "plan" else None,
            permission_id=permission.id,
            principal=permission.principal,
            created_at=now(),
        )
        self._active[grant.id] = grant
        self._journal.grant(grant)
        return grant

    def revoke(self, grant_id: str) -> Grant:
        if grant_id not in self._active:
            raise RpcError(ErrorKind.NOT_FOUND, f'No grant in force has the id "{grant_id[:100]}".')
        grant = self._active.pop(grant_id)
        grant.ended_at = now()
        self._journal.grant(grant)
        return grant

    def end_with(self, owner_id: str) -> None:
        """A run or a plan has ended."""
        for grant in list(self._active.values()):
            if owner_id in (grant.run_id, grant.plan_id):
                self.revoke(grant.id)
