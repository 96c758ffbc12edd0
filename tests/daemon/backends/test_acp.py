"""Whatever an agent writes on its pipes harms at most its own run."""

import pytest

from tests.support.daemon import SCRIPTED, scripted


@pytest.mark.parametrize(
    "noise",
    [
        r"b'migrating...\n\n'",
        r"b'\xff\xfe\x00\n'",
        r"b'[1, 2]\n7\nnull\n{}\n'",
        r"b'[' * 100_000 + b'\n'",
        "line(id=999, result={})",
        "line(id={}, method='x')",
        "line(method='session/update', params=None)",
        "line(method='session/update', params={'sessionId': SESSION, 'update': 5})",
        "update_line('from_the_future', x=1)",
        "update_line('tool_call', toolCallId='t', kind='teleport', status='?', content=[1, {}])",
        "update_line('tool_call', toolCallId='t', rawInput=json.loads('[' * 900 + ']' * 900))",
        "update_line('tool_call', toolCallId='t', rawInput={'n': float('nan')})",
        "chunk_line('other').replace(SESSION.encode(), b'another-session')",
    ],
)
def test_noise_between_messages_is_passed_over(daemon, noise):
    run = daemon.finished_chat(f"raw({noise}); say('fine')")
    assert (run.status, run.output_text) == ("completed", "fine")
    assert daemon.transcript(run.id)[-1].status == "completed"


def test_noise_before_the_handshake_is_logged(start_daemon):
    noisy = scripted(r"raw(b'migrating...\n\n')")
    daemon = start_daemon(backends={"noisy": noisy})
    assert daemon.finished_chat("", "noisy").status == "completed"
    assert daemon.wait_for_log("agent.noise")["line"] == "migrating..."


def test_text_cut_through_a_character_is_kept(daemon):
    source = r"say('a\ud83d'); raw(chunk_line('b#').replace(b'#', b'\xc3')[:-1] + b'\r\n')"
    assert daemon.finished_chat(source).output_text == "a?b\ufffd"


def test_text_written_with_the_reply_is_stored_before_the_turn_closes(daemon):
    reply = "line(id=prompt_id, result={'stopReason': 'end_turn'})"
    run = daemon.finished_chat(f"raw(chunk_line('last') + {reply}); os._exit(0)")
    assert (run.status, run.output_text) == ("completed", "last")


def test_a_large_update_is_stored_and_one_above_the_limit_fails_only_its_run(start_daemon):
    daemon = start_daemon(limits={"max_agent_line_bytes": 6 << 20})
    too_large = daemon.finished_chat("say('x' * (7 << 20))")
    assert too_large.error.kind == "output_limit"
    run = daemon.finished_chat("say('x' * (5 << 20))")
    assert len(daemon.transcript(run.id, "message")[1].text) == 5 << 20


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("request('terminal/create', command='ls')", -32601),
        ("request('fs/write_text_file', path='/x', content='')", -32601),
        ("request('session/request_permission')", -32602),
        ("request('session/request_permission', sessionId='?', toolCall={}, options=[])", -32002),
    ],
)
def test_a_request_that_we_cannot_serve_gets_an_error_reply(daemon, call, code):
    assert daemon.finished_chat(f"say({call}['error']['code'])").output_text == str(code)


@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [
        ("os.write(2, b'out of cheese'); os._exit(3)", "agent_exited", "status 3: out of cheese"),
        ("os.system('sleep 600 &'); os._exit(0)", "agent_exited", "status 0"),
        ("os.kill(os.getpid(), 9)", "agent_exited", "signal 9"),
        ("os.close(1); threading.Event().wait()", "agent_exited", "closed its output"),
        ("end_turn('refusal')", "agent_error", "refused"),
        ("end_turn('cancelled')", "agent_error", "cancelled its own turn"),
        ("raw(line(id=prompt_id, result=[]))", "protocol_error", "malformed"),
        (
            "raw(line(id=prompt_id, error={'code': 500, 'message': 'HTTP 500'}))",
            "provider_error",
            "500",
        ),
        ("raw(line(id=prompt_id, error='plain'))", "agent_error", "plain"),
    ],
)
def test_a_broken_turn_fails_with_its_reason(daemon, source, kind, words):
    run = daemon.finished_chat(source)
    assert (run.status, run.error.kind) == ("failed", kind)
    assert words in run.error.message and run.error.hint


