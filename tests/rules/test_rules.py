import pytest

from rayvitals.causes import Cause
from rayvitals.rules.patterns import fault_in
from rayvitals.rules.precedence import strongest
from rayvitals.rules.tracebacks import read_traceback
from rayvitals.sources.rule_files import load_rulebook
from scripts.causes_page import PAGE, page

RULEBOOK, _ = load_rulebook()


@pytest.mark.parametrize("rule", RULEBOOK.rules, ids=lambda rule: rule.id)
def test_a_rule_wins_its_examples_and_leaves_its_counterexamples(rule):
    def winners(text):
        found = read_traceback(text, RULEBOOK) if rule.needs_traceback else RULEBOOK.scan(text)
        return [finding.rule for finding in found]

    # The examples of the later traceback rules are the counterexamples of the earlier ones.
    assert rule.examples and (rule.counterexamples or rule.needs_traceback)
    assert not any(map(fault_in, rule.match + rule.unless + rule.in_frame + rule.cancelled_by))
    assert rule.aftermath_of | rule.yields_to <= {*Cause, *(other.id for other in RULEBOOK.rules)}
    for text in rule.examples:
        assert winners(text) == [rule.id]
    for text in rule.counterexamples:
        assert rule.id not in winners(text)


def test_ids_are_unique():
    assert len({rule.id for rule in RULEBOOK.rules}) == len(RULEBOOK.rules)


def test_every_cause_has_a_rule():
    # No program prints that it has left a device held. Only the agent can see that.
    assert {rule.cause for rule in RULEBOOK.rules} == set(Cause) - {Cause.DEVICE_HELD}


def test_the_causes_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run python scripts/causes_page.py"


@pytest.mark.parametrize(
    "line",
    [
        'raise RuntimeError("CUDA error: out of memory")',
        'if "CUDA error: out of memory" in str(e):',
        "except torch.cuda.OutOfMemoryError:",
        'print("No space left on device")',
        'prompt: "why is there No space left on device?"',
        "tests/test_a.py::test_retry[OutOfDiskError] PASSED",
        "# fails with Too many open files",
        "RuntimeError: CUDA error: out of memory, skipping batch",
        "E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is "
        "detected",
        "/tmp/ray is over 95% full, available space: 1 GB",
        "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
    ],
)
def test_code_advice_and_warnings_are_no_failure(line):
    assert strongest(RULEBOOK.scan(line)) is None
