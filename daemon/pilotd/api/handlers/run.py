import os
from typing import Literal

from pilotd.api.call import Call, method
from pilotd.api.waiting import wait_for
from pilotd.processes.view import View
from pilotd.runs.images import ImageFolder
from pilotd.runs.spec import Owner
from pilotd_protocol import (
    FileEntry,
    FilePiece,
    Item,
    Page,
    Run,
    RunApply,
    RunArchive,
    RunConfigure,
    RunConnect,
    RunDiff,
    RunDiffRequest,
    RunDisconnect,
    RunFiles,
    RunList,
    RunLog,
    RunMarkSeen,
    RunReadFile,
    RunRef,
    RunReply,
    RunSaveDraft,
    RunStart,
    RunTranscript,
    RunWait,
    RunWithdraw,
    TokenScope,
    methods,
)


@method(methods.RUN_START)
async def start(call: Call, params: RunStart) -> Run:
    if params.autonomy is not None:
        call.caller.require([TokenScope.APPROVE], "A chat with an autonomy")
    return await call.services.standalone.start(params, Owner())


@method(methods.RUN_GET)
async def get(call: Call, params: RunRef) -> Run:
    return await call.services.store.queries.run(params.run_id)


@method(methods.RUN_LIST)
async def list_runs(call: Call, params: RunList) -> Page[Run]:
    store = call.services.store
    await store.queries.require(plan_id=params.plan_id)
    page = await store.queries.runs(
        params,
        status=params.status,
        plan_id=params.plan_id,
        backend=params.backend,
        final=params.final,
        viewer=call.viewer.key,
        archived=params.archived,
        standalone=params.standalone,
    )
    await store.views.overlay(call.viewer.key, page.items)
    return page


@method(methods.RUN_TRANSCRIPT)
async def transcript(call: Call, params: RunTranscript) -> Page[Item]:
    queries = call.services.store.queries
    await queries.require(run_id=params.run_id)
    return await queries.transcript(params, run_id=params.run_id)


@method(methods.RUN_WAIT)
async def wait(call: Call, params: RunWait) -> Run:
    store = call.services.store
    return await wait_for(store.log, store.queries.run, params.run_id, params)


@method(methods.RUN_CANCEL)
async def cancel(call: Call, params: RunRef) -> Run:
    return await call.services.controls.cancel(params.run_id, call.principal)


@method(methods.RUN_REPLY)
async def reply(call: Call, params: RunReply) -> Run:
    return await call.services.controls.reply(params)


@method(methods.RUN_WITHDRAW)
async def withdraw(call: Call, params: RunWithdraw) -> Run:
    return await call.services.controls.withdraw(params)


@method(methods.RUN_CONFIGURE)
async def configure(call: Call, params: RunConfigure) -> Run:
    return await call.services.controls.configure(params)


@method(methods.RUN_INTERRUPT)
async def interrupt(call: Call, params: RunRef) -> Run:
    return await call.services.controls.interrupt(params.run_id)


@method(methods.RUN_FINISH)
async def finish(call: Call, params: RunRef) -> Run:
    return await call.services.controls.finish(params.run_id)


@method(methods.RUN_CONNECT)
async def connect(call: Call, params: RunConnect) -> Run:
    return await call.services.controls.connect(params.run_id)


@method(methods.RUN_DISCONNECT)
async def disconnect(call: Call, params: RunDisconnect) -> Run:
    controls = call.services.controls
    return await controls.disconnect(params.run_id, call.principal, withdraw=params.withdraw)


@method(methods.RUN_DIFF)
async def diff(call: Call, params: RunDiffRequest) -> RunDiff:
    return await call.services.standalone.copies.diff(params)


@method(methods.RUN_APPLY)
async def apply(call: Call, params: RunApply) -> Run:
    return await call.services.standalone.copies.apply(params)


@method(methods.RUN_DISCARD)
async def discard(call: Call, params: RunRef) -> Run:
    return await call.services.standalone.copies.discard(params.run_id)


@method(methods.RUN_FILES)
async def files(call: Call, params: RunFiles) -> Page[FileEntry]:
    workspace = await _workspace_of(call, params.run_id, params.path)
    limit, after = min(params.limit, 1000), params.cursor or ""
    found = await call.services.placement.list_folder(workspace, params.path, after, limit + 1)
    more = found[limit - 1].name if len(found) > limit else None
    return Page(items=found[:limit], next_cursor=more, seq=call.services.store.log.head)


@method(methods.RUN_READ_FILE)
async def read_file(call: Call, params: RunReadFile) -> FilePiece:
    workspace = await _workspace_of(call, params.run_id, params.path)
    return await call.services.placement.read_file(
        workspace, params.path, params.offset, params.length
    )


@method(methods.RUN_LOG)
async def agent_log(call: Call, params: RunRef) -> RunLog:
    await call.services.store.queries.require(run_id=params.run_id)
    return RunLog(text=call.services.runs.log_of(params.run_id).read())


@method(methods.RUN_ARCHIVE)
async def archive(call: Call, params: RunArchive) -> Run:
    return await _mark(call, params.run_id, "archived", params.archived)


@method(methods.RUN_MARK_SEEN)
async def mark_seen(call: Call, params: RunMarkSeen) -> Run:
    seen = call.services.store.log.head if params.seq is None else params.seq
    return await _mark(call, params.run_id, "seen", seen)


@method(methods.RUN_SAVE_DRAFT)
async def save_draft(call: Call, params: RunSaveDraft) -> Run:
    return await _mark(call, params.run_id, "draft", params.text)


async def _workspace_of(call: Call, run_id: str, path: str) -> View:
    run = await call.services.store.queries.run(run_id)
    if live := call.services.runs.live.get(run_id):
        await live.refresh_files()
    images = ImageFolder(call.services.folder, run.id).path
    if path == run.result_path or os.path.dirname(path) == str(images):
        return View(disk=os.path.dirname(path))
    return View(run.seen_at, run.workspace)


async def _mark(
    call: Call, run_id: str, column: Literal["archived", "seen", "draft"], value: object
) -> Run:
    store = call.services.store
    run = await store.queries.run(run_id)
    store.views.set(call.viewer.marking(), run_id, column, value)
    return run
