import sys

import pytest

from rayvitals.sources.output.prefilter import Prefilter
from rayvitals.sources.output.text import output_facts, telling_patterns
from rayvitals.sources.rule_files import load_rulebook

RULEBOOK, _ = load_rulebook()
CALM = b"epoch 3 step 12 loss 0.25 on the CUDA device\n" * 50
NOTES = [":job_id:01000000", ":actor_name:Trainer", ":task_name:fit", "Init timings - rank 0 total 0.5 (a 1)"]


def test_it_holds_back_calm_output_and_nothing_that_gives_a_fact():
    pytest.importorskip("hyperscan")
    prefilter = Prefilter(telling_patterns(RULEBOOK), worth_it_bytes=0)
    assert not prefilter.may_matter(CALM)
    lines = [*NOTES, *(example for rule in RULEBOOK.rules for example in rule.examples)]
    texts = [
        text
        for line in (*lines, *map(str.upper, lines))
        for text in (line.encode(), CALM + line.encode() + b"\r\n" + CALM)
        if any(output_facts(text, {"time": 0.0}, RULEBOOK, is_stderr=True))
    ]
    assert len(texts) > 100
    assert [text for text in texts if not prefilter.may_matter(text)] == []


def test_a_quiet_node_passes_everything():
    assert Prefilter(["absent"], worth_it_bytes=len(CALM)).may_matter(CALM)


@pytest.mark.parametrize("pattern", ["échec", "(unclosed"])
def test_a_pattern_that_is_beyond_it_passes_everything(pattern):
    assert Prefilter([pattern], worth_it_bytes=0).may_matter(CALM)


def test_without_hyperscan_everything_passes(monkeypatch):
    monkeypatch.setitem(sys.modules, "hyperscan", None)
    assert Prefilter(["absent"], worth_it_bytes=0).may_matter(CALM)
