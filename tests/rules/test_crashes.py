import json
from dataclasses import replace

import pytest

from rayvitals.finding import Frame
from rayvitals.rules.crashes import in_collective_library, read_crash, top_frame

ABSL = [
    "*** SIGSEGV received at time=1700000000 on cpu 2 ***",
    "PC: @     0x7f00000000a0  (unknown)  ncclTopoCompute()",
    "    @     0x7f00000000b0       3472  (unknown)",
]
LOGGED = [f"[2025-01-01 10:00:00,000 E 10 11] logging.cc:496: {line}" for line in ABSL]
PYTHON = [
    "Fatal Python error: Segmentation fault",
    "Stack (most recent call first):",
    '  File "/env/lib/python3.11/site-packages/torch/nn/a.py", line 5 in forward',
    '  File "/app/train.py", line 12 in step',
]


@pytest.mark.parametrize(
    "lines", [ABSL, LOGGED, ABSL + LOGGED, [json.dumps({"message": line}) for line in ABSL]]
)
def test_every_form_of_rays_banner_gives_the_same_crash(lines):
    report = read_crash("\n".join(lines + PYTHON))
    assert report.signal == "SIGSEGV"
    assert report.frames == (Frame(0x7F00000000A0, "ncclTopoCompute"), Frame(0x7F00000000B0))
    assert report.python_line == "train.py:12 in step"
    assert in_collective_library(report)


@pytest.mark.parametrize(
    "text",
    [
        "[n1:10 :0:10] Caught signal 11 (Segmentation fault: address not mapped)\n"
        " 0 /lib/libucs.so.0(ucs_handle_error+0x2e4) [0x7f01]\n 1 /lib/libm.so(solve+0x10) [0x7f02]",
        "[n1:10 :0:10] Caught signal 11 (Segmentation fault)\n 0 0x0000000000007f02 solve()  ???:0",
        "[n1:10] Signal: Segmentation fault (11)\n[n1:10] [ 0] /lib/libc.so.6(+0x42520)[0x7f01]\n"
        "[n1:10] [ 1] /lib/libm.so(solve+0x10)[0x7f02]",
    ],
)
def test_the_top_frame_of_other_handlers_skips_their_plumbing(text):
    report = read_crash(text)
    assert (top_frame(report).symbol, top_frame(report).address) == ("solve", 0x7F02)
    assert not in_collective_library(report)


def test_an_abort_keeps_its_message():
    report = read_crash(
        "terminate called after throwing an instance of 'c10::Error'\n  what():  bad index\n"
        "*** SIGABRT received at time=1700000000 on cpu 2 ***"
    )
    assert report.abort_message.endswith("'c10::Error' what():  bad index")


def test_the_last_signal_is_the_one_reported():
    assert read_crash("\n".join([*ABSL, "*** SIGTERM received at time=1700000009 ***"])).signal == "SIGTERM"


def test_an_access_violation_names_the_faulting_thread():
    report = read_crash(
        "Windows fatal exception: access violation\n\nThread 0x01 (most recent call first):\n"
        '  File "C:\\a\\idle.py", '
        'line 1 in wait\nCurrent thread 0x02 (most recent call first):\n  File "C:\\a\\fit.py", line 7 in run'
    )
    assert (report.signal, report.python_line) == ("SIGSEGV", "fit.py:7 in run")


def test_talk_of_a_signal_is_no_crash():
    assert read_crash("The worker is crashed unexpectedly due to SIGSEGV\n{broken") is None


BARE = (
    "*** {} received at time=1700000000 on cpu 1 ***\nPC: @ 0xa0 (unknown) (unknown)\n"
    "@ 0xb0 (unknown) (unknown)\n@ 0xc0 64 caller()"
)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (BARE.format("SIGSEGV"), 0xA0),
        (BARE.format("SIGBUS"), 0xA0),
        (BARE.format("SIGABRT"), 0xC0),
        ("Fatal Python error: Segmentation fault\n" + BARE.format("SIGSEGV"), 0xC0),
    ],
)
def test_a_fault_in_libc_is_in_libc_unless_libc_only_raised_the_signal(text, address):
    report = read_crash(text)
    located = [replace(frame, library=None if frame.symbol else "libc.so.6") for frame in report.frames]
    assert top_frame(replace(report, frames=tuple(located))).address == address


def test_without_a_program_counter_only_the_first_libc_frame_is_plumbing():
    report = read_crash(
        "[n1:10] Signal: Segmentation fault (11)\n[n1:10] [ 0] /lib/libc.so.6(+0x42520)[0xa0]\n"
        "[n1:10] [ 1] /lib/libc.so.6(+0x19d7fd)[0xb0]\n[n1:10] [ 2] /lib/libm.so(solve+0x10)[0xc0]"
    )
    assert top_frame(report).address == 0xB0
