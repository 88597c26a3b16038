"""Training a map: the loop, its optimisers, and the shots that the result needs."""
