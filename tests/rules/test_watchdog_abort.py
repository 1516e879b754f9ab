"""torch's NCCL watchdog prints the same two lines for any error. Its reason is in the abort's message."""

import pytest

from rayvitals.causes import Cause, Role
from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.output.text import ending_facts, output_facts
from tests.diagnosis.node.story import PID, Story, T, ended, missed
from tests.sources.ray_logs.ray_lines import rulebook

LOGGED = "[rank5]:[E207 19:37:09.983540349 ProcessGroupNCCL.cpp:681] "
TEARDOWN = (
    f"{LOGGED}[Rank 5] Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA "
    "kernels, subsequent GPU operations might run on corrupted/incomplete data.\n"
    f"{LOGGED}[Rank 5] To avoid data inconsistency, we are taking the entire process down.\n"
)
WATCHDOG = "[PG ID 0 PG GUID 0(default_pg) Rank 5] Process group watchdog thread terminated with exception: "
REMOTE = (
    "NCCL error: remote process exited or there was a network error, NCCL version 2.21.5\n"
    "ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely."
    "\nLast error:\n"
)
INTERNAL = "NCCL error: internal error\nncclInternalError: Internal check failed.\nLast error:\n"
STACK = (
    "\nException raised from checkForNCCLErrors at ProcessGroupNCCL.cpp:2363 (most recent call first):\n"
    "frame #0: c10::Error::Error() + 0x96 (0x7f01 in /site-packages/torch/lib/libc10.so)\n\n"
)
BANNER = "*** SIGABRT received at time=1700000000 on cpu 1 ***\nFatal Python error: Aborted\n"
HANDLERS = {
    "libstdc++": "terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  ",
    "Ray": f"[2026-01-01 00:00:00,000 E {PID} 101] logging.cc:112: "
    "Unhandled exception: N3c1016DistBackendErrorE. what(): ",
}
REASONS = [
    (REMOTE, "socketProgress: Connection closed by remote peer node2<42830>", Cause.COLLECTIVE_PEER_LOST),
    (
        REMOTE,
        "socketProgressOpt: Call to recv from 192.0.2.2<49901> failed : Broken pipe",
        Cause.COLLECTIVE_PEER_LOST,
    ),
    (REMOTE, "", Cause.COLLECTIVE_PEER_LOST),
    (INTERNAL, "Net : Connection closed by remote peer node2<50260>", Cause.COLLECTIVE_PEER_LOST),
    (
        REMOTE,
        "NET/IB : Got completion from peer 192.0.2.2<39138> with error 12, opcode 0, len 0, vendor err 129",
        Cause.COLLECTIVE_NETWORK_ERROR,
    ),
    (
        "",
        "[Rank 5] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)",
        Cause.COLLECTIVE_TIMEOUT,
    ),
    ("", "CUDA error: an illegal memory access was encountered", Cause.DEVICE_KERNEL_FAULT),
]


def live(text):
    data, about = text.encode(), {"time": T, "pid": PID}
    printed = [*output_facts(data, about, rulebook(), True), *ending_facts(data, about, rulebook())]
    return Story(PID).tell(*printed, *missed(), ended(signal="SIGABRT"), wait=10).incidents


def console(text):
    reader = ConsoleReader(rulebook(), "console")
    reader.feed("".join(f"(RayTrainWorker pid={PID}) {line}\n" for line in text.splitlines()).encode())
    return reader.finish()


@pytest.mark.parametrize("read", [live, console])
@pytest.mark.parametrize("handler", HANDLERS)
@pytest.mark.parametrize(("start", "reason", "cause"), REASONS, ids=[reason[:20] for _, reason, _ in REASONS])
def test_the_cause_is_the_reason_that_the_watchdog_gives(read, handler, start, reason, cause):
    error = f"{WATCHDOG}{start}{reason}{STACK}"
    (incident,) = read(f"{TEARDOWN}{LOGGED}{error}{HANDLERS[handler]}{error}{BANNER}")
    assert incident.cause is cause
    assert incident.role is (Role.CASCADE if cause is Cause.COLLECTIVE_PEER_LOST else Role.ROOT)
    assert any(reason in line.text for line in incident.evidence)


@pytest.mark.parametrize("read", [live, console])
def test_old_torch_gives_the_reason_without_a_stack(read):
    _, reason, cause = REASONS[4]
    (incident,) = read(f"{TEARDOWN}{HANDLERS['libstdc++']}{REMOTE}{reason}\n{BANNER}")
    assert incident.cause is cause


def test_a_peer_that_was_lost_earlier_does_not_explain_another_abort():
    text = f"{LOGGED}{REMOTE}\n{HANDLERS['libstdc++']}vector::_M_range_check\n{BANNER}"
    assert [incident.cause for incident in live(text)] == [Cause.NATIVE_CRASH]


@pytest.mark.parametrize(
    ("result", "reason", "advised"),
    [
        ("ncclSystemError", "MNNVL (cliqueSize 72) is available but not working on this system.", "imex"),
        ("ncclUnhandledCudaError", "P2P is disabled between NVLINK connected GPUs 1 and 0.", "nvlink"),
    ],
)
@pytest.mark.parametrize("read", [live, console])
def test_a_broken_nvlink_says_more_than_nccls_result_code(read, result, reason, advised):
    error = f"NCCL error, NCCL version 2.27.5\n{result}: A call failed.\nLast error:\n{reason}{STACK}"
    (incident,) = read(f"{TEARDOWN}{HANDLERS['libstdc++']}{error}{BANNER}")
    assert (incident.cause, advised in incident.advice) == (Cause.DEVICE_INIT_FAILED, True)
