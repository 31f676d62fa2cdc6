"""The `livefit` command."""
