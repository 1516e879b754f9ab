"""Asks the GCS, from the head, for work that waits for resources."""
