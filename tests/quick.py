"""Which tests `make test-quick` runs: those in tests/daemon that start no daemon of their own.

The two lists hold the exceptions, each as a part of a test's id.
"""

LEFT_OUT = (
    # Slow.
    "/test_fuzzed_",
    "test_git_in_copies.py",
    "test_refreshing.py",
    "test_pilotctl_",
    "test_no_line_that_passes_has_another_effect",
    "test_no_prefix_grant_passes",
    "test_a_check_that_would_hang_or_crash",
    # These need Node or systemd.
    "test_ordinary_work_succeeds",
    "test_a_package_of_a_monorepo",
    "test_service.py",
)
# For the parts of the daemon that the rule would miss.
ADDED = (
    "test_a_key_resumes_every_run",
    "test_a_signed_webhook",
    "test_pruning_spares",
    "test_every_event_that_a_client_saw",
    "test_a_proposed_plan_still_waits",
    "test_each_firing_runs",
    "test_health_needs_no_token",
    "test_a_reload_applies",
    "test_doctor_says",
    "test_a_job_is_an_ordinary_run",
)


def is_added(item):
    return any(part in item.nodeid for part in ADDED)


def is_quick(item):
    return is_added(item) or (
        item.nodeid.startswith("tests/daemon/")
        and "idle_daemon" not in item.fixturenames
        and not any(part in item.nodeid for part in LEFT_OUT)
    )
