"""Runs inside Ray's processes and only appends to a spool. Standard library only."""
