"""The copies that plans work in: making them, their snapshots, and applying their changes."""
