"""The life of a run, its transcript and its limits."""
