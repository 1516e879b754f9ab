from itertools import permutations

import pytest

from rayvitals.causes import Cause, Vendor
from rayvitals.rules.matching import FINDINGS_PER_RULE
from rayvitals.rules.precedence import strongest
from rayvitals.sources.rule_files import load_rulebook

RULEBOOK, _ = load_rulebook()
OOM = "[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 1 has a total"
PEER = "RuntimeError: Connection closed by peer [192.0.2.1]:4000"
NO_GPU = "RuntimeError: No CUDA GPUs are available"


def test_a_finding_names_vendor_device_and_rank_and_hides_secrets():
    (finding,) = RULEBOOK.scan(f"{OOM} token=abc123")
    assert (finding.vendor, finding.device, finding.rank) == (Vendor.NVIDIA, "1", 3)
    assert "abc123" not in finding.text


def test_findings_come_in_text_order():
    causes = [finding.cause for finding in RULEBOOK.scan(f"{PEER}\r\n{OOM}\r\n".encode() + b"\xff\x00")]
    assert causes == [Cause.COLLECTIVE_PEER_LOST, Cause.DEVICE_OOM]


def test_a_flood_is_bounded_and_hides_nothing_else():
    findings = RULEBOOK.scan(f"{PEER}\n" * 50_000 + OOM)
    assert len(findings) == FINDINGS_PER_RULE + 1
    assert findings[-1].cause is Cause.DEVICE_OOM


def test_a_flood_of_quotations_hides_no_later_error_of_their_rule():
    flood = 'print("No space left on device")\n' * 5000 + "step 1\n" * 1000
    (finding,) = RULEBOOK.scan(flood + "OSError: No space left on device")
    assert finding.text.startswith("OSError")


@pytest.mark.parametrize("offset", [65_500, 65_530, 3_000_000])
def test_a_match_is_found_anywhere_in_a_long_line(offset):
    finding = RULEBOOK.scan(f"{'x' * offset} {NO_GPU} {'y' * 70_000}")[0]
    assert NO_GPU in finding.text and len(finding.text) < 500


@pytest.mark.parametrize(
    ("lines", "root"),
    [
        ([PEER, OOM], Cause.DEVICE_OOM),
        (
            [NO_GPU, "Failed to initialize NVML: Driver/library version mismatch"],
            Cause.DEVICE_DRIVER_MISMATCH,
        ),
        (
            ["AssertionError: Invalid device id", "UserWarning: Can't initialize NVML"],
            Cause.DEVICE_INIT_FAILED,
        ),
        (
            ["worker_pool.cc:1: Check failed: ok", "RuntimeError: can't start new thread"],
            Cause.RESOURCE_LIMIT,
        ),
        (["ncclSystemError", "Error while creating shared memory segment /dev/shm/a"], Cause.SHM_EXHAUSTED),
        (["ObjectStoreFullError", "/tmp is over 95% full, available space: 0"], Cause.DISK_FULL),
        (
            ["Watchdog caught collective operation timeout", "CUDA error: misaligned address"],
            Cause.DEVICE_KERNEL_FAULT,
        ),
    ],
)
def test_the_root_wins_in_any_order(lines, root):
    assert {strongest(RULEBOOK.scan("\n".join(order))).cause for order in permutations(lines)} == {root}
