import re
from pathlib import Path

from rayvitals.sinks.metrics import catalog
from tests.harness.boards import ALERTS, ALL_RULES, BOARDS, panel_targets

QUERIES = [target["expr"] for _, _, target in panel_targets()]
RULE_TEXTS = [f"{rule['expr']} {rule.get('annotations', {}).get('summary', '')}" for rule in ALL_RULES]
LABELS = {
    definition.name + suffix: {*definition.labels, "SessionName", "ip", "ray_io_cluster", "pod"}
    for definition in (*catalog.KEPT, *catalog.DERIVED)
    for suffix in (("_sum", "_count") if definition.buckets else ("",))
}


def test_every_metric_and_matched_label_exists():
    records = {rule["record"] for rule in ALL_RULES if "record" in rule}
    for text in QUERIES + RULE_TEXTS:
        for name, matchers in re.findall(r"([\w:]*rayvitals_[\w:]+)(?:\{([^}]*)\})?", text):
            assert name in LABELS or name in records
            if name in LABELS:
                assert set(re.findall(r'(\w+)[=!]~?=?["%]', matchers)) <= LABELS[name], name


def test_boards_work_without_the_recording_rules():
    assert not [query for query in QUERIES if ":rayvitals_" in query]


def test_every_panel_has_a_unit_or_columns_and_a_one_sentence_description():
    for where, panel, _ in panel_targets():
        assert re.fullmatch(r"[A-Z][^.]+\.", panel["description"]), where
        assert panel["type"] == "table" or panel["fieldConfig"]["defaults"]["unit"], where


def test_every_alert_links_to_a_board_and_a_whole_runbook():
    text = (Path(__file__).parents[2] / "docs/runbooks.md").read_text()
    runbooks = dict(section.split("\n", 1) for section in text.split("\n## ")[1:])
    assert set(runbooks) == set(ALERTS)
    for name, rule in ALERTS.items():
        assert re.search(r"/d/([\w-]+)", rule["annotations"]["dashboard_url"])[1] in BOARDS
        assert rule["annotations"]["runbook_url"].endswith(f"runbooks.md#{name.lower()}")
        assert re.findall(r"\*\*(\w+)\.\*\*", runbooks[name]) == [
            "Meaning",
            "Impact",
            "Diagnosis",
            "Mitigation",
        ]


def test_a_link_that_names_no_variable_opens_the_default_data_source_and_everything_in_it():
    for name in BOARDS.keys() - {"ray-rows"}:
        current = {each["name"]: each["current"]["value"] for each in BOARDS[name]["templating"]["list"]}
        assert current.pop("datasource") == "default", name
        assert set(current.values()) == {"$__all"}, name
