import re
import shutil
import signal
import subprocess

import pytest

from tests.support.proxy import CuttingProxy
from tests.support.tools import ROOT

pytestmark = pytest.mark.xdist_group("typescript")


def test_the_guides_plugin_is_well_typed_and_runs(daemon, project):
    [example] = re.findall(r"```js\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    (path := project.folder / "plugin.mjs").write_text(example)
    checks = "--noEmit --allowJs --checkJs --strict --skipLibCheck --module nodenext --types node"
    project.tsc(path, *checks.split())
    prompt = daemon.script("""
        title = elicit("Which title?", title={"type": "string"})["content"]["title"]
        say([tool("library_add_note", text=text)[:7] for text in (title, "unwanted")])
    """)
    options = {"env": daemon.env, "cwd": daemon.workspace, "text": True, "timeout": 60}
    command = [project.node, path, "auto", prompt]
    printed = subprocess.check_output(command, input="On moss\ny\nn\n", **options)
    assert re.findall("Note added: (.*)", printed) == ["On moss"]
    assert 'assistant: ["Added.", "refused"]\nstatus: Completed.\n' in printed


def test_cut_connections_lose_and_double_nothing(daemon, node):
    gate = daemon.gate()
    prompt = daemon.script(f"""
        mcp("tools/list")
        {gate.python}
        for number in range(300):
            say(f"{{number:100}}")
            cancelled.wait(0.002)
    """)
    source = """
        const pilot = await pilotd.connectLocal({ WebSocket });
        const [workspace, prompt] = [process.cwd(), process.env.PROMPT];
        const { id } = await pilot.run.start({ workspace, prompt, profile: "ask", title: "Cut" });
        await pilotd.followRun(pilot, store, id, fail);
        await turn("following");
        await until(() => store.runs.get(id).final);
        const wanted = Array.from({ length: 300 }, (_, n) => `${n}`.padStart(100)).join("");
        assert.deepEqual(store.items(id).map((item) => item.text), [prompt, wanted, "Completed."]);
        pilot.close();
    """
    # Each connection may take more than the last, so that a large batch gets through in the end.
    budgets = iter(range(6000, 10**9, 3000))
    with CuttingProxy(daemon.url, lambda: next(budgets)) as proxy:
        proxy.drop_containing = b'"title":"Cut"'
        script = node(
            daemon, source, PILOTD_URL=proxy.url, PILOTD_TOKEN=daemon.token, PROMPT=prompt
        )
        script.reaches("following")
        gate.open()
        script.go_on()
        assert script.succeeds() and proxy.cuts > 2
    runs = daemon.client.run.list().items
    assert len([run for run in runs if run.workspace == str(daemon.workspace)]) == 1


def test_loans_and_the_store_outlast_a_restart_and_a_new_database(start_daemon, node):
    daemon = start_daemon()
    daemon.propose({"id": "a", "command": "true"}, title="Before")
    source = """
        const pilot = await pilotd.connectLocal({ WebSocket });
        const titles = () => [...store.plans.values()].map((plan) => plan.title).join();
        await pilotd.followOverview(pilot, store, fail);
        const tool = { host: "library", name: "find", description: "Finds.", writes: false };
        const input_schema = { type: "object" };
        const loan = await pilot.lend({ ...tool, input_schema }, ({ arguments: { id } }) => {
          if (!id) throw new Error("Give an id.");
          return { id };
        });
        assert.equal(titles(), "Before");
        await turn("lent");
        await until(() => titles() === "After");
        await turn("read afresh");
        await loan.close();
        assert.deepEqual((await pilot.tool.list()).items, []);
        pilot.close();
    """
    script = node(daemon, source)
    script.reaches("lent")
    daemon.stop()
    shutil.rmtree(daemon.state)
    daemon.start().propose({"id": "a", "command": "true"}, title="After")
    script.go_on()
    script.reaches("read afresh")
    said = daemon.finished_chat("say(tool('library_find', id=7) + tool('library_find'))")
    assert re.fullmatch(r'\{"id":7\}refused: .*Give an id\..*', said.output_text)
    script.go_on()
    assert script.succeeds()


def test_refusals_have_kinds_and_what_is_unknown_is_tolerated(daemon, node):
    source = """
        const wrong = pilotd.connectLocal({ WebSocket, token: "wrong" });
        await assert.rejects(wrong, pilotd.Unauthorized);
        await assert.rejects(pilotd.connectLocal({ WebSocket, stateDir: "." }), /daemon start/);
        const pilot = await pilotd.connectLocal({ WebSocket });
        await assert.rejects(pilot.run.get({ run_id: "half \\ud800" }), { kind: "not_found" });
        const huge = "x".repeat(pilot.hello.max_request_bytes);
        await assert.rejects(pilot.run.get({ run_id: huge }), { kind: "invalid_params" });
        await assert.rejects(pilot.call("later.method", {}), { kind: "method_not_found" });
        assert.ok((await pilot.list("profile.list", { limit: 1 })).items.length > 3);
        assert.match(await pilotd.panelUrl({ run: "r" }), /^http:.*\\/panel#token=.+&run=r$/);

        const update = (run) => ({ type: "run.updated", seq: run.seq, data: { run } });
        store.apply([
          { type: "later.event", seq: 1, data: {} },
          update({ id: "r", seq: 3, status: "later_status", later_field: 1 }),
          update({ id: "r", seq: 2, status: "running" }),
        ]);
        assert.equal(store.runs.get("r").status, "later_status");
        const request = (_, seq) => ({ id: `${seq}`, seq, status: seq ? "allowed" : "pending" });
        store.put({ permissions: Array.from({ length: 1000 }, request) });
        assert.ok(store.permissions.has("0") && store.permissions.size === 201);
        pilot.close();
        await assert.rejects(pilot.daemon.status(), pilotd.ConnectionFailed);
    """
    assert node(daemon, source).succeeds()


def test_a_local_daemons_certificate_is_trusted(start_daemon, certificate, node):
    daemon = start_daemon(tls={"cert": certificate.file, "key": certificate.key})
    assert node(daemon, "(await pilotd.connectLocal({ WebSocket })).close();").succeeds()


def test_a_commonjs_extension_compiles_and_runs(daemon, project):
    (project.folder / "extension.cts").write_text("""
        import { RpcError } from "pilotd-client";
        import { connectLocal } from "pilotd-client/node";
        import WebSocket from "ws";
        connectLocal({ WebSocket }).then(async (pilot) => {
          await pilot.run.get({ run_id: "none" }).catch((e) => console.log(e instanceof RpcError));
          pilot.close();
        });
    """)
    options = "--strict --skipLibCheck --module node16 --types node --outDir out"
    project.tsc("extension.cts", *options.split())
    command = [project.node, project.folder / "out/extension.cjs"]
    assert subprocess.check_output(command, env=daemon.env, text=True) == "true\n"


def test_a_connection_that_has_gone_silent_is_noticed(start_daemon, node):
    source = """
        const states = new EventEmitter();
        const onState = (state) => states.emit(state);
        const pilot = await pilotd.connectLocal({ WebSocket, silenceTimeout: 1, onState });
        const noticed = once(states, "reconnecting");
        await turn("connected");
        await noticed;
        await turn("noticed");
        assert.ok((await pilot.daemon.status()).pid);
        pilot.close();
    """
    script = node(daemon := start_daemon(), source)
    script.reaches("connected")
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        script.go_on()
        script.reaches("noticed")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    script.go_on()
    assert script.succeeds()
