import json
import os

import pytest

from rayvitals.causes import Cause
from rayvitals.sources.devices import amd, ascend

HEAD = """\
| npu-smi 24.1.rc2                 Version: 24.1.rc2                  |
| NPU   Name      | Health        | Power(W)    Temp(C)               |
| Chip            | Bus-Id        | AICore(%)   Memory-Usage(MB)      |
+=================+===============+===================================+
"""
PROCESSES = """\
| NPU     Chip    | Process id    | Process name  | Process memory(MB) |
| 4       0       | 1234          | python        | 100                |
| 5       0       | 1235          | python        | 100                |
"""


def chip(card, health, lower, bus):
    return f"| {card}     910B3     | {health}   | 90.1   40 |\n| {lower}   | {bus}  | 0   0 / 0 |\n+====+\n"


def test_npu_health_is_read_and_process_rows_are_not_devices():
    rows = chip(4, "OK", "0", "0000:C1:00.0") + chip(5, "Critical", "0", "0000:C2:00.0")
    reading = ascend.parse(HEAD + rows + chip(6, "Warning", "0", "NA") + PROCESSES)
    assert reading.states() == {"4": "healthy", "5": "unhealthy", "6": "healthy"}
    assert (reading.driver, reading.devices[0].bus) == ("24.1.rc2", "0000:c1:00")
    assert "-i 5 -c 0" in reading.problems[0].action


def test_each_chip_of_a_two_chip_card_is_a_device():
    rows = chip(2, "OK", "0     4", "0000:95:00.0") + chip(2, "Alarm", "1     5", "0000:97:00.0")
    assert ascend.parse(HEAD + rows).states() == {"4": "healthy", "5": "unhealthy"}


def test_a_driver_error_is_a_fault_but_an_unknown_format_is_not():
    [problem] = ascend.parse("dcmi module initialize failed. ret is -8005").problems
    assert problem.cause == Cause.DEVICE_INIT_FAILED
    for reading in (ascend.parse("new"), amd.parse_amd_smi("[1", "", ""), amd.parse_rocm_smi("[]")):
        assert reading.obstacle and not reading.problems


@pytest.mark.parametrize("wrap", [lambda gpus: gpus, lambda gpus: {"gpu_data": gpus}])
def test_amd_smi_gives_uncorrectable_errors(wrap):
    listing = [{"gpu": n, "bdf": f"0000:0{n}:00.0", "uuid": f"u{n}"} for n in range(3)]
    errors = [{"gpu": n, "ecc": {"total_uncorrectable_count": c}} for n, c in enumerate([0, 2, "N/A"])]
    driver = [{"gpu": 0, "driver": {"name": "amdgpu", "version": "6.8.5"}}]
    reading = amd.parse_amd_smi(*(f"WARNING: x\n{json.dumps(wrap(x))}" for x in (listing, errors, driver)))
    assert reading.states() == {"0": "healthy", "1": "unhealthy", "2": "healthy"}
    assert reading.driver == "6.8.5"


@pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")
def test_rocm_smi_serves_where_amd_smi_is_not_installed(tmp_path, monkeypatch):
    output = {"card0": {"PCI Bus": "0000:E3:00.0"}, "system": {"Driver version": "6.2.4"}}
    (tmp_path / "rocm-smi").write_text(f"#!/bin/sh\necho '{json.dumps(output)}'\n")
    (tmp_path / "rocm-smi").chmod(0o755)
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/kfd").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    reading = amd.read(tmp_path)
    assert (reading.devices[0].names, reading.driver) == (("0", "0000:e3:00"), "6.2.4")


def test_amd_smi_of_rocm_6_0_is_read():
    listing = [{"gpu": 0, "bdf": "0000:e3:00.0"}]
    errors = [{"gpu": 0, "ecc": {"total_correctable": 0, "total_uncorrectable": 2}}]
    driver = [{"gpu": 0, "driver": {"driver_name": "amdgpu", "driver_version": "6.3.6"}}]
    reading = amd.parse_amd_smi(*map(json.dumps, (listing, errors, driver)))
    assert (reading.driver, [problem.count for problem in reading.problems]) == ("6.3.6", [2])
