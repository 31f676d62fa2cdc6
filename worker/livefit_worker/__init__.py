"""livefit's command line, file replay and Kafka worker."""
