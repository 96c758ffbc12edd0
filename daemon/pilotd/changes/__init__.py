"""What a plan or a chat has changed in its copy, until that is applied or discarded."""
