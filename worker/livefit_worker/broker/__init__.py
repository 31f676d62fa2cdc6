"""A throwaway Apache Kafka, for demos and tests."""
