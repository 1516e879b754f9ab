import pytest

from rayvitals import events, facts
from rayvitals.causes import Role
from tests.diagnosis.node.memory.node_memory import MemoryStory, flat, ramp, sawtooth
from tests.diagnosis.node.story import T

BY_RAY = "Worker 101 (Innocent) was killed by Ray's memory monitor."


def leaking(mode="full"):
    story = MemoryStory(outside=flat(7.9), mode=mode)
    story.actor("FeatureCache", ramp(0.2, 2.0, 240, after=600))
    story.actor("Innocent", flat(0.1))
    return story.run(840)


@pytest.mark.parametrize("mode", ["full", "old_kernel"])
@pytest.mark.parametrize("by", ["ray", "kernel"])
def test_the_grower_comes_before_the_victim(by, mode):
    [incident] = leaking(mode).kill(101, by).incidents
    culprit, victim = incident.summary.split(" minutes. ")
    assert culprit == "FeatureCache (pid 100), the biggest of Ray's processes, grew from 0.2 to 2.0 GB in 4"
    assert victim.startswith("Worker 101 (Innocent) was killed by ")
    assert (incident.pid, incident.cause) == (101, f"{by}_oom_kill")
    assert "FeatureCache" in incident.advice
    assert "Innocent (pid 101, job 01000000): 100 MB private, 0 MB shared" in incident.evidence[0].text


@pytest.mark.parametrize("still_charged", [0, 2.1], ids=["freed", "being freed"])
def test_a_sample_between_the_kill_and_the_end_of_a_big_victim_misleads_nobody(still_charged):
    story = leaking()
    size = story.actors.pop(100)
    story.t, story.outside = story.t + 1, flat(7.9 + still_charged)
    story.sample()
    story.actors[100] = size
    [incident] = story.kill(100, by="kernel").incidents
    assert incident.summary.startswith("FeatureCache (pid 100), the biggest of Ray's processes, grew")


def test_a_model_that_was_loaded_long_ago_is_the_biggest_and_not_the_grower():
    story = MemoryStory()
    story.actor("Model", ramp(0.1, 6, 60))
    story.actor("Innocent", flat(0.1))
    story.actor("Cache", ramp(0.4, 3.4, 3 * 3600, after=600))
    [incident] = story.run(4 * 3600, step=30).kill(101).incidents
    assert incident.summary == (
        "The biggest of Ray's processes was Model (pid 100), with 6.0 GB. "
        f"Cache (pid 102) grew from 0.4 to 3.4 GB in 3 hours. {BY_RAY}"
    )


def test_a_leak_is_dated_from_its_own_start_and_not_from_the_load_before_it():
    story = MemoryStory()
    story.actor("Model", lambda t: ramp(0.1, 6, 60)(t) + ramp(0, 3.5, 300, after=3600)(t))
    assert "grew from 6.0 to 9.5 GB in 5 minutes" in story.run(4000).kill(100).incidents[0].summary


@pytest.mark.parametrize("victim", [101, 102])
def test_a_spike_since_the_last_sample_is_the_grower_whoever_is_killed(victim):
    story = MemoryStory()
    story.actor("Model", flat(4))
    story.actor("Innocent", flat(0.1))
    story.actor("Spike", lambda t: 0.1 if t <= 60 else 5.5)
    [incident] = story.run(60).kill(victim).incidents
    assert incident.summary.startswith(
        "Spike (pid 102), the biggest of Ray's processes, grew from 0.1 to 5.5"
    )


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ("shared", "Shared memory (the object store and /dev/shm) grew"),
        ("outside", "Memory outside Ray grew"),
    ],
)
def test_growth_that_is_in_no_workers_private_memory_is_named_as_such(part, words):
    story = MemoryStory(**{part: ramp(1, 8, 300)})
    story.actor("Model", flat(2))
    story.actor("Innocent", flat(0.1))
    [incident] = story.run(300).kill(101).incidents
    assert words in incident.summary
    assert "Model" not in incident.advice


def test_workers_that_grew_alike_are_named_together():
    story = MemoryStory()
    for _ in range(8):
        story.actor("Trainer", ramp(0.2, 1.2, 600))
    [incident] = story.run(600).kill(107).incidents
    assert "Trainer (8 processes together) grew from 1.6 to 9.5 GB in 10 minutes." in incident.summary


def test_where_nothing_grew_nothing_is_said_to_have():
    story = MemoryStory()
    story.actor("Model", flat(9.3))
    story.actor("Innocent", flat(0.1))
    [incident] = story.run(300).kill(101).incidents
    assert incident.summary == f"The biggest of Ray's processes was Model (pid 100), with 9.3 GB. {BY_RAY}"


def test_a_kill_by_a_workers_own_limit_blames_nobody_else():
    story = MemoryStory()
    story.actor("Model", ramp(1, 4, 300))
    story.actor("Capped", flat(0.1))
    [incident] = story.run(300).kill(101, by="kernel").incidents
    assert incident.summary == "Worker 101 (Capped) was killed by the kernel for lack of memory."


def test_all_the_kills_of_one_shortage_have_one_root():
    story = leaking().kill(101)
    story.kill(story.actor("Retry", flat(0.1)), after=20).kill(100, by="kernel", after=20)
    root, *followers = story.incidents
    assert [(each.role, each.caused_by) for each in followers] == [(Role.CASCADE, root.id)] * 2
    also = "Worker 102 (Retry) was killed with it. Worker 100 (FeatureCache) was killed with it."
    assert root.summary.endswith(f"{BY_RAY} {also}")


def test_a_later_shortage_with_another_culprit_is_a_root_of_its_own():
    story = leaking().kill(100)
    story.kill(story.actor("Other", flat(2.5)), after=20)
    assert [(each.role, each.summary.split()[0]) for each in story.incidents] == [
        (Role.ROOT, "FeatureCache"),
        (Role.ROOT, "Other"),
    ]


def test_an_actor_that_keeps_running_out_is_one_incident_with_its_count():
    story = MemoryStory()
    for _ in range(4):
        pid = story.actor("Hog", ramp(0.1, 9.6, 30, after=story.t))
        story.run(30).kill(pid)
    assert [(each.role, each.count) for each in story.incidents] == [(Role.ROOT, 4)]


def test_a_nearly_full_node_says_who_holds_its_memory_until_that_is_over():
    story = leaking()
    assert story.of(events.MemoryFilled)[-1].summary.startswith(
        "The node used 9.9 GB of the 10.0 GB at which Ray kills workers. FeatureCache (pid 100, job 01000000)"
    )
    assert not story.kill(100).run(60).of(events.MemoryFilled)[-1].nearly_full


def test_a_node_that_is_stopped_did_not_end_for_lack_of_memory():
    story = leaking()
    story.tell(facts.NodeStopping(time=T + story.t, source="processes", on_purpose=True, text=""), wait=0)
    story.sample()
    assert not story.of(events.MemoryFilled)[-1].nearly_full


def test_a_sawtooth_at_the_line_does_not_fill_the_journal():
    story = MemoryStory()
    story.actor("Learner", sawtooth(7, 9.4, 20))
    assert 1 < len(story.run(3600).of(events.MemoryFilled)) < 20
