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
import { EventEmitter, once } from "node:events";
import * as pilotd from "pilotd-client/node";
import WebSocket from "ws";
const store = new pilotd.Store();
const until = (holds) =>
  new Promise((done) => holds() ? done() : store.onChange(() => holds() && done()));
const turn = (word) => (console.log(word), once(process.stdin, "data"));
const fail = (error) => { throw error; };
"""


class Project:
    """A plugin's folder, with the client packed as the manual says, away from the other tools."""

    def __init__(self, folder):
        self.folder, self.node = folder, node_folder() / "node"
        source, modules = folder / "source", folder / "node_modules"
        built = shutil.ignore_patterns("node_modules", "dist", "*.tgz")
        shutil.copytree(CLIENTS / "typescript", source, ignore=built)
        env = os.environ | {"PATH": f"{node_folder()}{os.pathsep}{os.environ['PATH']}"}
        for words in ("install --prefer-offline --no-audit", "pack"):
            subprocess.run(["npm", *words.split()], cwd=source, env=env, check=True)
        [packed] = source.glob("*.tgz")
        shutil.unpack_archive(packed, modules)
        (modules / "package").rename(modules / "pilotd-client")
        for name in ("ws", "@types"):
            (modules / name).symlink_to(MODULES / name)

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
