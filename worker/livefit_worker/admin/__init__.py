"""What `livefit send`, `record` and `reset` do."""
