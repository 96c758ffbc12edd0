"""Runs whose work is a job on a server."""
