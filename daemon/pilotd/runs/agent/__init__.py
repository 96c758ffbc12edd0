"""Runs that an agent carries out, by taking turns."""
