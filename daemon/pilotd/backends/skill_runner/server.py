"""Skill-Runner's routes."""

import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import msgspec

from pilotd.backends.dialog import Submission
from pilotd.backends.jobs import (
    Challenge,
    JobOrder,
    JobOutcome,
    JobPrompt,
    JobStatus,
    NoAnswer,
    Refused,
    Take,
)
from pilotd.backends.skill_runner import wire
from pilotd.backends.skill_runner.http import Http
from pilotd.config import Limits, ServerConfig
from pilotd_protocol import Engine, EngineModel, Failure, Skill, __version__

_JOBS = "skillrunner.job.v1"
_PAGES_SEARCHED, _PAGE_SIZE = 10, 100


class SkillRunner:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        limits: Limits,
        contact: Callable[[Failure | None], None],
    ) -> None:
        self.config = config
        self.admin_page = f"{config.url.rstrip('/')}/ui/engines"
        # The config does not record whether a key was set or left at its default.
        default = config.engine == ServerConfig(url=config.url).engine
        self.engine_setting = (
            f"The setting backends.{name}.engine chooses the engine, and "
            f'{"defaults to" if default else "is"} "{config.engine}".'
        )
        self._http = Http(name, config, limits, contact)

    async def greet(self) -> tuple[str, str | None]:
        body = {
            "client": {"name": "pilotd", "version": __version__},
            "requested_protocols": [_JOBS],
        }
        try:
            hello = await self._http.json("POST", "/v1/system/handshake", wire.Handshake, json=body)
        except Refused:
            # An older server has no handshake.
            await self._http.json("GET", "/v1/system/ping", object)
            return "Skill-Runner", None
        if hello.protocols.get(_JOBS, {}).get("supported") is False:
            raise Refused(400, f"The server does not speak {_JOBS}.")
        return hello.backend.name[:100], hello.backend.version

    async def engines(self) -> list[Engine]:
        found = []
        for row in (await self._http.json("GET", "/v1/engines", wire.Engines)).engines:
            listed = wire.Models([])
            if row.cli_version_detected:
                path = f"/v1/engines/{quote(row.engine, safe='')}/models"
                listed = await self._http.json("GET", path, wire.Models)
            models = [
                EngineModel(id=m.id, label=m.display_name or m.id, efforts=m.supported_effort or [])
                for m in listed.models
            ]
            found.append(Engine(id=row.engine, version=row.cli_version_detected, models=models))
        return found

    async def skills(self) -> list[Skill]:
        return list(
            map(self._skill, await self._http.json("GET", "/v1/skills", list[wire.SkillRow]))
        )

    async def skill(self, name: str) -> Skill:
        if not name.strip(".") or "/" in name:
            raise Refused(404, "Skill not found")
        part = quote(name, safe="")
        skill = self._skill(await self._http.json("GET", f"/v1/skills/{part}", wire.SkillRow))
        path = f"/v1/management/skills/{part}/schemas"
        schemas = await self._http.json("GET", path, dict[str, Any])
        skill.schemas = {which: one for which, one in schemas.items() if isinstance(one, dict)}
        return skill

    async def create(self, order: JobOrder, tag: str) -> tuple[str, bool]:
        config = self.config
        options: dict[str, Any] = {
            "execution_mode": "interactive" if order.interactive else "auto",
            "no_cache": not config.cache,
            "hard_timeout_seconds": math.ceil(order.seconds),
            # Creating takes no idempotency key, but a variable's name shows in the job's manifest.
            "env": {tag: "1"},
        }
        if order.interactive and config.auto_reply_after:
            options["interactive_auto_reply"] = True
            options["interactive_reply_timeout_sec"] = config.auto_reply_after
        provider, model = config.provider, order.model
        if model and "/" in model and provider in (None, model.partition("/")[0]):
            provider, _, model = model.partition("/")
        body = {
            "skill_id": order.installed,
            "skill_source": None if order.installed else "temp_upload",
            "engine": config.engine,
            "provider_id": provider,
            "model": model,
            "effort": order.effort,
            "input": order.input,
            "parameter": order.parameters,
            "runtime_options": options,
        }
        given = {key: value for key, value in body.items() if value is not None}
        job = await self._http.json("POST", "/v1/jobs", wire.Accepted, json=given)
        return job.request_id, job.status is None

    async def find(self, skill: str, tag: str) -> str | None:
        for page in range(1, _PAGES_SEARCHED + 1):
            params = {"page": page, "page_size": _PAGE_SIZE}
            listed = await self._http.json(
                "GET", "/v1/management/runs", wire.RunRows, params=params
            )
            for row in listed.runs:
                if row.skill_id == skill and tag in await self._manifest(row):
                    return row.request_id
            if len(listed.runs) < _PAGE_SIZE:
                break
        return None

    async def upload(self, job: str, inputs: Path | None, package: Path | None) -> None:
        with ExitStack() as stack:
            files = [
                (field, (path.name, stack.enter_context(path.open("rb")), "application/zip"))
                for field, path in (("file", inputs), ("skill_package", package))
                if path
            ]
            await self._http.json("POST", f"/v1/jobs/{job}/upload", object, files=files)

    async def status(self, job: str) -> JobStatus:
        return (await self._http.json("GET", f"/v1/jobs/{job}", wire.Status)).meaning()

    async def stream(
        self, job: str, after: int, take: Take, idle: Callable[[], Awaitable[bool]]
    ) -> None:
        async def frame(name: str, data: str) -> bool:
            if name == "chat_event":
                await take(self._http.decode(data.encode(), wire.Chat).meaning())
            return name == "heartbeat" and await idle()

        await self._http.events(f"/v1/jobs/{job}/chat", frame, params={"cursor": after})

    async def history(self, job: str, after: int, take: Take) -> None:
        path, params = f"/v1/jobs/{job}/chat/history", {"from_seq": after + 1}
        for record in (await self._http.json("GET", path, wire.History, params=params)).events:
            await take(record.meaning())

    async def prompt(self, job: str) -> JobPrompt:
        path = f"/v1/jobs/{job}/interaction/pending"
        return (await self._http.json("GET", path, wire.Waiting)).meaning()

    async def reply(
        self, job: str, number: int, key: str, answer: Any, files: Sequence[tuple[str, Path]]
    ) -> None:
        named = {"interaction_id": number, "idempotency_key": key}
        if not files:
            await self._reply(job, {"mode": "interaction", **named, "response": answer})
            return
        bindings = [{"slot": slot, "file_index": n} for n, (slot, _) in enumerate(files)]
        metadata = {**named, "bindings": bindings, **({"message": answer} if answer else {})}
        with ExitStack() as stack:
            await self._http.json(
                "POST",
                f"/v1/jobs/{job}/interaction/reply/files",
                object,
                data={"metadata": msgspec.json.encode(metadata).decode()},
                files=[("files", (p.name, stack.enter_context(p.open("rb")))) for _, p in files],
            )

    async def choose(self, job: str, method_id: str) -> None:
        selection = {"kind": "auth_method", "value": method_id}
        await self._reply(job, {"mode": "auth", "selection": selection})

    async def submit(self, job: str, challenge: Challenge, submission: Submission) -> bool:
        if challenge.takes == "credentials":
            answer = await self._http.json(
                "POST",
                f"/v1/jobs/{job}/interaction/auth/import",
                wire.Accepted,
                data={"provider_id": challenge.provider} if challenge.provider else None,
                files=[("files", (n, text.encode())) for n, text in submission.credentials.items()],
            )
        else:
            given = {"kind": challenge.input_kind, "value": submission.secret}
            body = {"mode": "auth", "auth_session_id": challenge.id, "submission": given}
            answer = await self._reply(job, body)
        return answer.status != "waiting_auth"

    async def outcome(self, job: str) -> JobOutcome:
        ending = await self._http.json("GET", f"/v1/jobs/{job}/result", wire.Ending)
        logs = wire.Logs()
        if not ending.succeeded:
            # The failure stands without them.
            with suppress(NoAnswer, Refused):
                logs = await self._http.json("GET", f"/v1/jobs/{job}/logs", wire.Logs)
        return ending.meaning(logs, self.engine_setting)

    async def download(self, job: str, file: BinaryIO, limit: int) -> None:
        async with self._http.open("GET", f"/v1/jobs/{job}/bundle") as response:
            async for data in response.aiter_bytes():
                file.write(data)
                if file.tell() > limit:
                    raise Refused(413, f"The job's files are over {limit} bytes.")

    async def cancel(self, job: str) -> None:
        await self._http.json("POST", f"/v1/jobs/{job}/cancel", object)

    async def _reply(self, job: str, body: dict[str, Any]) -> wire.Accepted:
        path = f"/v1/jobs/{job}/interaction/reply"
        return await self._http.json("POST", path, wire.Accepted, json=body)

    async def _manifest(self, row: wire.RunRow) -> str:
        params = {"path": (row.manifest or "").removeprefix(f"{row.workspace}/")}
        with suppress(Refused):
            path = f"/v1/jobs/{row.request_id}/file"
            return str(await self._http.json("GET", path, object, params=params))
        return ""

    def _skill(self, row: wire.SkillRow) -> Skill:
        url = f"{self.config.url.rstrip('/')}/v1/skills/{quote(row.id, safe='')}"
        return row.skill(url, self.config.engine, self.engine_setting)
