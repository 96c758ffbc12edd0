import os
from functools import partial

import anyio.to_thread

from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd_protocol import (
    Empty,
    Skill,
    SkillGet,
    SkillImport,
    SkillList,
    SkillPage,
    SkillRef,
    SkillSave,
    methods,
)


@method(methods.SKILL_LIST)
async def list_skills(call: Call, params: SkillList) -> SkillPage:
    if params.scope == "server":
        backend = call.services.catalog.profile(params.profile).backend
        listed = SkillPage(items=await backend.ask(lambda server: server.skills()), problems=[])
    else:
        listed = await anyio.to_thread.run_sync(
            call.services.skills.listed, _project(call, params), params.scope
        )
    page = page_of(
        listed.items, lambda s: f"{s.scope}/{s.name}", params, call.services.store.log.head
    )
    listed.items, listed.next_cursor, listed.seq = page.items, page.next_cursor, page.seq
    return listed


@method(methods.SKILL_GET)
async def get(call: Call, params: SkillGet) -> Skill:
    catalog = call.services.catalog
    elsewhere = params.scope is None and not call.services.skills.has(
        params.name, _project(call, params)
    )
    if params.scope == "server" or (elsewhere and (params.profile or catalog.default())):
        backend = catalog.profile(params.profile).backend
        if backend.has_skills or params.scope == "server":
            return await backend.ask(lambda server: server.skill(params.name))
    return await _whole(call, params, params.scope)


@method(methods.SKILL_SAVE)
async def save(call: Call, params: SkillSave) -> Skill:
    folder = await call.services.skills.save(params, _project(call, params))
    return await _whole(call, params, folder.scope)


@method(methods.SKILL_RESTORE)
async def restore(call: Call, params: SkillRef) -> Skill:
    folder = await call.services.skills.restore(params.name, _project(call, params), params.scope)
    return await _whole(call, params, folder.scope)


@method(methods.SKILL_DELETE)
async def delete(call: Call, params: SkillRef) -> Empty:
    await call.services.skills.delete(params.name, _project(call, params), params.scope)
    return Empty()


@method(methods.SKILL_IMPORT)
async def import_skills(call: Call, params: SkillImport) -> SkillPage:
    if os.path.isabs(params.path) and os.path.exists(params.path):
        call.services.catalog.path_policy.check("path", params.path)
    return await call.services.skills.import_from(params.path, replace=params.replace)


def _project(call: Call, params: SkillList | SkillRef | SkillGet) -> str | None:
    return call.optional_workspace(params.workspace)


async def _whole(call: Call, params: SkillRef | SkillGet, scope: str | None) -> Skill:
    read = partial(call.services.skills.whole, params.name, _project(call, params), scope)
    return await anyio.to_thread.run_sync(read)
