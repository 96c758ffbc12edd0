"""Installed outside the checkout, it runs the example plan."""

import os
import shutil
import subprocess
import sys
from urllib.request import urlopen

import pytest

from tests.support.daemon import clean_environment
from tests.support.tools import ROOT

pytestmark = pytest.mark.timeout(400)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the working tree, so that changes not yet committed are tested too."""
    source = tmp_path / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "tests")
    shutil.copytree(ROOT, source, ignore=ignored)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *words, cwd=source)
    return source


@pytest.fixture
def env(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('listen = "127.0.0.1:0"')
    return {**clean_environment(tmp_path), "PILOTD_CONFIG": str(config)}


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(source, env, tmp_path, how):
    requirement = f"git+{source.as_uri()}"
    if how == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
        [requirement] = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv"]
    run(*pip, "install", "--no-compile", requirement)
    shutil.rmtree(source)
    project = tmp_path / "a project"
    project.mkdir()
    (project / "my notes.md").write_text("one\nTO" + "DO: two\n")
    pilotctl = tmp_path / "venv/bin/pilotctl"
    try:
        output = run(pilotctl, "plan", "run", "--example", "--yes", cwd=project, env=env)
        with urlopen(run(pilotctl, "panel", "--print", env=env).strip()) as page:
            assert page.read() == (ROOT / "daemon/pilotd/api/panel.html").read_bytes()
    finally:
        run(pilotctl, "daemon", "stop", env=env)
    assert "5 of 5 steps completed" in output
    report = (project / "project-survey/report.txt").read_text()
    assert "2 ./my notes.md" in report and "Notes left for later: 1" in report


def test_make_run_works_in_a_fresh_clone(source, env):
    run(
        "make",
        "install",
        f"PYTHON={sys.executable}",
        cwd=source,
        env=os.environ | {"MAKEFLAGS": "", "PIP_COMPILE": "no"},
    )
    goal = 'GOAL=say "$(shell touch by-make)" `touch by-shell` $HOME'
    try:
        assert "5 of 5 steps completed" in run("make", "run", cwd=source, env=env)
        done = subprocess.run(["make", "run", goal], cwd=source, env=env, capture_output=True)
    finally:
        run(source / ".venv/bin/pilotctl", "daemon", "stop", env=env)
    assert b"npm install -g opencode-ai" in done.stderr
    assert not list(source.glob("by-*"))
