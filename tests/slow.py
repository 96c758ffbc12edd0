"""Tests that `make test` leaves to `make test-long` and `make test-agents`, to stay in its time.

Each is a part of a test's id.
"""

SLOW = (
    # These are about particular agents.
    "tests/agents/test_captures.py",
    "tests/agents/test_preset_settings.py",
    "tests/contained/test_real_agents.py",
    "-npm-ordinary]",
    "-root]",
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
)
