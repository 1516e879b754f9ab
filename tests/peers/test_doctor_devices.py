import sys

import pytest

from rayvitals.doctor.check import NodeReport
from rayvitals.doctor.devices import check_devices, survey_devices
from rayvitals.doctor.report import failures
from tests.harness.fake_nvml import FakeNvml

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="device health needs Linux")

# Stands in for a CUDA build of torch, which needs a GPU.
TORCH = """
import os, time, types
__version__ = "2.9"
version = types.SimpleNamespace(cuda={cuda!r}, hip=None)
cuda = types.SimpleNamespace(device_count=lambda: 2)
class Tensor:
    def __add__(self, other): return self
    def item(self): return 2
def ones(size, device):
    {action}
    return Tensor()
"""


@pytest.fixture
def examine(tmp_path, monkeypatch):
    nvml = FakeNvml(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def examine(scenario="healthy", action="pass", cuda="12.8", deadline=30, **env):
        nvml.play(scenario)
        (tmp_path / "torch.py").write_text(TORCH.format(cuda=cuda, action=action))
        checks = list(check_devices(survey_devices(deadline), env, deadline))
        return not failures([NodeReport("host", checks)]), "\n".join(check.summary for check in checks)

    return examine


@pytest.mark.parametrize(
    ("situation", "is_fit", "said"),
    [
        ({}, True, "All 2 visible devices initialise"),
        ({"scenario": "stub"}, True, "No GPU"),
        ({"scenario": "remap_pending"}, True, "will remap"),
        ({"scenario": "exit"}, False, "status 7"),
        ({"scenario": "hang", "deadline": 3}, False, "NVML hangs"),
        ({"scenario": "lost"}, False, "GPU 1 no longer answers"),
        ({"CUDA_VISIBLE_DEVICES": "0,5"}, False, "names device 5"),
        ({"CUDA_VISIBLE_DEVICES": ""}, True, "hides every device"),
        ({"action": "assert device != 'cuda:1', 'boom'"}, False, "device 1 did not initialise"),
        ({"action": "os._exit(3)"}, False, "device 1 did not initialise: the process ended with status 3"),
        ({"action": "device == 'cuda:1' and time.sleep(99)", "deadline": 3}, False, "no answer in 3 s"),
        ({"cuda": "13.0", "action": "1 / 0"}, False, "CUDA 13.0; the driver supports 12.4"),
    ],
)
def test_only_what_would_fail_a_job_makes_the_node_unfit(examine, situation, is_fit, said):
    verdict, text = examine(**situation)
    assert verdict == is_fit and said in text, text
