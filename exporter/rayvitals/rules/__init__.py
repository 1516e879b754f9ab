"""Turns text into findings, for the agent and for `explain` alike."""