def test_a_flood_on_stderr_does_not_block_the_agent(daemon):
    assert daemon.finished_chat("sys.stderr.write('x' * 5_000_000); say('ok')").output_text == "ok"


def test_a_program_that_cannot_start_is_named_with_the_path(start_daemon, tmp_path):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text("#!/usr/bin/env private-node\n")
    wrapper.chmod(0o755)
    backends = {"absent": {"command": ["no-such-agent"]}, "wrapped": {"command": [str(wrapper)]}}
    daemon = start_daemon(backends=backends)
    for profile, program in (("absent", "no-such-agent"), ("wrapped", "private-node")):
        error = daemon.finished_chat("", profile).error
        assert program in error.message
        assert daemon.env["PATH"] in error.message + error.hint


def test_runs_beyond_max_runs_wait_their_turn(start_daemon):
    daemon = start_daemon(backends={"scripted": {**SCRIPTED, "max_runs": 1}})
    gate = daemon.gate()
    first = daemon.chat(f"say('holding'); {gate.python}")
    others = [daemon.chat(f"open('order', 'a').write('{n}')") for n in range(4)]
    daemon.until_text("holding", run_id=first.id)
    assert {daemon.client.run.get(run.id).status for run in others} == {"queued"}
    assert daemon.client.run.cancel(others[1].id).status == "cancelled"
    gate.open()
    daemon.client.run.wait(others[-1].id)
    assert (daemon.workspace / "order").read_text() == "023"


def test_an_agent_of_another_protocol_version_is_refused(start_daemon):
    answer = "input(); raw(line(id=1, result={'protocolVersion': 2}))"
    run = start_daemon(backends={"newer": scripted(answer)}).finished_chat("", "newer")
    assert (run.error.kind, run.error.message) == (
        "protocol_error",
        "The agent speaks ACP version 2.",
    )


def test_an_agent_that_asks_and_never_reads_fails_alone(daemon):
    source = """
        _receive = lambda message: threading.Event().wait()
        while True: raw(line(id=0, method="x") * 1000)
    """
    assert daemon.finished_chat(source).error.kind == "protocol_error"


@pytest.mark.parametrize("descriptor", [1, 2])
def test_endless_noise_ends_at_the_output_limit(start_daemon, descriptor):
    daemon = start_daemon(limits={"max_output_bytes": 100_000, "cancel_grace": 0.1})
    run = daemon.finished_chat(f"while True: os.write({descriptor}, b'noise\\n' * 1000)")
    assert run.error.kind == "output_limit"
    assert daemon.client.run.log(run.id).text.startswith("noise")


@pytest.mark.parametrize("beside", ["b''", "b'noise\\n'"], ids=["in bulk", "line by line"])
def test_chunks_of_one_read_keep_to_their_message_kind_and_session(daemon, beside):
    gate = daemon.gate()  # Keeps the turn's end out of that read.
    source = f"""
        thought = update_line("agent_thought_chunk", content=dict(type="text", text="hm"))
        stranger = chunk_line("!").replace(SESSION.encode(), b"another")
        c, d = chunk_line("c", messageId="1"), chunk_line("d", messageId="2")
        raw(b"".join([chunk_line("a"), stranger, chunk_line("b"), thought, c, {beside}, d]))
        {gate.python}
    """
    run = daemon.chat(source)
    daemon.until_text("d", run_id=run.id)
    gate.open()
    assert [item.text for item in daemon.transcript(run.id)[1:5]] == ["ab", "hm", "c", "d"]
