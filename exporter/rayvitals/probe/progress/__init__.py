"""Watches each group's progress from the probe's thread, without wrapping any collective."""
