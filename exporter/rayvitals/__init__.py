"""Says why a Ray job failed or is stuck. Imported by every Ray process, so it imports nothing itself."""

__version__ = "0.1.0"
