"""Scripts written against the first release import this from here."""

from rayvitals.rules.rule import Rule

__all__ = ["Rule"]
