"""The processes that workers start, at any depth."""
