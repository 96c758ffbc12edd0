"""Signs in to a server's engine through a job. Changing the method takes a new job."""

from datetime import timedelta

from pilotd.backends.dialog import Dialog
from pilotd.backends.jobs import ADMIN_TERMINAL, Challenge, JobPrompt, NoAnswer, Refused
from pilotd.runs.skill_runner.job import Job
from pilotd_protocol import SignInStatus
from pilotd_protocol.base import now

# A job that resumes after a submission is likelier to be waiting its turn than to be hung.
_PATIENCE_AFTER_SUBMISSION = 10


class JobSignIn:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._dialog: Dialog | None = None
        self._renewed = False

    @property
    def dialog(self) -> Dialog | None:
        return None if self._dialog is None or self._dialog.sign_in.final else self._dialog

    def begin(self, dialog: Dialog) -> None:
        self._dialog, self._renewed = dialog, False

    async def step(self, prompt: JobPrompt) -> bool:
        """Make the next move while the job waits. Returns whether it changed anything there."""
        job, challenge = self._job, prompt.challenge
        state, engine = job.state, job.server.config.engine
        methods = prompt.methods or state.methods or ([challenge.method] if challenge else [])
        if methods != state.methods or not job.current.signing_in:
            state.methods, job.current.signing_in = methods, True
            job.save()
        if job.backend.sign_ins.value > job.sign_ins:
            await job.renew("The engine has been signed in to since this job began.")
            return True
        message = f"The engine {engine} is not signed in. {job.server.engine_setting}"
        job.record.await_sign_in(message, [*methods, ADMIN_TERMINAL])
        if (dialog := self.dialog) is None:
            return False
        try:
            if challenge is not None:
                return await self._answer_challenge(dialog, challenge)
            if prompt.methods:
                await job.server.choose(job.current.id, dialog.method.id)
        except Refused as error:
            dialog.end(SignInStatus.FAILED, f"The server refused: {error}")
        return False

    def resumed(self, *, submitted: bool = False) -> None:
        """Note that the sign-in has worked."""
        job, current = self._job, self._job.current
        if current.signing_in:
            seconds = job.server.config.resume_timeout
            seconds *= _PATIENCE_AFTER_SUBMISSION if submitted else 1
            current.signing_in, current.resume_by = False, now() + timedelta(seconds=seconds)
            job.save()
            job.backend.sign_ins.increment()
            job.sign_ins = job.backend.sign_ins.value
            self.end(SignInStatus.SUCCEEDED)

    def went_on(self) -> None:
        """Note that the job has not hung, so that a later wait in the queue does not renew it."""
        if self._job.current.resume_by is not None:
            self._job.current.resume_by = None
            self._job.save()

    def server_is_down(self, error: NoAnswer) -> None:
        """Fail a sign-in that waits for the server. One that waits for the person can go on."""
        if self.dialog is not None and self.dialog.sign_in.status is not SignInStatus.WAITING:
            self.end(SignInStatus.FAILED, f"{error} Sign in again when it is back.")

    def end(self, status: SignInStatus, error: str | None = None) -> None:
        if self._dialog is not None:
            self._dialog.end(status, error)

    async def _answer_challenge(self, dialog: Dialog, challenge: Challenge) -> bool:
        job = self._job
        expired = challenge.expires_at is not None and challenge.expires_at <= now()
        if expired or challenge.method.id != dialog.method.id:
            why = "has expired" if expired else "uses another method"
            if self._renewed or dialog.sign_in.status is SignInStatus.WAITING:
                dialog.end(SignInStatus.FAILED, f"The server's sign-in {why}. Start again.")
                return False
            self._renewed = True
            await job.renew(f"The server's sign-in {why}.")
            return True
        submission = dialog.take() if challenge.takes else None
        error = None
        if submission is not None:
            try:
                if await job.server.submit(job.current.id, challenge, submission):
                    self.resumed(submitted=True)
                    return True
                # A code that the issuer rejects is accepted all the same, and the error set.
                challenge = (await job.server.prompt(job.current.id)).challenge or challenge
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
