"""Plans: their graph, their planner and their scheduler."""
