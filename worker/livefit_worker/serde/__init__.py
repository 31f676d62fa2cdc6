"""Messages to columns: JSON, Avro, and the envelopes around them."""
