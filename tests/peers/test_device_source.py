import errno
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from rayvitals.causes import Cause, Component, SourceState, Vendor
from rayvitals.events import DeviceInitTimed, IncidentReported, Process
from rayvitals.facts import DeviceFault, DeviceInventory, LibraryWithoutDevices, SourceReport, VersionsSeen
from rayvitals.sources.devices import DeviceSource
from rayvitals.sources.devices.health import UNCHECKED_SECONDS
from rayvitals.sources.kernel.device_faults import device_fault
from rayvitals.sources.kernel.log import KernelLogSource
from tests.harness.fake_nvml import FakeNvml
from tests.harness.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="device health needs Linux")
HARDWARE, INIT = Cause.DEVICE_HARDWARE_FAULT, Cause.DEVICE_INIT_FAILED
WORKER = Process(life_id="0" * 32, pid=7, component=Component.WORKER, started=0)
DEVICE_INCIDENT = IncidentReported(
    time=0, incident=SimpleNamespace(cause=INIT), added=1, first=True, process=WORKER
)


class Bench:
    """A source on a clock that the test moves."""

    def __init__(self, root):
        self.root, self.cursors, self.time, self.states = root, {}, 0.0, None
        self.nvml = FakeNvml(root / "lib")
        (root / "dev").mkdir()
        (root / "dev/nvidia0").touch()
        self.restart()

    def restart(self):
        self.source = DeviceSource(self.cursors, root=self.root, clock=lambda: self.time)

    def poll(self):
        facts = list(self.source.poll(time.time()))
        self.states = ([self.states] + [f.states for f in facts if isinstance(f, DeviceInventory)])[-1]
        return facts

    def survey(self, scenario, after=1000):
        self.nvml.play(scenario)
        self.time += after
        facts = self.poll()
        wait_for(lambda: facts.extend(self.poll()) or self.source.wait_seconds() > 1, "the survey")
        return facts

    def kernel_says(self, text):
        fault = self.source.place(device_fault(text, 0, "kernel"))
        self.source.notice(fault)
        self.poll()
        return fault


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", bench.nvml.env["LD_LIBRARY_PATH"])
    yield bench
    bench.source.close()


def faults(facts):
    return [(f.device, f.code, f.cause) for f in facts if isinstance(f, DeviceFault)]


def last_report(facts):
    return [fact for fact in facts if isinstance(fact, SourceReport)][-1]


def test_a_healthy_node_gives_its_inventory_once(bench):
    facts = bench.survey("mig")
    assert not faults(facts) and last_report(facts).state == SourceState.OK
    assert [f.versions for f in facts if isinstance(f, VersionsSeen)] == [{"driver": "550.54.15"}]
    assert bench.states == {"0": "healthy", "1": "healthy"}
    assert bench.source.names_of("PCI:0000:9B:00") == ("1", "0000:9b:00", "GPU-fake-1", "MIG-fake")
    assert bench.survey("mig") == []
    assert not any(map(psutil.pid_exists, bench.nvml.callers()))


@pytest.mark.parametrize(
    ("scenario", "fault", "states"),
    [
        ("init_error", ("all", "nvml_init", INIT), ("unhealthy", "unhealthy")),
        ("mismatch", ("all", "driver_mismatch", Cause.DEVICE_DRIVER_MISMATCH), ("unhealthy", "unhealthy")),
        ("none_seen", ("all", "none_seen", INIT), ("unhealthy", "unhealthy")),
        ("exit", ("all", "nvml_exit", INIT), ("unhealthy", "unhealthy")),
        ("lost", ("1", "lost", HARDWARE), ("healthy", "missing")),
        ("vanished", ("1", "lost", HARDWARE), ("healthy", "missing")),
        ("ecc", ("1", "ecc_uncorrectable", HARDWARE), ("healthy", "unhealthy")),
        ("ecc cleared", ("1", "ecc_uncorrectable", None), ("healthy", "healthy")),
        ("remap_failed", ("1", "row_remap_failed", HARDWARE), ("healthy", "unhealthy")),
        ("remap_pending", ("1", "row_remap_pending", None), ("healthy", "healthy")),
        ("needs_reset", ("1", "recovery_needed", HARDWARE), ("healthy", "unhealthy")),
    ],
)
def test_a_fault_is_said_once_even_across_a_restart_and_then_recovers(bench, scenario, fault, states):
    bench.survey("healthy")
    assert faults(bench.survey(scenario)) == [fault]
    bench.restart()
    assert not faults(bench.survey(scenario))
    assert (bench.states["0"], bench.states["1"]) == states
    bench.survey("healthy")
    assert bench.states == {"0": "healthy", "1": "healthy"}


