import pytest

from rayvitals import facts
from rayvitals.causes import Cause
from rayvitals.sources.output.text import ending_facts, output_facts
from rayvitals.sources.rule_files import load_rulebook
from tests.diagnosis.node import story
from tests.sources.ray_logs.ray_lines import T, banner, rulebook

ABOUT = {"time": T, "pid": 100}
NO_NVML = "/env/torch/cuda/__init__.py:611: UserWarning: Can't initialize NVML\n"


def printed(text):
    return list(output_facts(text.encode(), ABOUT, rulebook(), is_stderr=True))


def ending(text):
    return {type(fact): fact for fact in ending_facts(text.encode(), ABOUT, rulebook())}


def test_rays_markers_name_the_job_and_the_actor():
    (named,) = printed(":job_id:01000000\n:actor_name:Trainer\nepoch 1 :task_name:quoted\n")
    assert (named.job_id, named.name, named.is_actor) == ("01000000", "Trainer", True)


def test_a_telling_line_is_a_fact_but_not_when_we_wrote_it():
    assert [fact.finding.cause for fact in printed(NO_NVML)] == [Cause.DEVICE_INIT_FAILED]
    assert printed(f"rayvitals: device_init_failed: {NO_NVML}") == []


@pytest.mark.parametrize(
    "rule", [rule for rule in rulebook().rules if rule.stands_alone], ids=lambda rule: rule.id
)
def test_no_built_in_rule_makes_an_incident_of_a_line_that_is_only_printed(rule):
    told = printed("\n".join(rule.examples))
    assert (bool(told), story.Story(100).tell(*told).causes) == (True, [])


def test_a_printed_hardware_fault_explains_the_abort_that_follows():
    told = printed("HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang\n")
    died = story.crashed(time=T + 0.1, signal="SIGABRT")
    assert story.Story(100).tell(*told, *died).causes == [Cause.DEVICE_HARDWARE_FAULT]


def test_a_printed_driver_warning_explains_the_error_that_follows():
    failed = story.raised(Cause.DEVICE_NOT_VISIBLE, time=T + 1)
    assert story.Story(100).tell(*printed(NO_NVML), failed).causes == [Cause.DEVICE_INIT_FAILED]


def test_a_users_own_rule_may_make_an_incident_of_a_line(tmp_path):
    (path := tmp_path / "site.yaml").write_text(
        "rules: [{id: quota, cause: disk_full, match: over quota, stands_alone: true}]"
    )
    told = output_facts(b"scratch is over quota", ABOUT, load_rulebook([str(path)])[0], is_stderr=False)
    assert story.Story(100).tell(*told).causes == [Cause.DISK_FULL]


def test_nccls_init_timings_are_read():
    said = "NCCL INFO Init timings - ncclCommInitRank: rank 0 nranks 2 total 1.50 (kernels 0.25, topo 1)\n"
    assert [fact.timings for fact in printed(said)] == [{"total": 1.5, "kernels": 0.25, "topo": 1.0}]


@pytest.mark.parametrize(("pid", "is_its_own"), [(100, True), (101, False)])
def test_a_crash_banner_counts_only_for_the_process_that_wrote_it(pid, is_its_own):
    assert (facts.Crashed in ending(banner("SIGSEGV", pid))) is is_its_own


def test_an_aborts_message_is_read_by_the_rules():
    said = "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n"
    assert ending(said + banner("SIGABRT", 100))[facts.Crashed].finding.cause is Cause.HOST_ALLOC_FAILED


def test_the_last_output_leaves_out_markers_our_own_line_and_secrets():
    said = ending(":job_id:01\nlogin with password=hunter2hunter2\nrayvitals: exited\n")[
        facts.LastOutput
    ].text
    assert said.startswith("login with")
    assert not any(word in said for word in ("hunter2", "rayvitals"))
