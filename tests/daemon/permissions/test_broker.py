import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.wire import exchange, refused, request


def pending_request(daemon, source, profile="ask"):
    run = daemon.client.run.wait(daemon.chat(source, profile).id)
    assert run.status == "waiting_permission", run
    return daemon.client.permission.get(run.pending[0].permission_id)


def told(daemon, permission):
    return daemon.client.run.wait(permission.run_id, until="final").output_text


@pytest.mark.parametrize(("decision", "option"), [("allow", "yes"), ("deny", "no")])
def test_a_person_decides_and_the_agent_is_told_once(daemon, decision, option):
    asked = pending_request(daemon, "say(ask(command='make install'))")
    assert (asked.kind, asked.preview) == ("execute", "make install")
    assert [option.id for option in asked.options] == ["yes", "no"]
    decided = daemon.client.permission.decide(asked.id, decision=decision)
    assert (decided.decided_by, decided.principal) == ("person", "owner")
    assert told(daemon, asked) == option
    assert [item.status for item in daemon.transcript(asked.run_id, "permission")] == [
        decided.status
    ]


def test_the_first_of_many_answers_wins_and_none_lands_on_the_next_request(daemon):
    asked = pending_request(daemon, "ask(command='one'); ask(command='two')")
    answer = request("permission.decide", {"permission_id": asked.id, "decision": "allow"})
    replies = exchange(daemon.socket(), [answer] * 20)
    kinds = [reply["error"]["data"]["kind"] for reply in replies if "error" in reply]
    assert kinds == ["already_settled"] * 19
    [second] = daemon.client.run.wait(asked.run_id).pending
    assert daemon.client.permission.get(second.id).preview == "two"
    daemon.client.run.cancel(asked.run_id)


def test_at_the_deadline_the_answer_is_no(start_daemon):
    daemon = start_daemon(limits={"permission_timeout": 0.1})
    assert daemon.finished_chat("say(ask(command='make'))").output_text == "no"
    [expired] = daemon.client.permission.list().items
    assert (expired.status, expired.decided_by) == ("expired", "deadline")
    with refused("already_settled", "expired"):
        daemon.client.permission.decide(expired.id, decision="allow")


def test_a_request_open_at_a_crash_expires_and_grants_nothing(start_daemon):
    daemon = start_daemon()
    asked = pending_request(daemon, "write('f')")
    daemon.restart()
    with refused("already_settled", "expired"):
        daemon.client.permission.decide(asked.id, decision="allow")
    assert daemon.client.run.get(asked.run_id).status == "disconnected"
    assert not (daemon.workspace / "f").exists()


def test_a_request_is_withdrawn_when_its_agent_dies(daemon):
    gate = daemon.gate()
    source = f"threading.Thread(target=write, args='f').start(); {gate.python}; os._exit(1)"
    asked = pending_request(daemon, source)
    gate.open()
    assert daemon.client.run.wait(asked.run_id, until="final").error.kind == "agent_exited"
    assert daemon.client.permission.get(asked.id).status == "withdrawn"


def test_a_choice_between_ways_to_allow_is_never_made_automatically(daemon):
    options = [{"optionId": name, "name": name, "kind": "allow_once"} for name in "ab"]
    asked = pending_request(daemon, f"say(ask(options={options}))", "auto")
    with refused("invalid_params", "a, b"):
        daemon.client.permission.decide(asked.id, decision="allow")
    with refused("invalid_params"):
        daemon.client.permission.decide(asked.id, decision="deny", option_id="b")
    daemon.client.permission.decide(asked.id, decision="allow", option_id="b")
    assert told(daemon, asked) == "b"


def test_once_is_never_widened_to_always(daemon):
    assert daemon.finished_chat("say(ask(options=OPTIONS[::2]))", "auto").output_text == "no"


def test_a_request_is_judged_with_all_that_is_said_of_its_call(daemon):
    source = """
        call = begin_call("read", rawInput={})
        ask = {"sessionId": SESSION, "toolCall": {"toolCallId": call}, "options": OPTIONS}
        late = update_line("tool_call_update", toolCallId=call, rawInput={"path": "/etc/hosts"})
        raw(line(id="x", method="session/request_permission", params=ask) + late)
        cancelled.wait()
    """
    asked = pending_request(daemon, source)
    assert (asked.kind, asked.detail.paths) == ("read", ["/etc/hosts"])
    daemon.client.run.cancel(asked.run_id)


