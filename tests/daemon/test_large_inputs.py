"""Inputs that are large or deeply nested. With $STALLS set, a slow answer is noted there."""

import json

import pytest

from pilotd_client import RpcError
from tests.support.skills import write_skill
from tests.support.wire import refused

LINES = {
    "chain": ("mv a b && " * 2500 + "git push", "deny_commands: git push *"),
    "nested": ("$(" * 20_000, "not_understood"),
    "nested and closed": ("echo " + "$(echo " * 33 + ")" * 33, "not_understood"),
    "nested to the limit": (
        "echo " + "$(echo " * 31 + "$(git push" + ")" * 32,
        "deny_commands: git push *",
    ),
    "open pipeline": ("a|" * 20_000, "not_understood"),
    "wrappers": ("sh " * 150 + "'" + "sh " * 150 + "x'; git push", "deny_commands: git push *"),
    "short wrappers": ("eval " * 20 + "git push " + "a " * 90, "deny_commands: git push *"),
    "folders": (
        "".join(f"cd d{n}; cat f{n} *; " for n in range(1500)) + "cat .env",
        "not_understood",
    ),
    "document": (
        "cat > f <<'E'\n" + "a line\n" * 9000 + "E\ngit push",
        "deny_commands: git push *",
    ),
}


@pytest.mark.parametrize("name", LINES)
def test_a_long_line_is_judged(daemon, name):
    line, rule = LINES[name]
    run = daemon.client.run.wait(daemon.chat(f"ask(command={line!r})", "ruled_auto").id)
    [permission] = daemon.client.permission.list(run_id=run.id).items
    assert permission.status != "allowed" and permission.rule == rule
    if not run.final:
        daemon.client.run.cancel(run.id)


@pytest.mark.parametrize("nested", ["[" * 10_000 + "]" * 10_000, "{a: " * 5000, "\n" + "- " * 9000])
def test_deeply_nested_front_matter_is_listed_as_a_problem(daemon, nested):
    write_skill(daemon.workspace / "Pilot/Skills", "deep", description=f"Deep\nmore: {nested}")
    [problem] = daemon.client.skill.list(workspace=daemon.workspace, scope="learned").problems
    assert "nested more than 20 deep" in problem.reason
    assert daemon.finished_chat("").status == "completed"


def test_a_schema_with_many_wide_patterns_is_checked(daemon):
    wide = {f"p{n}": {"pattern": f"[\u0100-\uffff]{n}"} for n in range(12_000)}
    folder = write_skill(daemon.workspace / "Pilot/Skills", "wide", execution_modes=["auto"])
    schema = {"type": "object", "properties": wide | {"last": {"pattern": "[b-a]"}}}
    (folder / "assets/parameter.schema.json").write_text(json.dumps(schema))
    with refused("invalid_state", "last"):
        daemon.client.run.start(skill="wide", workspace=daemon.workspace)
    with pytest.raises(RpcError, match="last"):
        daemon.propose({"id": "a", "skill": "wide"})


def test_a_large_edit_gets_its_preview(daemon):
    source = """
        old = [str(n % 120) for n in range(990)]
        new = [str(n * 7 % 120) for n in range(990)]
        texts = {"oldText": "\\n".join(old), "newText": "\\n".join(new)}
        call = begin_call("edit", content=[{"type": "diff", "path": "a", **texts}])
        request("session/request_permission", toolCall={"toolCallId": call}, options=OPTIONS)
    """
    run = daemon.client.run.wait(daemon.chat(source).id)
    assert daemon.client.permission.list(run_id=run.id).items[0].preview.startswith("--- a")
    daemon.client.run.cancel(run.id)


def test_a_grant_settles_a_long_line_that_waits(daemon):
    line = "; ".join(["make lint"] * 500)
    short, long = (daemon.waiting_chat(f"ask(command={one!r})") for one in ("make lint", line))
    answer = {"decision": "allow", "remember": "workspace", "match": "prefix"}
    daemon.client.permission.decide(short.pending[0].id, **answer)
    assert daemon.client.permission.get(long.pending[0].id).rule.startswith("grant:")
