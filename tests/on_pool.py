"""`--on-pool` runs the tests of plans with their steps on a pool. These parts of ids say which."""

FOLDER = "tests/daemon/plans/"
LEFT_OUT = (
    # They need the isolation `none`.
    "test_a_workspace_that_vanishes_fails_the_step",
    # A planner notes in the project that it has run, and nothing of a planner's comes home.
    "test_drafting_and_deciding_go_on_after_a_crash",
    "test_cancelling_the_planners_run_escalates_and_a_retry_drafts_again",
    # On a pool, a restart costs a step its conversation and its files, as tests/pools shows.
    "test_restarts.py",
    "test_a_damaged_record_of_a_copy_loses_no_work",
    "test_a_plan_goes_on_by_itself_after_a_crash",
    # Their plans name no pool.
    "test_the_planner_is_told_the_same_and_offered_only_what_is_possible",
    "test_it_is_the_default_only_for_a_goal_whose_steps_may_run_side_by_side",
    # They are about what the daemon stores of many steps.
    "test_large_plans.py",
)
# Where their steps run makes little difference to these, so they need `--long`.
LONG = ("test_delivery.py", "test_reuse.py", "test_revisions.py")


def suits_pool(item):
    if not item.nodeid.startswith(FOLDER):
        return True
    is_long, params = item.config.option.long, getattr(item, "callspec", None)
    # Random cases are many, and slower there.
    case = params.params.get("seed", params.params.get("case", 0)) if params else 0
    return (
        {"daemon", "idle_daemon"} & {*item.fixturenames}
        and case < (10 if is_long else 2)
        and not any(part in item.nodeid for part in (*LEFT_OUT, *(() if is_long else LONG)))
    )
