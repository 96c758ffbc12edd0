"""Skill-Runner servers, as version 0.7.9 behaves. docs/skill-runner.md lists its quirks."""
