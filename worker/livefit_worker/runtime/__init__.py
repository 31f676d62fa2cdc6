"""A worker: its poll loop, a task for each partition, and the checkpoint that commits them."""
