"""Tests that `make test` leaves to `make test-long` and `make test-agents`, to stay in its time.

Each is a part of a test's id.
"""

SLOW = (
    # The real agents, or a longer run of the same test, show the same there.
    "test_a_reconnect_repeats_nothing",
    "-root]",
    "test_memory_descriptors_and_processes_stay_level",
    "test_the_measures_run",
    "test_fuzzed_twins.py",
    "test_an_installed_copy_runs_the_example[git]",
    # These wait out a real timeout.
    "test_a_server_that_says_nothing_shows_at_the_first_timeout",
)
