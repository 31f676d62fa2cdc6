"""The dashboard, its HTTP API, and a worker's metrics."""
