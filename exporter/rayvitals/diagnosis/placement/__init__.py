"""Why work that waits for resources cannot be placed."""
