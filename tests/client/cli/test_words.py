"""pilotctl speaks of its own commands, and a shell can complete them."""

import ast
import re
from pathlib import Path

from pilotd_protocol import METHODS
from tests.support.daemon import BIN
from tests.support.projects import sh

ROOT = Path(__file__).parents[3]


def test_no_message_names_a_method_or_counts_in_bare_seconds():
    methods = "|".join(map(re.escape, METHODS))
    unfit = re.compile(
        rf"(?<!call )\b({methods})\b.* | .*(?<!call )\b({methods})\b|^ s\b|^\.list\b"
    )
    found = []
    for path in (*ROOT.glob("daemon/**/*.py"), *ROOT.glob("clients/python/*/cli/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        found += [text for text in texts if isinstance(text, str) and unfit.search(text)]
    assert found == []


def test_errors_and_durations_are_in_its_own_words(daemon):
    plan = daemon.run_plan({"id": "a", "command": "true"})
    error = daemon.pilotctl("plan", "follow-up", plan.id, "--from-step", "a").stderr
    assert error.startswith("pilotctl: --from-step: ")
    token = daemon.client.token.create(name="words", scopes=["read"]).secret
    reader = f"PILOTD_TOKEN={token} {BIN}/pilotctl --url {daemon.url} plan cancel {plan.id} 2>&1"
    assert sh(daemon, f"{reader} || true").startswith("pilotctl: This command needs the scope")
    work = {"prompt": "Hi", "workspace": daemon.workspace}
    schedule = daemon.client.schedule.create(every=21_600, run=work)
    assert "every 6h" in daemon.pilotctl("schedule").stdout
    daemon.client.schedule.delete(schedule.id)


def test_bash_completes_commands_options_and_ids(daemon):
    plan = daemon.propose({"id": "a", "command": "true"})

    def completed(line):
        script = f"""set +e; PATH={BIN}:$PATH; eval "$(pilotctl completion bash)"
            COMP_LINE='{line}' COMP_POINT={len(line)} COMP_TYPE=9
            $(complete -p pilotctl | sed 's/.*-F //; s/ .*//') pilotctl 2>&-
            echo ${{COMPREPLY[@]}}"""
        return sh(daemon, script).split()

    assert completed("pilotctl daemon res") == ["restore"]
    assert completed("pilotctl plan follow-up x --from") == ["--from-step"]
    assert completed(f"pilotctl plan show {plan.id[:-2]}") == [plan.id]
    daemon.client.plan.reject(plan.id)
