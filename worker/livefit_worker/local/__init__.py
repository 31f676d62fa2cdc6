"""A throwaway Apache Kafka and sample data, for demos and tests."""
