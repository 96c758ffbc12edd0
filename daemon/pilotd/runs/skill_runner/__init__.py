"""Runs whose work is a job on a Skill-Runner server."""
