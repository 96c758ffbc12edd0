"""Signing in to an ACP agent."""

import json
import stat

import pexpect
import pytest

from tests.support.daemon import BIN, scripted
from tests.support.wire import is_running, refused

KEY = "sk-very-secret-0123456789"
AGENT = """
mark = os.path.expanduser("~/login/done")
if "--login" in sys.argv:
    print("pid", os.getpid(), "for", os.environ.get("WHO"), os.isatty(0), flush=True)
    word = open("/dev/tty").readline().strip()
    print("columns", os.get_terminal_size().columns, flush=True)
    if word != "open-sesame-42":
        sys.exit(3)
    open(mark, "w")
    sys.exit()
AUTH_METHODS = [
    {"id": "device", "name": "Device code"},
    {"id": "tui", "name": "Log in", "type": "terminal", "args": ["--login"], "env": {"WHO": "me"}},
    {"id": "odd", "name": "From a later version", "type": "telepathy"},
]
def signed_in():
    return "MY_KEY" in os.environ or bool(os.listdir(os.path.dirname(mark)))
def authenticate():
    visit = {"mode": "url", "url": "https://issuer.test/device", "elicitationId": "1"}
    request("elicitation/create", message="Enter WXYZ-9876 there.", **visit)
    if elicit("Then paste its answer.", code={"type": "string"})["content"]["code"] == "code-5555":
        open(mark, "w")
"""


@pytest.fixture
def daemon(start_daemon, idle_daemon):
    (idle_daemon.root / "home/login").mkdir()
    backend = scripted(
        AGENT,
        key_variables=["MY_KEY"],
        credentials_file="~/login/auth.json",
        login_command=["sh", "-c", "read word && touch ~/login/$word"],
        state=["~/received.jsonl", "~/login/"],
        max_runs=1,
    )
    profiles = {"hasty": {"backend": "scripted", "auth_timeout": 0.2}}
    profiles["boxed"] = {"backend": "scripted", "sandbox": "on"}
    return start_daemon(backends={"scripted": backend}, profiles=profiles)


def waiting(daemon, source="say('Hello.')", profile="ask"):
    run = daemon.client.run.wait(daemon.chat(source, profile).id)
    assert run.status == "waiting_auth"
    return run


def ended(daemon, run):
    return daemon.client.run.wait(run.id, until="final")


def read_until(daemon, sign_in, text):
    printed, offset = "", 0
    while text not in printed:
        output = daemon.client.terminal.read(sign_in.terminal_id, offset=offset)
        printed, offset = printed + output.text, output.next_offset
        assert text in printed or not output.ended, printed
    return printed


def test_the_methods_on_offer(daemon):
    methods = daemon.client.auth.methods(backend_id="scripted").items
    assert [(method.id, method.kind) for method in methods] == [
        ("agent:device", "browser"),
        ("agent:tui", "terminal"),
        ("key:MY_KEY", "secret"),
        ("file", "file"),
        ("login", "terminal"),
    ]
    assert waiting(daemon).pending[0].methods == methods


def test_a_cancelled_sign_in_changes_nothing(daemon):
    auth = daemon.client.auth
    auth.start(backend_id="scripted", method_id="key:MY_KEY", secret=KEY)
    for method in auth.methods(backend_id="scripted").items:
        since = len(daemon.logs)
        auth.cancel(auth.start(backend_id="scripted", method_id=method.id).id)
        daemon.wait_for_log("auth.finished", since, method=method.id, status="cancelled")
    assert daemon.files_holding(KEY) == ["keys/scripted.json"]
    assert not (daemon.root / "home/login/auth.json").exists()


def test_a_key_resumes_every_run_that_waits_and_is_never_shown(daemon):
    tell = """
        key = os.environ["MY_KEY"]
        print("using", key, file=sys.stderr, flush=True)
        end_call(begin_call(rawInput={"env": key}))
        for piece in (key[:14], key[14:20], key[20:]):
            say(piece)
            update("usage_update", used=len(piece), size=100)
    """
    chat, plan = waiting(daemon, tell), daemon.run_plan(daemon.agent_step("report()"))
    assert [pending.kind for pending in daemon.client.inbox.list().items] == ["auth", "auth"]
    sign_in = daemon.client.auth.start(run_id=chat.id, method_id="key:MY_KEY")
    sign_in = daemon.client.auth.submit(sign_in.id, secret="two words")
    assert sign_in.status == "waiting" and "one word" in sign_in.error
    assert daemon.client.auth.submit(sign_in.id, secret=f" {KEY}\n").status == "succeeded"

    assert ended(daemon, chat).output_text == "sk-very-secr*************"
    plan = daemon.client.plan.wait(plan.id, until="final")
    assert (plan.status, plan.steps[0].attempts) == ("completed", 1)
    assert daemon.client.run.log(chat.id).text == "using [secret]\n"
    assert daemon.files_holding(KEY) == ["keys/scripted.json"]
    assert stat.S_IMODE((daemon.state / "keys/scripted.json").stat().st_mode) == 0o600

    daemon.restart()
    assert daemon.finished_chat("say(os.environ['MY_KEY'])").output_text == "[secret]"
    daemon.client.auth.forget("scripted")
    assert waiting(daemon) and daemon.files_holding(KEY) == []


