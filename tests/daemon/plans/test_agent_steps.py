"""No step is completed without saying so and passing its check, and none passes its cap."""

import pytest

from tests.support.daemon import statuses

LOOP = """
    n = 0
    while write(f"n{n}"):
        n += 1
    report("claims success anyway")
"""


def prompts(daemon, step):
    return [item.text for item in daemon.transcript(step.run_id, "message") if item.role == "user"]


def test_a_step_is_told_the_goal_and_its_dependencies_summaries_alone(daemon):
    plan = daemon.run_plan(
        daemon.agent_step("report('alpha-summary')", id="a"),
        {"id": "b", "command": "echo beta-output"},
        daemon.agent_step("report('gamma-summary')", id="c"),
        daemon.agent_step("report()", id="d", depends_on=["a", "b"], tool_hint="the-hint"),
        goal="the-goal",
        profile="ask",
    )
    [prompt] = prompts(daemon, plan.steps[3])
    assert all(part in prompt for part in ("the-goal", "alpha-summary", "beta-output", "the-hint"))
    assert "gamma-summary" not in prompt


@pytest.mark.parametrize(
    "source",
    [
        "",
        "say('All done!')",
        "say({'status': 'done', 'summary': 's'})",
        "while True: say(prompt); end_turn()",
    ],
)
def test_a_turn_without_a_report_proves_nothing(daemon, source):
    after = {"id": "b", "command": "true", "depends_on": ["a"]}
    plan = daemon.run_plan(daemon.agent_step(source), after, profile="ask", on_failure="fail")
    assert statuses(plan) == {"a": "failed", "b": "blocked"}
    assert (plan.steps[0].error.kind, plan.steps[0].iterations) == ("invalid_output", 4)


def test_a_bad_report_is_repaired_and_every_candidate_is_kept(daemon):
    step = daemon.agent_step("say({'status': 'completed'}); end_turn(); report('mended')")
    [step] = daemon.run_plan(step, profile="ask").steps
    assert (step.status, step.summary) == ("completed", "mended")
    revisions = daemon.transcript(step.run_id, "revision")
    assert [revision.status for revision in revisions] == ["invalid", "valid"]
    assert revisions[0].errors == ['"summary" is required.']
    assert revisions[0].errors[0] in prompts(daemon, step)[1]


def test_a_reported_failure_fails_the_step_without_its_check(daemon):
    step = daemon.agent_step("report('no compiler', 'failed')", check="touch checked")
    [step] = daemon.run_plan(step, profile="ask", on_failure="fail").steps
    assert (step.error.kind, step.summary) == ("reported_failure", "no compiler")
    assert not (daemon.plans_folder() / "checked").exists()


def test_a_failed_checks_output_goes_back_to_the_agent(daemon):
    source = "report(); end_turn(); write('wanted'); report('second try')"
    step = daemon.agent_step(source, check="test -f wanted || { echo miss''ing >&2; exit 1; }")
    [step] = daemon.run_plan(step, profile="edit").steps
    assert (step.status, step.summary, step.iterations) == ("completed", "second try", 2)
    assert "missing" in prompts(daemon, step)[1]


def test_a_check_that_never_passes_uses_up_the_iterations(daemon):
    step = daemon.agent_step("while True: report(); end_turn()", check="echo >> checks; false")
    [step] = daemon.run_plan(step, profile="ask", on_failure="fail").steps
    assert (step.error.kind, step.iterations, step.summary) == ("check_failed", 10, None)
    assert (daemon.plans_folder() / "checks").read_text() == "\n" * 10


@pytest.mark.parametrize("cap", [None, 3])
def test_the_cap_is_held_at_the_permission_gate(daemon, cap):
    step = daemon.agent_step(LOOP)
    [step] = daemon.run_plan(step, profile="auto", max_iterations=cap, on_failure="fail").steps
    assert (step.status, step.error.kind, step.iterations) == ("failed", "iteration_cap", cap or 10)
    assert len(list(daemon.plans_folder().iterdir())) == (cap or 10)
    last = daemon.client.permission.list(run_id=step.run_id).items[-1]
    assert (last.status, last.rule) == ("withdrawn", "iteration_cap")


