"""Keeping the daemon fit to run unattended."""
