"""A backend that is a Skill-Runner server, which runs skills as jobs."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from pilotd.backends.dialog import Dialog
from pilotd.backends.entry import BackendEntry, T
from pilotd.backends.interface import Driver, Settings
from pilotd.backends.jobs import ADMIN_TERMINAL, JobServer, NoAnswer, Refused
from pilotd.config import BackendConfig, Limits, ProfileConfig, ServerConfig
from pilotd.logs import log
from pilotd_protocol import AuthMethod, BackendState, ErrorKind, Failure, FailureKind, RpcError


class ServerBackend(BackendEntry):
    has_skills = True

    runs_in_sandbox = False

    def configure(self, config: BackendConfig, limits: Limits) -> None:
        # Its HTTP client is slow to import, and most daemons need none.
        from pilotd.backends.skill_runner.server import SkillRunner

        assert isinstance(config, ServerConfig)
        super().configure(config, limits)
        self._server: JobServer = SkillRunner(self.name, config, limits, self._contacted)
        self.known.kind, self.known.url = "skill-runner", config.url
        self.known.engine, self.known.model = config.engine, config.model

    @property
    def default_settings(self) -> Settings:
        return {"model": self._server.config.model, "effort": self._server.config.effort}

    def require_agent(self) -> Driver:
        raise RpcError(
            ErrorKind.INVALID_PARAMS,
            f'The backend "{self.name}" is a Skill-Runner: it runs skills, and has no prompts, '
            "planner or modes. Give a skill, or choose another profile.",
        )

    def require_server(self) -> JobServer:
        return self._server

    async def probe(self, limits: Limits, rules: ProfileConfig) -> None:
        try:
            with suppress(NoAnswer):
                self.known.agent, self.known.version = await self._server.greet()
        except Refused as error:
            hint = "Check that the backend's url is that of a Skill-Runner server."
            self.failed(Failure(FailureKind.PROTOCOL_ERROR, f"The server says: {error}", hint))

    async def auth_methods(self, limits: Limits, rules: ProfileConfig) -> list[AuthMethod]:
        # The server's other methods belong to a job.
        return [ADMIN_TERMINAL]

    async def sign_in(self, dialog: Dialog, limits: Limits, rules: ProfileConfig) -> None:
        message = "Open the terminal on this page, sign in to the engine, and confirm here."
        dialog.show(message, takes="confirmation", url=self._server.admin_page)
        await dialog.submission()

    async def diagnose(self, limits: Limits, rules: ProfileConfig) -> Failure | None:
        if failure := await super().diagnose(limits, rules):
            return failure
        usable = [e.id for e in await self.ask(lambda server: server.engines()) if e.version]
        if self.known.engine in usable:
            return None
        message = (
            f'The engine "{self.known.engine}" is not installed on the server. '
            f"{self._server.engine_setting}"
        )
        return Failure(FailureKind.START_FAILED, message, f"It has: {', '.join(usable) or 'none'}.")

    async def ask(self, request: Callable[[JobServer], Awaitable[T]]) -> T:
        try:
            return await request(self._server)
        except NoAnswer as error:
            raise RpcError(ErrorKind.UNAVAILABLE, f"{error} {error.failure.hint}") from None
        except Refused as error:
            kind = ErrorKind.NOT_FOUND if error.unknown else ErrorKind.UNAVAILABLE
            raise RpcError(kind, f'The Skill-Runner "{self.name}" says: {error}.') from None

    def _contacted(self, failure: Failure | None) -> None:
        was_down = self.known.error is not None
        if failure is None:
            self.known.state, self.known.error = BackendState.CONNECTED, None
        else:
            self.failed(failure)
        if failure is not None and not was_down:
            log.warning("backend.down", backend=self.name, error=failure.message)
        elif failure is None and was_down:
            log.info("backend.up", backend=self.name)
