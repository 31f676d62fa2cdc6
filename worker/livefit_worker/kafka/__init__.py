"""A Kafka client that moves whole record batches. It knows no model."""