@pytest.mark.parametrize(
    "one_round",
    [
        "end_call(begin_call())",
        "update('tool_call_update', toolCallId=begin_call(), status='failed', locations=[{}, 5])",
        "update('tool_call', toolCallId='same', title='t'); end_call('same')",
        "update('tool_call', toolCallId=str(n), title='t', status='completed')",
        "request('session/request_permission', toolCall={'toolCallId': str(n)}, options=OPTIONS)",
        "request('session/request_permission', toolCall={'toolCallId': 'same'}, options=OPTIONS)",
    ],
)
def test_rounds_are_counted_however_an_agent_shows_them(daemon, one_round):
    steps = [
        daemon.agent_step(f"for n in range({rounds}): {one_round}\nreport()", id=str(rounds))
        for rounds in (10, 11)
    ]
    plan = daemon.run_plan(*steps, profile="auto", on_failure="fail")
    assert statuses(plan) == {"10": "completed", "11": "failed"}
    assert plan.steps[1].error.kind == "iteration_cap"


def test_parallel_calls_are_one_round(daemon):
    source = """
        for _ in range(2):
            for call in [begin_call() for _ in range(15)]:
                end_call(call)
        report()
    """
    assert daemon.run_plan(daemon.agent_step(source), profile="ask").steps[0].iterations == 2


def test_a_persons_retry_renews_the_iterations(daemon):
    source = """
        rounds = 2 if os.path.exists("second") else 3
        open("second", "w").close()
        for _ in range(rounds):
            end_call(begin_call())
        report()
    """
    plan = daemon.run_plan(daemon.agent_step(source), profile="ask", max_iterations=2)
    assert plan.steps[0].error.kind == "iteration_cap"
    daemon.client.plan.resolve(plan.id, action="retry")
    assert daemon.client.plan.wait(plan.id).status == "completed"


def test_only_the_config_raises_the_cap(start_daemon):
    daemon = start_daemon(limits={"max_iterations": 12})
    daemon.run_plan(daemon.agent_step(LOOP), profile="auto", on_failure="fail")
    assert len(list(daemon.plans_folder().iterdir())) == 12


@pytest.mark.parametrize("stop_reason", ["end_turn", "cancelled"])
def test_a_step_goes_on_after_a_denial_that_ended_its_turn(daemon, stop_reason):
    source = f"for _ in range(5): ask(command='rm -r x'); end_turn({stop_reason!r})\nreport()"
    [step] = daemon.run_plan(daemon.agent_step(source), profile="read_only").steps
    assert step.status == "completed"
    assert "rm -r x" in prompts(daemon, step)[1]


@pytest.mark.parametrize(
    "answer",
    [
        '{"status": "failed", "summary": "expected {"status": "completed", "summary": "ok"} here"}',
        '{"status": "completed", "summary": "ok"} is due. {"status": "failed", "summary": ""x""}',
        '{"status": "completed", "summary": "ok"} No, wait. {"status": "failed"}',
    ],
)
def test_a_malformed_report_of_failure_is_not_passed_over(daemon, answer):
    step = daemon.agent_step(f"say({answer!r}); end_turn(); report('as I said', 'failed')")
    [step] = daemon.run_plan(step, profile="ask", on_failure="fail").steps
    assert (step.status, step.summary) == ("failed", "as I said")


def test_a_call_that_never_ends_does_not_switch_the_cap_off(daemon):
    step = daemon.agent_step("\n    begin_call()" + LOOP)
    [step] = daemon.run_plan(step, profile="auto", on_failure="fail").steps
    assert (step.error.kind, len(list(daemon.plans_folder().iterdir()))) == ("iteration_cap", 20)