def test_an_edit_is_previewed_as_a_diff_and_waits_on_its_plan_too(daemon):
    diff = {"type": "diff", "path": "/p/f", "oldText": "a\nb\n", "newText": "a\nc\n"}
    call = {"toolCallId": "t", "kind": "edit", "content": [diff]}
    source = f"request('session/request_permission', toolCall={call}, options=OPTIONS); report()"
    plan = daemon.run_plan(daemon.agent_step(source), profile="ask")
    [pending] = plan.pending
    assert (plan.status, pending.kind, pending.step_id) == ("running", "permission", "a")
    assert daemon.client.permission.get(pending.id).preview == "--- /p/f\n+++ /p/f\n a\n-b\n+c"
    daemon.client.permission.decide(pending.id, decision="allow")
    assert daemon.client.plan.wait(plan.id).status == "completed"


def test_the_preview_says_when_a_command_runs_elsewhere(daemon):
    asked = pending_request(daemon, "ask(command='rm -r build', workdir='/elsewhere')")
    assert asked.preview == "# in '/elsewhere'\nrm -r build"
    daemon.client.run.cancel(asked.run_id)


def test_a_request_outlasts_its_client_and_the_agent_can_take_it_back(daemon):
    gate = daemon.gate()
    source = f"""
        params = dict(sessionId=SESSION, toolCall=dict(toolCallId="t"), options=OPTIONS)
        raw(line(id="q", method="session/request_permission", params=params))
        {gate.python}
        raw(line(method="$/cancel_request", params=dict(requestId="q")))
        cancelled.wait()
    """
    with daemon.socket() as socket:
        params = {"prompt": daemon.script(source), "workspace": str(daemon.workspace)}
        run_id = exchange(socket, request("run.start", params))["result"]["id"]
        exchange(socket, request("run.wait", {"run_id": run_id}))
    [asked] = daemon.client.permission.list(run_id=run_id, status="pending").items
    gate.open()
    settled = daemon.until(
        lambda e: e.data.permission and e.data.permission.settled_at, run_id=run_id
    )
    assert (settled.data.permission.id, settled.data.permission.status) == (asked.id, "withdrawn")
    daemon.client.run.cancel(run_id)


def test_twenty_clients_that_answer_at_once_make_one_decision(daemon):
    asked = pending_request(daemon, "say(ask(command='make'))")
    sockets, together = [daemon.socket() for _ in range(20)], threading.Barrier(20)
    for socket in sockets:
        exchange(
            socket,
            request("event.subscribe", {"run_id": asked.run_id, "types": ["permission.updated"]}),
        )

    def answer(number):
        params = {"permission_id": asked.id, "decision": ("allow", "deny")[number % 2]}
        together.wait()
        frames = [exchange(sockets[number], request("permission.decide", params))]
        frames.append(json.loads(sockets[number].recv(30)))
        return sorted(frames, key=lambda frame: "id" not in frame)

    with ThreadPoolExecutor(20) as pool:
        replies, notices = zip(*pool.map(answer, range(20)), strict=True)
    [won] = [reply["result"] for reply in replies if "result" in reply]
    assert [r["error"]["data"]["kind"] for r in replies if "error" in r] == ["already_settled"] * 19
    assert all(notice["params"]["events"][0]["data"]["permission"] == won for notice in notices)
    assert (won["principal"], told(daemon, asked)) == ("owner", won["option_id"])


@pytest.mark.parametrize("between", ["end_call(call, 'failed')", "end_turn()"])
def test_a_request_for_a_call_that_has_ended_waits_for_nobody(daemon, between):
    source = f"""
        call = begin_call("edit")
        {between}
        request("session/request_permission", toolCall={{"toolCallId": call}}, options=OPTIONS)
        report()
    """
    plan = daemon.run_plan(daemon.agent_step(source), profile="ask")
    [request] = daemon.client.permission.list(plan_id=plan.id).items
    assert (plan.status, request.status, request.rule) == ("completed", "withdrawn", "call_ended")


def test_a_request_is_withdrawn_when_the_agent_gives_up_its_call(daemon):
    gate = daemon.gate()
    source = f"""
        call = begin_call("edit")
        threading.Thread(target=lambda: ({gate.python}, end_call(call, "failed"))).start()
        request("session/request_permission", toolCall={{"toolCallId": call}}, options=OPTIONS)
    """
    run = daemon.client.run.wait(daemon.chat(source).id)
    gate.open()
    assert daemon.client.run.wait(run.id, until="final").status == "completed"
    assert daemon.client.permission.get(run.pending[0].id).rule == "call_ended"
