import os
import sys
import time

import pytest

from rayvitals.causes import Cause, SourceState
from rayvitals.facts import RecordsDropped
from rayvitals.sources.kernel.log import KernelLogSource

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the kernel log is Linux's")
HARDWARE, APPLICATION = Cause.DEVICE_HARDWARE_FAULT, Cause.DEVICE_KERNEL_FAULT
XID = "NVRM: Xid (PCI:0000:9b:00): "
AMD = "amdgpu 0000:9b:00.0: amdgpu: "
SWITCH = "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): "


@pytest.fixture
def read(tmp_path):
    """Appends records to a file that stands in for /dev/kmsg, and reads it with a new source."""
    path, cursors, numbers = tmp_path / "kmsg", {}, iter(range(10**6))

    def read(*texts, priority=4, age=0, skip=0, host_pids=True):
        with path.open("a") as log:
            for text in texts:
                stamp = int((time.monotonic() - age) * 1e6)
                log.write(f"{priority},{next(numbers) + skip},{stamp},-;{text}\n SUBSYSTEM=pci\n")
        source = KernelLogSource(cursors, time.time() - 5, path=str(path), host_pids=host_pids)
        report, *facts = source.poll(time.time())
        source.close()
        assert report.state == SourceState.OK
        return facts

    return read


@pytest.mark.parametrize(
    ("text", "code", "cause", "pid"),
    [
        (XID + "79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.", "xid_79", HARDWARE, None),
        (XID + "31, pid=77, name=python, Ch 00000008, MMU Fault", "xid_31", APPLICATION, 77),
        ("NVRM: Xid (0000:9b:00): 48, DBE", "xid_48", HARDWARE, None),
        ("NVRM: Xid (PCI:0000:9b:00 GPU-I:05 GPU-CI:00): 94, pid=8, Contained", "xid_94", HARDWARE, 8),
        (XID + "45, pid=9, Ch 00000010", "xid_45", None, 9),
        (XID + "167, PRI REQ Timeout: Reg 0x1", "xid_167", None, None),
        ("NVRM: GPU 0000:9b:00.0: RmInitAdapter failed! (0x26:0xffff:1227)", "adapter_init", HARDWARE, None),
        (XID + "999, new", "xid_999", None, None),
        (XID + "145, RLW_SRC_TRACK Nonfatal XC0 i0 Link 01", "xid_145", None, None),
        (
            XID + "154, action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
            "xid_154",
            HARDWARE,
            None,
        ),
        (XID + "154, action changed from 0x1 (GPU Reset Required) to 0x0 (None)", "recovered", None, None),
        ("NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.", "off_the_bus", HARDWARE, None),
        (
            r"NVRM: The NVIDIA GPU 0000:9b:00.0\x0aNVRM: has\x0aNVRM: fallen off the bus",
            "off_the_bus",
            HARDWARE,
            None,
        ),
        (
            AMD + "[gfxhub0] retry page fault (src_id:0, for process a pid 5 thread",
            "page_fault",
            APPLICATION,
            5,
        ),
        (AMD + "2 uncorrectable hardware errors detected in umc block", "ras_uncorrectable", HARDWARE, None),
        (AMD + "GPU reset(2) succeeded!", "recovered", None, None),
    ],
)
def test_a_device_fault_has_its_code_cause_and_victim(read, text, code, cause, pid):
    [fault] = read(text)
    assert (fault.device, fault.code, fault.cause, fault.victim_pid) == ("0000:9b:00", code, cause, pid)


def test_only_a_fatal_switch_error_is_a_fault(read):
    found = read(
        SWITCH + "12028, Non-fatal, Link 3", SWITCH + "20034, Fatal, Link 3", SWITCH + "20034, Data {0}"
    )
    assert [(fault.device, fault.cause) for fault in found] == [("nvswitch3", None), ("nvswitch3", HARDWARE)]


def test_amdgpu_names_its_victim_in_the_next_record(read):
    [fault] = read(AMD + "[gfxhub] page fault (src_id:0 ring:24)", AMD + " Process ray::IDLE pid 42 thread")
    assert fault.victim_pid == 42


def test_ordinary_old_and_forged_records_say_nothing(read):
    assert not read(
        AMD + "MEM ECC is active.", AMD + "0 uncorrectable hardware errors detected", "x " + XID + "79"
    )
    assert not read(XID + "79, x", age=10)
    assert not read(XID + "79, x", priority=12)


def test_a_restart_neither_repeats_nor_skips(read):
    assert len(read(XID + "79, x")) == 1
    assert [fault.code for fault in read(XID + "48, x")] == ["xid_48"]


def test_an_oom_kill_has_usage_limit_and_the_biggest_processes(read):
    [kill] = read(
        "python invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0",
        "memory: usage 1048576kB, limit 2097152kB, failcnt 9",
        "[     11]     0    11     9000      256    61440        0             0 raylet",
        "[     12]     0    12   900000   200000   199000   1000   0  61440   0  1000 ray::Trainer",
        "oom-kill:constraint=CONSTRAINT_MEMCG,task=ray::Trainer,pid=12,uid=0",
        "Memory cgroup out of memory: Killed process 12 (ray::Trainer) total-vm:3600000kB, anon-rss:8kB",
        "oom_reaper: reaped process 12 (ray::Trainer), now anon-rss:0kB",
    )
    assert kill.victim_pid == 12 and "1024 MiB of its limit of 2048 MiB" in kill.text
    assert "Biggest processes: ray::Trainer (pid 12)" in kill.text and "raylet (pid 11)" in kill.text


def test_host_pids_are_withheld_in_a_container(read):
    found = read("Out of memory: Killed process 12 (a) total-vm:1kB", XID + "31, pid=7, x", host_pids=False)
    assert [fact.victim_pid for fact in found] == [None, None]
    assert found[0].count == 0, "it may be another container's kill"


@pytest.mark.parametrize("code", [167, 169, 171, 172, 173, 175])
def test_the_newer_xids_are_named(read, code):
    assert "not known" not in read(f"{XID}{code}, x")[0].summary


def test_reading_goes_on_after_an_overrun(read, monkeypatch):
    errors, real_read = [BrokenPipeError()], os.read

    def overrun_once(*arguments):
        if errors:
            raise errors.pop()
        return real_read(*arguments)

    monkeypatch.setattr(os, "read", overrun_once)
    dropped, fault = read(XID + "79, x", skip=7)
    assert isinstance(dropped, RecordsDropped) and (dropped.count, fault.code) == (7, "xid_79")


@pytest.mark.parametrize("path", ["/no/such/kmsg", os.devnull])
def test_an_unreadable_log_is_unavailable_and_says_how_to_enable_it(path):
    source = KernelLogSource({}, 0, path=path)
    [report] = source.poll(0)
    assert report.state == SourceState.UNAVAILABLE and "CAP_SYSLOG" in report.detail
    assert (list(source.poll(1)), source.fileno(), source.wait_seconds()) == ([], None, None)
