"""Signing in through a job. Where the server would hang, or cannot turn back, a fresh job can."""

from datetime import timedelta

from pilotd.backends.dialog import Dialog
from pilotd.backends.jobs import ADMIN_TERMINAL, Challenge, JobPrompt, NoAnswer, Refused
from pilotd.runs.remote.hold import JobHold
from pilotd_protocol import SignInStatus
from pilotd_protocol.base import now

# A job that resumes after a submission is likelier to be waiting its turn than to be hung.
_PATIENCE_AFTER_SUBMISSION = 10


class JobSignIn:
    def __init__(self, hold: JobHold) -> None:
        self._hold = hold
        self._dialog: Dialog | None = None
        self._renewed = False

    @property
    def dialog(self) -> Dialog | None:
        return None if self._dialog is None or self._dialog.sign_in.final else self._dialog

    def begin(self, dialog: Dialog) -> None:
        self._dialog, self._renewed = dialog, False

    async def step(self, prompt: JobPrompt) -> bool:
        """Make the next move while the job waits. Returns whether it changed anything there."""
        hold, challenge = self._hold, prompt.challenge
        state, engine = hold.state, hold.server.config.engine
        methods = prompt.methods or state.methods or ([challenge.method] if challenge else [])
        if methods != state.methods or not hold.attempt.signing_in:
            state.methods, hold.attempt.signing_in = methods, True
            hold.save()
        if hold.backend.sign_ins.value > hold.sign_ins:
            await hold.renew("The engine has been signed in to since this job began.")
            return True
        hold.record.await_sign_in(
            f"The engine {engine} is not signed in.", [*methods, ADMIN_TERMINAL]
        )
        if (dialog := self.dialog) is None:
            return False
        try:
            if challenge is not None:
                return await self._meet(dialog, challenge)
            if prompt.methods:
                await hold.server.choose(hold.attempt.id, dialog.method.id)
        except Refused as error:
            dialog.end(SignInStatus.FAILED, f"The server refused: {error}")
        return False

    def resumed(self, *, submitted: bool = False) -> None:
        """The job has left `waiting_auth` for the better."""
        hold, attempt = self._hold, self._hold.attempt
        if attempt.signing_in:
            seconds = hold.server.config.resume_timeout
            seconds *= _PATIENCE_AFTER_SUBMISSION if submitted else 1
            attempt.signing_in, attempt.resume_by = False, now() + timedelta(seconds=seconds)
            hold.save()
            hold.backend.sign_ins.rise()
            hold.sign_ins = hold.backend.sign_ins.value
            self.end(SignInStatus.SUCCEEDED)

    def went_on(self) -> None:
        """It has not hung, so a later spell in the queue must not be taken for that."""
        if self._hold.attempt.resume_by is not None:
            self._hold.attempt.resume_by = None
            self._hold.save()

    def end(self, status: SignInStatus, error: str | None = None) -> None:
        if self._dialog is not None:
            self._dialog.end(status, error)

    async def _meet(self, dialog: Dialog, challenge: Challenge) -> bool:
        hold = self._hold
        expired = challenge.expires_at is not None and challenge.expires_at <= now()
        if expired or challenge.method.id != dialog.method.id:
            why = "has expired" if expired else "uses another method"
            if self._renewed or dialog.sign_in.status is SignInStatus.WAITING:
                dialog.end(SignInStatus.FAILED, f"The server's sign-in {why}. Start again.")
                return False
            self._renewed = True
            await hold.renew(f"The server's sign-in {why}.")
            return True
        submission = dialog.take() if challenge.takes else None
        error = None
        if submission is not None:
            try:
                if await hold.server.submit(hold.attempt.id, challenge, submission):
                    self.resumed(submitted=True)
                    return True
                # A code that the issuer rejects is accepted all the same, and the error set.
                challenge = (await hold.server.prompt(hold.attempt.id)).challenge or challenge
                error = challenge.error or "It was not accepted."
            except (Refused, NoAnswer) as refusal:
                error = str(refusal)
        dialog.show(
            challenge.message,
            takes=challenge.takes,
            url=challenge.url,
            user_code=challenge.user_code,
            files=challenge.files,
            error=error,
        )
        return False
