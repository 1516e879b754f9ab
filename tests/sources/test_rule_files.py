import pytest

from rayvitals.causes import Cause
from rayvitals.rules.tracebacks import classify_traceback
from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.rule_files import load_rulebook

GOOD = "rules:\n  - id: scratch-quota\n    cause: disk_full\n    match: 'scratch is over quota'\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_rule_has_the_last_word_on_its_line(tmp_path, encoding):
    (tmp_path / "site.yaml").write_text(GOOD.replace("\n", "\r\n"), encoding=encoding)
    rulebook, refusals = load_rulebook([str(tmp_path)])
    (finding,) = rulebook.scan("Scratch is over quota: /dev/shm: No space left on device")
    assert (finding.rule, finding.cause, refusals) == ("scratch-quota", Cause.DISK_FULL, [])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            GOOD.replace("disk_full", "disk_ful"),
            'rule "scratch-quota": unknown cause "disk_ful". Did you mean "disk_full"?',
        ),
        (GOOD.replace("match", "matches"), 'Did you mean "match"?'),
        (GOOD.replace("scratch is", "(?<=a)"), "cannot use the pattern"),
        (GOOD.replace("scratch is over quota", "a*"), "matches an empty line"),
        (GOOD.replace("'scratch is over quota'", "404"), "must be text"),
        (GOOD.replace("scratch-quota", "cuda-oom"), "another rule has this id"),
        (GOOD + "    examples: [other]\n", "does not match its example"),
        (GOOD + "    fatal: maybe\n", "true or false"),
        (GOOD + "    during: rendezvus\n", 'unknown phase "rendezvus". Did you mean "rendezvous"?'),
        (GOOD + "    aftermath_of: ray-worker-dead\n", 'Did you mean "ray-worker-died"?'),
        (GOOD + "    in_frame: '('\n", "cannot use the pattern"),
        (GOOD + "    in_frame: a\n    examples: scratch is over quota\n", "does not match its example"),
        ("rules: [{id: a, cause: killed}]", '"match" is missing'),
        ("rules: [{id: a}]", '"cause" is missing'),
        ("rules: [", "not valid YAML"),
        pytest.param("[" * 5000, "not valid YAML", id="deep"),
        ("", 'expected a list under "rules:"'),
        ("\0", "not text"),
        (None, "cannot read it"),
    ],
)
def test_a_bad_file_is_refused_and_the_other_rules_keep_working(tmp_path, text, reason):
    bad, good = tmp_path / "bad.yaml", tmp_path / "good.yaml"
    if text is not None:
        bad.write_text(text)
    good.write_text(GOOD.replace("scratch-quota", "mine"))
    rulebook, (refusal,) = load_rulebook([str(bad), str(good)])
    assert refusal.startswith(str(bad)) and reason in refusal
    assert [f.rule for f in rulebook.scan("scratch is over quota\nMemoryError")] == ["mine", "memory-error"]


QUOTA = "scratch is over quota"
NO_THREAD = "can't start new thread"


def rulebook_with(tmp_path, key):
    (tmp_path / "site.yaml").write_text(f"{GOOD}    {key}\n")
    rulebook, refusals = load_rulebook([str(tmp_path)])
    assert not refusals
    return rulebook


@pytest.mark.parametrize("key", ["in_frame: 'in save'", "raised_in: 'in save'", "exception: '^OSError$'"])
def test_a_users_rule_may_ask_about_the_traceback(tmp_path, key):
    rulebook = rulebook_with(tmp_path, key)
    fits = f'File "a.py", line 1, in save\nOSError: {QUOTA}, {NO_THREAD}'
    assert classify_traceback(fits, rulebook).rule == "scratch-quota"
    assert classify_traceback(f'File "a.py", line 1, in load\nKeyError: {QUOTA}', rulebook) is None


@pytest.mark.parametrize(
    ("key", "lines", "cause"),
    [
        ("aftermath_of: resource_limit", [NO_THREAD, QUOTA], Cause.RESOURCE_LIMIT),
        ("aftermath_of: no-more-threads", [NO_THREAD, QUOTA], Cause.RESOURCE_LIMIT),
        ("aftermath_of: resource_limit", [QUOTA, NO_THREAD], Cause.DISK_FULL),
        ("yields_to: resource_limit", [QUOTA, NO_THREAD], Cause.RESOURCE_LIMIT),
        ("cancelled_by: 'quota raised'", [QUOTA, NO_THREAD, "quota raised"], Cause.RESOURCE_LIMIT),
        ("ends_job: quota", [QUOTA, "/dev/shm: No space left on device"], Cause.DISK_FULL),
    ],
)
def test_a_users_rule_may_depend_on_the_rest_of_the_log(tmp_path, key, lines, cause):
    reader = ConsoleReader(rulebook_with(tmp_path, key), "console")
    reader.feed("\n".join(lines).encode())
    assert reader.finish()[0].cause is cause
