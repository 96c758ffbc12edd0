"""A real agent takes a goal to an applied diff, in projects as people keep them, with no setup."""

import json
import os
import sys

import pytest

from tests.agents.recipes import RECIPES
from tests.agents.test_live import report, rule
from tests.support.daemon import BIN
from tests.support.projects import changed_files, contents, repository, sh
from tests.support.tools import node_folder
from tests.support.users import NOBODY, run_as

pytestmark = pytest.mark.timeout(300)


class Python:
    """A library that is installed, editable, in an activated virtual environment."""

    file, check = "src/shop/__init__.py", "python -m unittest -q test_shop"
    broken, mended = "RATE = (\n", "RATE = 2\n"

    def make(self, daemon):
        files = f"""mkdir -p src/shop; echo 'RATE = 1' > {self.file}
            printf '[project]\\nname = "shop"\\nversion = "1"\\n' > pyproject.toml
            printf '[build-system]\\nrequires = ["uv_build"]\\n' >> pyproject.toml
            echo 'build-backend = "uv_build"' >> pyproject.toml
            printf 'import shop, unittest\\nclass Test(unittest.TestCase):\\n' > test_shop.py
            echo '    def test(self): assert shop.RATE > 0' >> test_shop.py
            {BIN}/uv venv -q --python {sys.executable}; {BIN}/uv pip install -q --offline -e ."""
        repository(daemon, files, "__pycache__/\\n")
        daemon.env["VIRTUAL_ENV"] = str(daemon.workspace / ".venv")
        daemon.env["PATH"] = f"{daemon.workspace}/.venv/bin:{daemon.env['PATH']}"


class Npm:
    """One package tests another, which it finds through a link in node_modules."""

    file, check = "packages/lib/index.js", "npm test --workspace app"
    broken, mended = "exports.rate = (\n", "exports.rate = 2\n"

    def make(self, daemon):
        for name in ("node", "npm"):
            if not (link := daemon.root / "bin" / name).exists():
                link.symlink_to(node_folder() / name)
        daemon.env["npm_config_update_notifier"] = "false"
        app = {"name": "app", "dependencies": {"lib": "*"}, "scripts": {"test": "node test.js"}}
        files = f"""mkdir -p packages/app packages/lib; echo 'exports.rate = 1' > {self.file}
            echo '{{"workspaces": ["packages/*"]}}' > package.json
            echo '{json.dumps(app)}' > packages/app/package.json
            echo '{{"name": "lib", "version": "1.0.0"}}' > packages/lib/package.json
            echo 'require("assert")(require("lib").rate > 0)' > packages/app/test.js
            npm install --offline --silent --no-audit"""
        repository(daemon, files, "node_modules/\\n")


@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize("project", [Python(), Npm()], ids=["python", "npm"])
def test_a_step_that_breaks_the_code_fails_its_check(agent_name, idle_daemon, model, project, user):
    daemon, agent = idle_daemon, RECIPES[agent_name](idle_daemon, model.url)
    project.make(daemon)
    sh(daemon, project.check + " 2>&1")
    daemon.configure(
        {"defaults": {}, "profiles": {"edit": {"backend": agent_name, "autonomy": "edit"}}}
    )
    before, file = contents(daemon.workspace), daemon.workspace / project.file
    run_as(daemon, user)
    client = daemon.start().client

    def writing(marker, content):
        rounds = enumerate(agent.overwrite(file, content))
        return [rule(marker, number, tool_calls=calls) for number, calls in rounds]

    steps = [{"id": "rate", "title": "Rate", "instruction": "RAISE-IT", "check": project.check}]
    model.answer(
        rule("You are the planner", text=json.dumps({"steps": steps})),
        *writing("The step is not done", project.mended),
        rule("The step is not done", text=report("Mended it")),
        *writing("RAISE-IT", project.broken),
        rule("RAISE-IT", text=report("Raised it")),
    )
    plan = client.plan.create(workspace=daemon.workspace, goal="Raise the rate", profile="edit")
    plan = client.plan.wait(plan.id)
    assert (plan.status, plan.setup, plan.warnings) == ("proposed", None, []), plan.error
    plan = client.plan.wait(client.plan.approve(plan.id, revision=1).id)
    assert (plan.status, changed_files(daemon, plan)) == ("completed", [project.file]), plan.steps

    items = daemon.transcript(plan.steps[0].run_id)
    assert [item.status for item in items if item.name == "check"] == ["failed", "completed"]
    assert any("SyntaxError" in item.text for item in items if item.kind == "output")
    assert contents(daemon.workspace) == before
    client.plan.apply(plan.id, snapshot=client.plan.diff(plan.id).snapshot)
    assert contents(daemon.workspace) == before | {project.file: (project.mended.encode(), False)}
    assert file.stat().st_uid == (os.getuid() or (0 if user == "root" else NOBODY))