def test_more_ecc_errors_are_news(bench):
    bench.survey("ecc")
    assert faults(bench.survey("ecc_again")) == [("1", "ecc_uncorrectable", HARDWARE)]


def test_a_hang_is_a_finding_and_has_one_helper(bench):
    bench.nvml.play("hang")
    bench.poll()
    [helper] = wait_for(bench.nvml.callers, "the helper")
    bench.time += 30
    bench.source.learn([DEVICE_INCIDENT])
    assert bench.poll() == [] and bench.nvml.callers() == [helper]
    bench.time += 31
    assert faults(bench.poll()) == [("all", "nvml_hang", HARDWARE)]
    assert bench.states == {"all": "unhealthy"}
    wait_for(lambda: bench.poll() == [] and not psutil.pid_exists(helper), "the helper to be reaped")


def test_a_hung_helper_leaves_when_the_agent_is_killed_and_the_agent_never_loads_nvml(bench):
    bench.nvml.play("hang")
    script = (
        "import sys; from rayvitals.sources.devices import DeviceSource; source = DeviceSource({});"
        "list(source.poll(0)); print('pynvml' in sys.modules, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as agent:
        assert agent.stdout.readline() == b"False\n"
        helper = psutil.Process(wait_for(bench.nvml.callers, "the helper")[0])
        agent.kill()

    def gone():
        try:
            return helper.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(gone, "the helper to leave")


@pytest.mark.parametrize("scenario", ["stub", "none_seen"])
def test_a_cpu_node_with_the_library_is_quiet_and_is_not_asked_again(bench, scenario):
    (bench.root / "dev/nvidia0").unlink()
    facts = bench.survey(scenario)
    assert {type(fact) for fact in facts} - {LibraryWithoutDevices} == {SourceReport}
    assert last_report(facts).state == SourceState.UNAVAILABLE
    assert bench.survey(scenario) == [] and len(bench.nvml.callers()) == 1


@pytest.mark.parametrize(
    ("on_the_bus", "driver_loaded", "meant_to_have_none"),
    [
        pytest.param(("0x8086", "0x030000"), False, True, id="cpu node"),
        pytest.param(("0x10de", "0x060400"), False, True, id="nvidia bridge alone"),
        pytest.param(("0x10de", "0x030200"), True, True, id="container that was given no gpu"),
        pytest.param(("0x10de", "0x030200"), False, False, id="gpu without its driver"),
    ],
)
def test_a_node_without_gpus_is_told_from_one_without_a_driver(
    bench, on_the_bus, driver_loaded, meant_to_have_none
):
    (bench.root / "dev/nvidia0").unlink()
    device = bench.root / "sys/bus/pci/devices/0000:3b:00.0"
    device.mkdir(parents=True)
    for name, value in zip(("vendor", "class"), on_the_bus, strict=True):
        (device / name).write_text(f"{value}\n")
    if driver_loaded:
        (bench.root / "sys/module/nvidia").mkdir(parents=True)
    assert (LibraryWithoutDevices in map(type, bench.survey("stub"))) == meant_to_have_none


def test_a_node_that_had_gpus_is_never_taken_for_a_cpu_node(bench):
    bench.survey("healthy")
    (bench.root / "dev/nvidia0").unlink()
    assert LibraryWithoutDevices not in map(type, bench.survey("stub"))


def test_asking_for_a_check_is_rate_limited(bench):
    bench.survey("healthy")
    bench.poll()
    assert bench.source.wait_seconds() == 300
    bench.source.learn([DEVICE_INCIDENT])
    assert bench.source.wait_seconds() == 10


@pytest.mark.parametrize("proof", ["the driver says so", "it went down and came back", "a worker used it"])
def test_a_gpu_hit_by_an_xid_is_unhealthy_until_there_is_proof(bench, proof):
    bench.survey("healthy")
    bench.kernel_says("NVRM: Xid (PCI:0000:9b:00): 119, Timeout waiting for RPC")
    bench.restart()
    bench.survey("healthy")
    assert bench.states == {"0": "healthy", "1": "unhealthy"}
    if proof == "a worker used it":
        worked = DeviceInitTimed(time=0, process=WORKER, vendor=Vendor.NVIDIA, seconds=1, device="GPU-fake-1")
        bench.source.learn([worked])
    elif proof == "it went down and came back":
        bench.survey("lost")
    bench.survey("cleared" if proof == "the driver says so" else "healthy")
    assert bench.states == {"0": "healthy", "1": "healthy"}


def test_an_application_xid_leaves_the_gpu_healthy(bench):
    bench.survey("healthy")
    bench.kernel_says("NVRM: Xid (PCI:0000:9b:00): 31, pid=7, name=python, MMU Fault")
    assert bench.states == {"0": "healthy", "1": "healthy"}


def test_an_early_xid_waits_for_the_name_of_its_gpu(bench):
    log = bench.root / "kmsg"
    log.write_text("4,1,5,-;NVRM: Xid (PCI:0000:9b:00): 48, DBE\n")
    kernel = KernelLogSource({}, 0, bench.source.place, str(log))
    assert not faults(kernel.poll(time.time()))
    bench.survey("healthy")
    [fault] = kernel.poll(time.time())
    kernel.close()
    assert fault.device == "1" and "GPU-fake-1" in fault.aliases


def test_a_neighbours_xid_is_only_counted(bench):
    bench.survey("healthy")
    fault = bench.kernel_says("NVRM: Xid (PCI:0000:cb:00): 94, pid=8, name=python, Contained: SM (0x1).")
    assert (fault.device, fault.code, fault.cause) == ("0000:cb:00", "xid_94", None)
    assert bench.states == {"0": "healthy", "1": "healthy"}


def test_a_switch_is_nobodys_neighbour(bench):
    bench.survey("healthy")
    bench.kernel_says("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 3")
    assert bench.states["nvswitch3"] == "unhealthy"


def test_without_an_inventory_a_fault_expires(bench):
    (bench.root / "dev/nvidia0").unlink()
    bench.survey("stub")
    assert bench.kernel_says("NVRM: Xid (PCI:0000:cb:00): 119, Timeout waiting for RPC").cause is HARDWARE
    bench.survey("stub", after=UNCHECKED_SECONDS - 100)
    assert bench.states == {"0000:cb:00": "unhealthy"}
    bench.survey("stub", after=100)
    assert bench.states == {}


@pytest.mark.parametrize(
    ("action", "name", "cause"),
    [
        (1, "GPU Reset Required", HARDWARE),
        (2, "Node Reboot Required", HARDWARE),
        (3, "Drain P2P", None),
        (4, "Drain and Reset", HARDWARE),
        (5, "Recover IMEX Domain", None),
        (6, "Bus Reset", HARDWARE),
        (7, "System Reboot", HARDWARE),
    ],
)
def test_nvml_and_xid_154_agree_on_each_recovery_action(bench, action, name, cause):
    (asked,) = (fact for fact in bench.survey(f"action={action}") if isinstance(fact, DeviceFault))
    assert bench.states["1"] == ("unhealthy" if cause else "healthy")
    change = f"GPU recovery action changed from 0x0 (None) to {action:#x} ({name})"
    logged = bench.kernel_says(f"NVRM: Xid (PCI:0000:9b:00): 154, {change}")
    assert (asked.cause, asked.action) == (logged.cause, logged.action)
    assert logged.cause is cause


def device_file_fails_with(bench, monkeypatch, name, number):
    """The helper process's open() answers as the driver does."""
    (bench.root / "dev" / name).touch()
    (bench.root / "sitecustomize.py").write_text(
        "import os\n"
        "def failing(path, *rest, real=os.open, **options):\n"
        f"    if str(path).endswith('/{name}'): raise OSError({number}, 'the driver')\n"
        "    return real(path, *rest, **options)\n"
        "os.open = failing\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(bench.root))


@pytest.mark.parametrize(("number", "dead"), [(errno.EIO, True), (errno.ENODEV, False), (errno.EPERM, False)])
def test_a_gpu_that_was_dead_from_boot_is_missing(bench, monkeypatch, number, dead):
    device_file_fails_with(bench, monkeypatch, "nvidia1", number)
    assert faults(bench.survey("vanished")) == ([("nvidia1", "not_listed", HARDWARE)] if dead else [])
    assert bench.states == {"0": "healthy"} | ({"nvidia1": "missing"} if dead else {})


def test_a_gpu_that_dies_later_is_missing_once(bench, monkeypatch):
    bench.survey("healthy")
    device_file_fails_with(bench, monkeypatch, "nvidia1", errno.EIO)
    assert faults(bench.survey("vanished")) == [("1", "lost", HARDWARE)]
    assert bench.states == {"0": "healthy", "1": "missing"}
