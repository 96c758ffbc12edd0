"""Signing in to backends."""