@pytest.mark.parametrize("acted", [False, True])
def test_a_turn_that_is_refused_goes_on_after_the_sign_in(daemon, acted):
    (daemon.root / "home/login/done").touch()
    daemon.when_resumed("report('went on')")
    source = f"""
        if "MY_KEY" in os.environ:
            report("began again")
        else:
            if {acted}:
                end_call(begin_call())
            refuse_for_auth(prompt_id)
            threading.Event().wait()
    """
    plan = daemon.run_plan(daemon.agent_step(source))
    daemon.client.auth.start(backend_id="scripted", method_id="key:MY_KEY", secret=KEY)
    [step] = daemon.client.plan.wait(plan.id, until="final").steps
    assert (step.summary, step.iterations) == (("went on", 2) if acted else ("began again", 1))
    prompts = [item for item in daemon.transcript(step.run_id, "message") if item.role == "user"]
    assert len(prompts) == 1 + acted


def test_the_agents_own_method_gives_a_url_and_a_code(daemon):
    run = waiting(daemon)
    sign_in = daemon.client.auth.start(run_id=run.id, method_id="agent:device")
    assert (sign_in.url, sign_in.user_code) == ("https://issuer.test/device", "WXYZ-9876")
    while sign_in.takes is None:
        sign_in = daemon.client.auth.wait(sign_in.id, version=sign_in.version)
    assert daemon.client.auth.start(run_id=run.id, method_id="agent:device").id == sign_in.id
    assert daemon.client.auth.submit(sign_in.id, secret="code-5555").status == "succeeded"
    assert ended(daemon, run).output_text == "Hello."
    assert daemon.files_holding("code-5555") == daemon.files_holding("WXYZ-9876") == []


def test_a_credentials_file_is_private_and_the_old_one_is_kept(daemon):
    run, path = waiting(daemon), daemon.root / "home/login/auth.json"
    path.write_text("older")
    sign_in = daemon.client.auth.start(run_id=run.id, method_id="file", credentials={"a": "{oops"})
    assert "auth.json cannot be used" in sign_in.error
    text = json.dumps({"access_token": KEY})
    assert daemon.client.auth.submit(sign_in.id, credentials={"auth.json": text}).final
    assert ended(daemon, run).status == "completed"
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (text, 0o600)
    assert path.with_name("auth.json.replaced").read_text() == "older"
    assert daemon.files_holding(KEY) == []


@pytest.mark.parametrize("profile", ["ask", "boxed"])
def test_typing_into_the_inline_terminal(daemon, profile):
    run, client = waiting(daemon, profile=profile), daemon.client
    for typed, status in (("wrong", "failed"), ("open-sesame-42", "succeeded")):
        sign_in = client.auth.start(run_id=run.id, method_id="agent:tui")
        read_until(daemon, sign_in, "for me True")
        client.terminal.resize(sign_in.terminal_id, columns=132, rows=40)
        client.terminal.write(sign_in.terminal_id, text=f"{typed}\r")
        assert client.auth.wait(sign_in.id).status == status
        output = client.terminal.read(sign_in.terminal_id)
        assert "columns 132" in output.text and output.ended
        assert output.exit_code == (3 if typed == "wrong" else 0)
    with refused("invalid_state"):
        client.terminal.write(sign_in.terminal_id, text="more")
    assert ended(daemon, run).status == "completed"
    assert daemon.files_holding("open-sesame-42") == []


def test_cancelling_a_sign_in_ends_its_command(daemon):
    sign_in = daemon.client.auth.start(backend_id="scripted", method_id="agent:tui")
    pid = read_until(daemon, sign_in, "True").split()[1]
    assert daemon.client.auth.cancel(sign_in.id).status == "cancelled"
    daemon.wait_for_log("auth.finished")
    assert not is_running(pid)


def test_every_way_out_of_waiting(daemon):
    hasty = ended(daemon, daemon.chat("", "hasty"))
    assert (hasty.status, hasty.error.kind) == ("failed", "auth_required")
    with refused("invalid_state", "does not wait"):
        daemon.client.auth.methods(run_id=hasty.id)
    assert daemon.client.run.cancel(waiting(daemon).id).status == "cancelled"
    parted, kept = daemon.client.run.disconnect(waiting(daemon).id), waiting(daemon)
    assert parted.status == "disconnected"

    (daemon.root / "home/login/by-hand").touch()
    for run in (kept, parted):
        daemon.client.run.connect(run.id)
        assert ended(daemon, run).output_text == "Hello."


def test_pilotctl_reads_a_key_from_standard_input(daemon):
    run = waiting(daemon)
    listed = daemon.pilotctl("auth")
    assert listed.returncode == 3 and "key:MY_KEY" in listed.stdout
    done = daemon.pilotctl("auth", "--method", "key:MY_KEY", input=f"{KEY}\n")
    assert (done.returncode, ended(daemon, run).status) == (0, "completed")


@pytest.mark.parametrize(
    ("choice", "prompt", "typed"),
    [
        ("1", "stays hidden", "code-5555"),
        ("2", "for me True", "open-sesame-42"),
        ("3", "stays hidden", KEY),
        ("5", "Follow the steps", "done"),
    ],
)
def test_pilotctl_signs_in_while_it_follows_a_run(daemon, choice, prompt, typed):
    words = ["run", daemon.script("say('Hello.')")]
    options = {"env": daemon.env, "cwd": daemon.workspace, "encoding": "utf-8"}
    with pexpect.spawn(str(BIN / "pilotctl"), words, **options) as screen:
        screen.expect("Sign in with:")
        screen.sendline(choice)
        screen.expect(prompt)
        screen.sendline(typed)
        screen.expect("Hello.")
        assert prompt != "stays hidden" or typed not in screen.before
