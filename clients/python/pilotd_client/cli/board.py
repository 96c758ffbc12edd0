"""The live part of the screen: the steps still to finish, with the active ones highlighted."""

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from pilotd_client.cli.terminal import one_line
from pilotd_client.cli.views import step_headline
from pilotd_protocol import Plan, PlanStatus, StepStatus

_ROWS = 12


class Board:
    """It draws below what was printed. Hide it before printing more."""

    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._spinner = Spinner("line")
        self._live: Live | None = None

    def show(self, plan: Plan, activity: dict[str | None, str]) -> None:
        if plan.status is PlanStatus.DRAFTING:
            progress, rows = "Planning", _doing(activity.get(plan.planner_run_id))
        else:
            done = sum(step.status is StepStatus.COMPLETED for step in plan.steps)
            progress, rows = f"{done} of {len(plan.steps)} steps completed", []
        for step in plan.steps:
            if step.status is StepStatus.RUNNING:
                rows += [_row(step_headline(step, plan), "bold cyan")]
                rows += _doing(activity.get(step.run_id))
        waiting = [step for step in plan.steps if step.status is StepStatus.PENDING]
        rows += [_row(step_headline(step, plan), "dim") for step in waiting[:_ROWS]]
        self._spinner.update(text=Text(f"{progress}. Ctrl-C detaches."))
        content = Group(*rows[:_ROWS], self._spinner)
        if self._live is None:
            self._live = Live(
                content,
                console=self._console,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)
        else:
            self._live.update(content)

    def hide(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None


def _doing(activity: str | None) -> list[Text]:
    return [_row(f"          {one_line(activity)}", "dim")] if activity else []


def _row(text: str, style: str) -> Text:
    return Text(text, style=style, no_wrap=True, overflow="ellipsis")
