"""What carries out a run. Wire types of backends stay in here."""
