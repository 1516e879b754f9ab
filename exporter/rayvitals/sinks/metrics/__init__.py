"""The node's metrics, and the ways by which they reach Prometheus."""
