"""Whom the probe names, and when. What Yama then allows is checked on a kernel that has it."""

import os
import subprocess

import pytest

from rayvitals.probe import ptrace_grant


@pytest.fixture
def named(tmp_path, monkeypatch):
    (tmp_path / "scope").write_text("1\n")
    pids = []
    monkeypatch.delenv("RAYVITALS_DISABLE", raising=False)
    monkeypatch.setattr(ptrace_grant, "YAMA_SCOPE", tmp_path / "scope")
    monkeypatch.setattr(ptrace_grant, "_settled", set())
    monkeypatch.setattr(ptrace_grant, "set_ptracer", pids.append)
    return pids


def test_the_grant_waits_for_the_announcement_and_is_given_only_once(tmp_path, named):
    with pytest.raises(FileNotFoundError):
        ptrace_grant.give(tmp_path, "node")
    ptrace_grant.announce(tmp_path, "node")
    ptrace_grant.give(tmp_path, "node")
    ptrace_grant.give(tmp_path, "node")
    assert named == [os.getpid()]


def test_the_switch_withdraws_it_on_a_node_and_in_a_job(tmp_path, named, monkeypatch):
    ptrace_grant.announce(tmp_path, "node")
    monkeypatch.setenv("RAYVITALS_DISABLE", "kernel, Stacks")
    ptrace_grant.announce(tmp_path, "other")
    ptrace_grant.give(tmp_path, "node")
    assert (named, os.listdir(tmp_path / "rayvitals")) == ([], ["ptracer-node"])


@pytest.mark.parametrize("scope", ["0", "2", "3"])
def test_no_other_scope_needs_or_honours_it(tmp_path, named, scope):
    ptrace_grant.announce(tmp_path, "node")
    (tmp_path / "scope").write_text(scope)
    ptrace_grant.give(tmp_path, "node")
    assert named == []


def test_another_process_with_the_announced_pid_is_not_named(tmp_path, named):
    ptrace_grant.announce(tmp_path, "node")
    (tmp_path / "rayvitals/ptracer-node").write_text(f"{os.getpid()} 1")
    ptrace_grant.give(tmp_path, "node")
    assert named == []


def test_a_driver_keeps_a_grant_that_already_admits_everyone(tmp_path, named):
    is_open = not subprocess.run(["head", "-c0", f"/proc/{os.getpid()}/mem"]).returncode
    ptrace_grant.announce(tmp_path, "node")
    ptrace_grant.give(tmp_path, "node", job_has_run=True)
    assert named == ([] if is_open else [os.getpid()])
