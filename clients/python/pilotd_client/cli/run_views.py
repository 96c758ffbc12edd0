"""Runs and backends as lines of text."""

from pilotd_client.cli.terminal import indented, one_line, table
from pilotd_client.cli.views import failure_text, folder_text, local_time, next_command
from pilotd_protocol import Backend, Choices, Run, Usage


def run_table(runs: list[Run]) -> str:
    """A star marks a run whose status has changed since it was last shown."""
    rows = [
        [
            *("*" if run.attention else "", run.id, run.status, run.backend),
            *(local_time(run.updated_at), folder_text(run.origin), run.title),
        ]
        for run in runs
    ]
    return table([["", "ID", "STATUS", "BACKEND", "UPDATED", "FOLDER", "TITLE"], *rows])


def run_text(run: Run) -> str:
    validation = run.validation
    fields = {
        "plan": run.plan_id and " ".join(filter(None, (run.plan_id, run.step_id))),
        "backend": f"{run.backend} ({run.agent})" if run.agent else run.backend,
        "folder": run.workspace,
        "pool": run.placement
        and ", on ".join(filter(None, (run.placement.pool, run.placement.node))),
        "changes": run.copy and f"{run.changes}, for {run.origin}",
        "warning": "\n".join(run.warnings),
        "follows": run.continues,
        "sandbox": "yes" if run.sandboxed else f"no: {run.sandbox_reason}",
        "skill": run.skill and ", with ".join([run.skill, *run.dependencies]),
        "files": "\n".join(filter(None, (run.result_path, *(a.path for a in run.artifacts)))),
        "session": run.session_id,
        "engine": run.engine,
        "request": run.request_id,
        "mode": run.mode,
        "model": run.model,
        "effort": run.effort,
        "options": ", ".join(f"{name}={str(value).lower()}" for name, value in run.options.items()),
        "slash": ", ".join(f"/{command.name}" for command in run.commands),
        "usage": usage_text(run.usage),
        "answer": validation and f"{validation.status}, after {validation.repairs} repairs",
        "to do": "\n".join(f"[{todo.status}] {todo.text}" for todo in run.todos),
        "queued": not run.final and "\n".join(one.label or one.text for one in run.queued_replies),
        "draft": run.draft,
        "actions": ", ".join(run.actions),
        "waiting": run.waiting_for or "\n".join(map(next_command, run.pending)),
    }
    lines = [f"Run {run.id}, {run.status}: {one_line(run.title)}"]
    lines += [indented(f"{key + ':':<9}", str(text), 2) for key, text in fields.items() if text]
    return "\n".join([*lines, *([failure_text(run.error)] if run.error else [])])


def usage_text(usage: Usage) -> str:
    parts = {
        f"{'at least ' * usage.lower_bound}{usage.total_tokens} tokens": usage.total_tokens,
        f"context {usage.context_used} of {usage.context_limit or '?'}": usage.context_used,
        f"cost {usage.cost or 0:.4g} {usage.currency}": usage.cost,
    }
    return ", ".join(text for text, value in parts.items() if value is not None)


def backend_text(backend: Backend) -> str:
    agent = " ".join(filter(None, (backend.agent, backend.version)))
    load = f"{backend.active_runs} of {backend.max_runs} at work, {backend.queued_runs} queued"
    lines = [one_line(f"{backend.id}: {backend.state}{f', {agent}' if agent else ''} ({load})")]
    if backend.url:
        lines.append(one_line(f"  server:  {backend.url}, {backend.engine} {backend.model or ''}"))
    for name in Choices.__struct_fields__:
        if choices := getattr(backend.choices, name):
            lines.append(f"  {name + ':':<9}{one_line(', '.join(c.id for c in choices))}")
    return "\n".join([*lines, *map(failure_text, filter(None, (backend.error, backend.limit)))])
