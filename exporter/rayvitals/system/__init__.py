"""Paths and private files. Ray's own processes import these, so they use only the standard library."""
