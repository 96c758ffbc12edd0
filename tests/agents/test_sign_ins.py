"""Each way to sign in that is offered, as far as it can be taken with no provider."""

import json
import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.agents.recipes import RECIPES
from tests.agents.test_live import rule, start
from tests.support.scripted_model import Handler

pytestmark = pytest.mark.timeout(300)

SECRET = "sk-from-the-file-0123456789"


def waiting_run(agent, model):
    model.answer({"when": {"key": SECRET}, "text": "Signed in."}, {"status": 401})
    run = agent.daemon.client.run.wait(start(agent, "HELLO").id)
    assert run.status == "waiting_auth", run.error
    return run


def import_file(agent, run, name, content):
    """Returns the run once it has ended, or needs a sign-in again."""
    client = agent.daemon.client
    text = content if isinstance(content, str) else json.dumps(content)
    sign_in = client.auth.start(run_id=run.id, method_id="file", credentials={name: text})
    while not sign_in.final:
        sign_in = client.auth.wait(sign_in.id, version=sign_in.version)
    assert sign_in.status == "succeeded", sign_in.error
    agent.daemon.until_status(run, "queued")
    return client.run.wait(run.id)


@pytest.mark.only("opencode", "claude", "codex", "vibe")
def test_an_imported_file_signs_in(agent_name, idle_daemon, model):
    agent = RECIPES[agent_name](idle_daemon, model.url, keyless=True)
    # The scripted provider has to take its key from the file, as the usual providers do.
    for path, settings in list(agent.settings.items()):
        if agent_name == "opencode":
            del settings["provider"]["scripted"]["options"]["apiKey"]
        elif agent_name == "codex":
            provider = settings["model_providers"]["scripted"]
            provider["requires_openai_auth"] = bool(provider.pop("env_key"))
        agent.keep(str(path), settings)
    oauth = {"accessToken": SECRET, "expiresAt": 2**42, "scopes": ["user:inference"]}
    name, content = {
        "opencode": ("auth.json", {"scripted": {"type": "api", "key": SECRET}}),
        "claude": (".credentials.json", {"claudeAiOauth": oauth}),
        "codex": ("auth.json", {"OPENAI_API_KEY": SECRET}),
        "vibe": (".env", f"MISTRAL_API_KEY={SECRET}\n"),
    }[agent_name]
    run = import_file(agent, waiting_run(agent.start(), model), name, content)
    assert run.status == "completed" and run.output_text.endswith("Signed in.")


class GoogleAccounts(Handler):
    """Stands in for the token service, and for the service that signed-in users' prompts go to."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/token":
            self.send_json(200, {"access_token": SECRET, "expires_in": 3600})
        elif SECRET not in self.headers.get("Authorization", ""):
            self.fail(401, "no such account")
        elif "streamGenerateContent" in self.path:
            content = {"role": "model", "parts": [{"text": "Signed in."}]}
            event = {"response": {"candidates": [{"content": content, "finishReason": "STOP"}]}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        else:
            self.send_json(
                200, {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "p"}
            )


@pytest.mark.only("gemini")
@pytest.mark.parametrize("chosen_before", [True, False])
def test_geminis_imported_file_signs_in(agent_name, idle_daemon, model, chosen_before):
    """The file is of the one kind that names its token service, so that can be on loopback."""
    agent = RECIPES[agent_name](idle_daemon, model.url, keyless=True)
    [(path, settings)] = agent.settings.items()
    if not chosen_before:
        del settings["security"], idle_daemon.env["GOOGLE_GEMINI_BASE_URL"]
    path.write_text(f"// The user's own remark\n{json.dumps(settings)}")
    with ThreadingHTTPServer(("127.0.0.1", 0), GoogleAccounts) as google:
        threading.Thread(target=google.serve_forever, args=[0.05], daemon=True).start()
        url = idle_daemon.env["CODE_ASSIST_ENDPOINT"] = f"http://127.0.0.1:{google.server_port}"
        content = {"type": "external_account_authorized_user", "token_url": f"{url}/token"}
        content |= dict.fromkeys(("client_id", "client_secret", "refresh_token"), "made-up")
        try:
            run = import_file(agent, waiting_run(agent.start(), model), "oauth_creds.json", content)
        finally:
            google.shutdown()
    assert (run.status, run.output_text) == ("completed", "Signed in.")
    assert "The user's own remark" in path.read_text()


@pytest.mark.only("qwen")
def test_qwens_ended_tier_is_not_offered(keyless_agent, model):
    methods = waiting_run(keyless_agent, model).pending[0].methods
    assert [method.id for method in methods] == ["key:OPENAI_API_KEY"]


@pytest.mark.only("claude")
@pytest.mark.parametrize("before", [None, {"theme": "light"}], ids=["new", "existing"])
def test_claude_writes_its_file_in_the_home_folder_from_the_sandbox(idle_agent, model, before):
    agent, path = idle_agent, idle_agent.home / ".claude.json"
    if before:
        path.write_text(json.dumps(before))
    model.answer(rule("HELLO", 0, tool_calls=agent.shell("touch ~/stray")))
    run = agent.start().daemon.client.run.wait(start(agent, "HELLO", profile="auto").id)
    assert (run.status, run.sandboxed) == ("completed", True)
    after = json.loads(path.read_text())
    assert after.items() > (before or {}).items()
    assert not (agent.home / "stray").exists()


@pytest.mark.only("claude")
def test_claude_uses_a_console_sign_in(agent_name, idle_daemon, model):
    agent = RECIPES[agent_name](idle_daemon, model.url, keyless=True)
    agent.keep(".claude.json", {"primaryApiKey": SECRET})
    model.answer({"when": {"key": SECRET}, "text": "Signed in."}, {"status": 401})
    run = agent.start().daemon.client.run.wait(start(agent, "HELLO").id)
    assert run.output_text == "Signed in."
