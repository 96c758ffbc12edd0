"""A daemon that holds work of every kind, with content such as a real project would have."""

from types import SimpleNamespace

from tests.support.projects import repository
from tests.support.skills import write_skill

PRICES = """from decimal import Decimal


def total(items, tax=Decimal("0.2")):
    \"\"\"The price of a basket.\"\"\"
    net = sum(item.price for item in items)
    return net * (1 + tax)
"""
MENDED = PRICES.replace("item.price for", "item.price * item.count for").replace(
    "net * (1 + tax)", '(net * (1 + tax)).quantize(Decimal("0.01"))'
)
ANSWER = """The `assets` target is **phony**, so all 412 images are compressed on every build.

| Target | Seconds |
|---|--:|
| assets | 94 |
| docs | 6 |

1. Replace it with a pattern rule:
   ```makefile
   build/%.png: assets/%.png
   \toptipng -out $@ $<
   ```
2. Time the build again. See [the manual](https://www.gnu.org/software/make/manual/)."""
GRAPH = {
    "Survey the models": [],
    "Port the settings": [0],
    "Port the order models": [0],
    "Port the user models": [0],
    "Update the API schemas": [2, 3],
    "Run the whole suite": [1, 4],
}


def fill(daemon):
    """Returns the work, by name."""
    for name in ("blog", "shop"):
        daemon.workspace = daemon.root / "home" / name
        (daemon.workspace / "src").mkdir(parents=True)
        (daemon.workspace / "src/prices.py").write_text(PRICES)
        repository(daemon, "echo '# Shop' > README.md")
        if name == "blog":
            failed = _overnight(daemon)
    return SimpleNamespace(
        failed=failed,
        stuck=_stuck(daemon),
        changed=_changed(daemon),
        revised=_revised(daemon),
        chat=_chat(daemon),
        question=_question(daemon),
        large=_large(daemon),
        running=_running(daemon),
        skill=_library(daemon),
    )


def _overnight(daemon):
    step = {"id": "links", "title": "Check the links", "command": "echo '3 links are dead'; exit 1"}
    return daemon.run_plan(step, title="Nightly link check", on_failure="fail")


def _stuck(daemon):
    broken = "printf '\\033[31mFAILED\\033[0m test_cart.py::test_empty\\n'; exit 1"
    steps = [{"id": "lock", "title": "Raise the versions", "command": "true"}]
    for part in ("cart", "checkout", "search", "mail"):
        command = "true" if part == "mail" else broken
        steps += [{"id": part, "title": f"Test {part}", "command": command, "depends_on": ["lock"]}]
    return daemon.run_plan(*steps, title="Upgrade the dependencies", on_failure="escalate")


def _changed(daemon):
    mend = f"cat > src/prices.py <<'END'\n{MENDED}END"
    test = "printf 'def test_total():\\n    assert total([]) == 0\\n' > test_prices.py"
    steps = [
        {"id": "mend", "title": "Count each item", "command": mend},
        {"id": "test", "title": "Test it", "command": test, "depends_on": ["mend"]},
    ]
    return daemon.run_plan(*steps, title="Mend the basket's total", isolation="copy")


def _revised(daemon):
    flag = {"id": "flag", "title": "Add the flag", "check": "pytest tests/test_cli.py"}
    flag["instruction"] = "Add --json to the report command."
    docs = {"id": "docs", "title": "Document it", "depends_on": ["flag"]}
    plan = daemon.propose(flag, title="Add a --json flag", profile="edit", isolation="copy")
    flag |= {"instruction": "Add --json to every command.", "check": None}
    return daemon.client.plan.edit(plan.id, revision=1, steps=[flag, docs], verify="make test")


def _chat(daemon):
    daemon.when_resumed(f"""
        update("agent_thought_chunk", content=dict(type="text", text="It may rebuild everything."))
        for path in ("Makefile", "scripts/assets.py"):
            end_call(begin_call(rawInput=dict(path=path)))
        ask(command="du -sh assets && identify assets/logo.png")
        update("usage_update", used=61_000, size=200_000, cost=dict(amount=0.42, currency="USD"))
        say({ANSWER!r})
        ask(command="time make build")
    """)
    runs, permissions = daemon.client.run, daemon.client.permission
    given = {"workspace": daemon.workspace, "profile": "ask", "interactive": True}
    run = runs.wait(runs.start(prompt="Why is the build slow?", **given).id)
    permissions.decide(run.pending[0].id, decision="allow", remember="workspace")
    return runs.wait(run.id)


def _question(daemon):
    daemon.when_resumed("""
        parts = dict(type="array", title="Parts", items=dict(enum=["Cart", "Search", "Mail"]))
        port = dict(type="integer", title="Port", default=8000)
        elicit("What should the **staging** site have?", ["port"], parts=parts, port=port)
    """)
    given = {"workspace": daemon.workspace, "profile": "ask", "interactive": True}
    return daemon.client.run.wait(daemon.client.run.start(prompt="Set up staging", **given).id)


def _large(daemon):
    steps = [{"id": "lock", "title": "Raise the versions", "command": "true"}]
    for number in range(12):
        after = "lock"
        for verb in ("Port", "Test", "Document", "Release"):
            name, title = f"{verb.lower()}{number}", f"{verb} package {number + 1}"
            steps.append({"id": name, "title": title, "command": "true", "depends_on": [after]})
            after = name
    releases = [step["id"] for step in steps[4::4]]
    steps.append({"id": "all", "title": "Announce it", "command": "true", "depends_on": releases})
    return daemon.propose(*steps, title="Release all packages", isolation="copy")


def _running(daemon):
    daemon.when_resumed("""
        for path in ("src/models.py", "src/settings.py"):
            end_call(begin_call(rawInput=dict(path=path)))
            say(f"`{path}` uses `validator`, which becomes `field_validator`.\\n")
        if "Keep their" in prompt:
            begin_call("edit", rawInput=dict(path="src/models.py"))
            cancelled.wait()
        report("Found 14 models in 3 modules.")
    """)
    steps = [
        {"id": f"s{n}", "title": title, "depends_on": [f"s{one}" for one in after]}
        for n, (title, after) in enumerate(GRAPH.items())
    ]
    for step in steps[2:4]:
        step["instruction"] = "Move these models to pydantic 2. Keep their JSON as it is."
        step["check"] = "pytest -q tests/test_models.py"
    settings = {"profile": "auto", "max_parallel": 3, "isolation": "per_step"}
    plan = daemon.approved(*steps, title="Upgrade to pydantic 2", **settings)
    for wanted in (("s1", "completed", 0), ("s2", "running", 3), ("s3", "running", 3)):
        daemon.until(
            lambda event, wanted=wanted: (
                (step := event.data.step)
                and (step.id, step.status) == wanted[:2]
                and step.iterations >= wanted[2]
            ),
            plan_id=plan.id,
        )
    return plan


def _library(daemon):
    body = "Read the file, and answer with:\n\n- its **thesis**\n- three facts"
    about = "Summarize a paper in a few sentences"
    folder = write_skill(daemon.root, "summarize", body, about, execution_modes=["auto"])
    daemon.client.skill.import_(path=folder)
    method = {"description": "Build the docs with no network", "body": "Run `make docs OFFLINE=1`."}
    daemon.client.skill.save(
        name="build-docs", workspace=daemon.workspace, scope="learned", **method
    )
    plan = {
        "workspace": str(daemon.workspace),
        "goal": "Upgrade what is outdated",
        "profile": "edit",
    }
    daemon.client.schedule.create(title="Nightly upgrade", cron="30 2 * * *", plan=plan)
    return "summarize"
