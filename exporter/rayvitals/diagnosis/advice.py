"""Scripts written against the first release import these from here."""

from rayvitals.causes import advice, meaning

__all__ = ["advice", "meaning"]
