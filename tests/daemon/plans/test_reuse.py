"""A plan's `params` and `files`, and its report."""

import pytest

from tests.support.projects import in_copy
from tests.support.wire import refused

PARAMS = [{"name": "package", "description": "What to bump"}, {"name": "major", "default": False}]


@pytest.mark.parametrize("profile", ["boxed", "auto"])
def test_text_has_arguments_filled_in_and_commands_get_them_as_variables(daemon, profile):
    value = "x'; touch sneaked; $(touch sneaked) {{major}}"
    step = {
        "id": "a",
        "title": "Bump {{ package }} in {{template}}",
        "command": 'echo "$package $major"',
        "check": "test $major = false",
    }
    plan = daemon.run_plan(step, params=PARAMS, arguments={"package": value}, profile=profile)
    assert (plan.status, plan.steps[0].summary) == ("completed", f"{value} false")
    assert plan.steps[0].title == f"Bump {value} in {{{{template}}}}"
    assert list(daemon.workspace.iterdir()) == []


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("What to bump", {"arguments": {}}),
        ('"package"', {"arguments": {"package": "a", "pakage": "b"}}),
        ("cannot be a name", {"params": [{"name": "LD_PRELOAD"}]}),
        ("cannot be a name", {"params": [{"name": "my-name"}]}),
        ("twice", {"params": PARAMS * 2}),
        ('gets it as "$package"', {"verify": "pip install {{package}}"}),
    ],
)
def test_bad_parameters_are_refused(daemon, cause, changes):
    params = {"params": PARAMS, "arguments": {"package": "a"}, **changes}
    with refused("invalid_params", cause):
        daemon.propose({"id": "a", "command": "true"}, **params)


def test_an_agent_reads_an_attached_file_as_it_was_and_unasked(daemon, tmp_path):
    (spec := tmp_path / "spec.md").write_text("as attached")
    step = daemon.agent_step("""
        received = open(os.path.expanduser("~/received.jsonl")).read()
        [path] = set(re.findall(r'file://([^"]+/spec.md)', received))
        report(f"{ask('read', path=path)} {open(path).read()}")
    """)
    plan = daemon.propose(step, profile="offline", files=[spec], isolation="copy")
    spec.unlink()
    daemon.client.plan.approve(plan.id, revision=1)
    assert daemon.client.plan.wait(plan.id).steps[0].summary == "yes as attached"


def test_the_report_tells_it_all_and_keeps_an_agents_text_as_text(daemon):
    step = daemon.agent_step(
        """
        write("new.py", "1\\n")
        learned = {"name": "find-tides", "description": "Find the tides.", "method": "Look."}
        say({"status": "completed", "summary": "```\\n# Closes #1 @you", "learned": learned})
        """,
        title="<img src=x>",
        check="test -e new.py",
    )
    plan = daemon.run_plan(step, profile="edit", isolation="copy", goal="Tides", verify="true")
    report = daemon.client.plan.report(plan.id).markdown
    for part in (
        "# Tides\n",
        f"revision 1 by `{plan.approvals[0].by}`",
        "**Verify:** `true` passed",
        "**Cost:** unknown",
        "### 1. `<img src=x>`",
        "Check: `test -e new.py` passed",
        "````text\n```\n# Closes #1 @you\n````",
        "- `new.py`: added, +1 -0",
        "## Skills learned\n\n- `find-tides`",
    ):
        assert part in report


def test_the_report_of_a_large_plan_fits_a_pull_request(daemon):
    plan = in_copy(daemon, "seq 2000 | xargs touch", *["seq 2000"] * 20, profile=None)
    report = daemon.client.plan.report(plan.id).markdown
    assert len(report) < 65_536 and report.count(" more.") == 2
