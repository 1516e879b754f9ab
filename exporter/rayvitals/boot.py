"""The .pth line of the first release calls `rayvitals.boot.start`."""

from rayvitals.plugin.boot import start

__all__ = ["start"]
