"""Tests that `make test` leaves to `make test-long` and `make test-agents`, to stay in its time.

Each is a part of a test's id.
"""

SLOW = (
    # This needs code-server, and has `make test-editors`.
    "tests/editors/",
    # These are about particular agents.
    "tests/agents/test_captures.py",
    "tests/agents/test_preset_settings.py",
    "tests/contained/test_real_agents.py",
    "-npm-ordinary]",
    "-root]",
    "test_cap[opencode]",
    # These have a longer form, or start many processes.
    "test_memory_descriptors_and_processes_stay_level",
    "test_the_measures_run",
    "test_fuzzed_twins.py",
    "test_an_installed_copy_runs_the_example[git]",
    "test_make_run_works_in_a_fresh_clone",
    "tests/contained/test_clients.py",
    "tests/skill_runner/test_explanations.py",
    "tests/skill_runner/test_sign_in.py",
    "test_however_requests_race",
    "test_fuzzed_agent.py",
    "test_endless_noise_ends_at_the_output_limit",
    "test_a_year_of_nights_in_several_zones",
    "test_a_kill_on_either_side_of_the_claim",
    "tests/skill_runner/test_connection.py",
    "tests/daemon/plans/test_providers.py",
    "tests/daemon/auth/",
    "test_any_parameters_get_a_result_or_a_named_error",
    "test_any_front_matter_is_refused_or_can_be_listed",
    "test_a_restored_step_does_not_take_its_old_files",
    "test_a_restore_refuses_a_running_daemon",
    "test_a_limit_and_the_run_that_waits_for_it_are_explained",
    # Other cases of the same tests stay.
    "test_no_line_that_passes_has_another_effect_when_bash_runs_it[1",
    "test_no_line_that_passes_has_another_effect_when_bash_runs_it[2",
    "spends_no_attempt[15]",
    "acknowledges_nothing_and_exits[database",
    "acknowledges_nothing_and_exits[log",
    "refused_untouched_and_restored[index",
    "refused_untouched_and_restored[cut",
    "refused_untouched_and_restored[deleted",
    "at_another_path[mv-on",
    "at_another_path[restore-off",
    "a_large_database",
    "at_another_path[mv-off",
    "a_queued_reply_is_kept[15]",
    "has_no_serious_fault[1280-dark]",
    "has_no_serious_fault[360-light]",
    "it_gave_up_on_is_back[Second]",
)
