"""The list of executors. No other module outside their folders knows one from another."""

from pilotd.runs.agent.chat import ChatExecutor
from pilotd.runs.agent.task import TaskExecutor
from pilotd.runs.command.executor import CommandExecutor
from pilotd.runs.executor import Executor
from pilotd.runs.skill_runner.executor import SkillRunnerExecutor
from pilotd.runs.spec import RunSpec

# The first that accepts a run carries it out.
EXECUTORS: tuple[type[Executor], ...] = (
    CommandExecutor,
    SkillRunnerExecutor,
    ChatExecutor,
    TaskExecutor,
)


def executor_for(spec: RunSpec) -> type[Executor]:
    return next(executor for executor in EXECUTORS if executor.accepts(spec))
