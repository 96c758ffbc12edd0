import os
import shutil
import subprocess
import textwrap
from contextlib import ExitStack

import pytest

from tests.support.tools import CLIENTS, node_folder

MODULES = CLIENTS / "node_modules"
PRELUDE = """
import assert from "node:assert/strict";
import { once } from "node:events";
import * as pilotd from "pilotd-client/node";
import WebSocket from "ws";
const store = new pilotd.Store();
const until = (holds) =>
  new Promise((done) => holds() ? done() : store.onChange(() => holds() && done()));
const turn = (word) => (console.log(word), once(process.stdin, "data"));
const fail = (error) => { throw error; };
"""


class Project:
    """A plugin's folder, with the client installed as it would be packed."""

    def __init__(self, folder):
        self.folder, self.node = folder, node_folder() / "node"
        package = folder / "node_modules/pilotd-client"
        package.mkdir(parents=True)
        shutil.copy(CLIENTS / "typescript/package.json", package)
        for name in ("ws", "@types"):
            (folder / "node_modules" / name).symlink_to(MODULES / name)
        self.tsc("-p", CLIENTS / "typescript", "--outDir", package / "dist")

    def tsc(self, *words):
        command = [self.node, MODULES / ".bin/tsc", *words]
        env = {"PATH": os.environ["PATH"]}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("plugin"))


class Script:
    """At `await turn(WORD)` it prints the word, and waits for the test."""

    def __init__(self, process):
        self.process = process

    def reaches(self, word):
        assert self.process.stdout.readline().strip() == word

    def go_on(self):
        print(file=self.process.stdin, flush=True)

    def succeeds(self):
        """It must end by itself: a closed client leaves no timer or socket behind."""
        self.process.communicate(timeout=60)
        return self.process.returncode == 0


@pytest.fixture
def node(project, request):
    with ExitStack() as stack:

        def start(daemon, source, **env):
            path = project.folder / f"{request.node.name}.mjs"
            path.write_text(PRELUDE + textwrap.dedent(source))
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(
                subprocess.Popen(
                    [project.node, path], env=daemon.env | env, cwd=daemon.workspace, **pipes
                )
            )
            stack.callback(process.kill)
            return Script(process)

        yield start
