"""Tests that `make test` leaves to `make test-long` and `make test-agents`, to stay in its time.

Each is a part of a test's id. Those that quick.py adds by name stay in all the same.
"""

SLOW = (
    # This needs code-server, and has `make test-editors`.
    "tests/editors/",
    # These are about particular agents.
    "tests/agents/test_captures.py",
    "tests/agents/test_preset_settings.py",
    "tests/contained/test_real_agents.py",
    "tests/agents/test_live.py",
    "tests/agents/test_errors.py",
    "tests/pools/test_real_agent.py",
    # These have a longer form, or start many processes.
    "test_memory_descriptors_and_processes_stay_level",
    "test_the_measures_run",
    "test_fuzzed_twins.py",
    "test_an_installed_copy_runs_the_example",
    "test_make_run_works_in_a_fresh_clone",
    "tests/contained/test_clients.py",
    "tests/skill_runner/test_explanations.py",
    "tests/skill_runner/test_sign_in.py",
    "test_however_requests_race",
    "test_fuzzed_agent.py",
    "test_endless_noise_ends_at_the_output_limit",
    "test_a_year_of_nights_in_several_zones",
    "tests/skill_runner/test_connection.py",
    "tests/daemon/plans/test_providers.py",
    "tests/daemon/auth/",
    "tests/daemon/notifications/",
    "tests/daemon/test_service.py",
    "tests/daemon/plans/test_faults.py",
    "tests/daemon/plans/test_restarts.py",
    "tests/daemon/runs/test_connections.py",
    "tests/daemon/runs/test_stopping.py",
    "tests/daemon/schedules/test_firings.py",
    "tests/daemon/store/test_durability.py",
    "tests/daemon/upkeep/test_damage.py",
    "tests/daemon/workspaces/test_git_in_copies.py",
    "test_any_parameters_get_a_result_or_a_named_error",
    "test_any_front_matter_is_refused_or_can_be_listed",
    "test_a_limit_and_the_run_that_waits_for_it_are_explained",
    "test_an_apply_that_is_killed_half_way",
    # These start pilotctl or a browser many times. Other files of their folders stay.
    *(f"tests/client/acp/test_{name}.py" for name in ("mcp_servers", "plans")),
    *(
        f"tests/client/cli/test_{name}.py"
        for name in ("in_a_terminal", "many_and_ci", "runs", "skills")
    ),
    *(f"tests/panel/test_{name}.py" for name in ("library", "opening", "overview", "prompts")),
    *(f"tests/panel/test_{name}.py" for name in ("runs", "sign_in", "typing")),
    # Other cases of the same tests stay.
    "test_no_line_that_passes_has_another_effect_when_bash_runs_it[1",
    "test_no_line_that_passes_has_another_effect_when_bash_runs_it[2",
    "has_no_serious_fault[1280-dark]",
    "has_no_serious_fault[360-light]",
)
