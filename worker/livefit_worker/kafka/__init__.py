"""Kafka as source, sink and store."""
