"""Device inventory and health. Each vendor is one module, listed in `survey.VENDORS`."""

from rayvitals.sources.devices.source import DeviceSource

__all__ = ["DeviceSource"]
