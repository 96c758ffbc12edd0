"""Other machines for runs. An engine places a worker, and one link to that carries everything."""
