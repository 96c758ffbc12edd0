"""pilotctl."""
