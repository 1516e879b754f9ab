"""Every check of this node."""

import platform
from collections.abc import Mapping
from importlib import metadata

from rayvitals import __version__
from rayvitals.doctor.check import NodeReport
from rayvitals.doctor.devices import check_devices, survey_devices
from rayvitals.doctor.resources import check_resources
from rayvitals.doctor.sources import check_sources
from rayvitals.masking import mask
from rayvitals.probe.context import COLLECTIVE_SETTINGS
from rayvitals.settings import read_settings

PACKAGES = {
    "ray": ("ray",),
    "torch": ("torch",),
    "torch_npu": ("torch-npu",),
    "nccl": ("nvidia-nccl-cu13", "nvidia-nccl-cu12", "nvidia-nccl-cu11"),
}


def examine_node(env: Mapping[str, str], deadline: float) -> NodeReport:
    settings = read_settings(env)
    checks = list(check_sources(env, settings))
    versions = {"python": platform.python_version(), "rayvitals": __version__}
    for name, packages in PACKAGES.items():
        if found := next((each for p in packages for each in metadata.distributions(name=p)), None):
            versions[name] = found.version
    if "devices" not in settings.disabled:
        readings = survey_devices(deadline)
        checks += check_devices(readings, env, deadline)
        if driver := next((reading.driver for reading in readings if reading.driver), None):
            versions["driver"] = driver
    checks += check_resources(env)
    collective_settings = {
        name: mask(f"{name}={value}").partition("=")[2]
        for name, value in sorted(env.items())
        if name.startswith(COLLECTIVE_SETTINGS)
    }
    return NodeReport(settings.host, tuple(checks), versions, collective_settings)
