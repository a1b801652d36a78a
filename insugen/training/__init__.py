"""The training loop, the data that feeds it, and a task for each kind of network."""
