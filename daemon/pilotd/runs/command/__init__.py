"""Runs that are one shell command."""
