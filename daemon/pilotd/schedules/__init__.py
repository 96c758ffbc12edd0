"""Timers that start runs and plans."""
