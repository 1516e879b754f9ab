import json
import sys

import pytest
import yaml

from rayvitals.cli import main
from rayvitals.dashboards.ray_boards import DEFAULT_BOARD, installed_boards


def write(folder, *options):
    return main(["dashboards", str(folder), *map(str, options)])


def contents(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def boards(folder):
    return {path.name: json.loads(path.read_text()) for path in folder.glob("grafana/dashboards/*.json")}


def annotations(folder):
    (group,) = yaml.safe_load((folder / "prometheus/rayvitals.rules.yml").read_text())["groups"]
    return [rule["annotations"] for rule in group["rules"] if "alert" in rule]


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_our_boards_and_rays_are_written_with_one_file_a_uid(tmp_path):
    assert write(tmp_path) == 0
    uids = [board["uid"] for board in boards(tmp_path).values()]
    ours = {f"rayvitals-{name}" for name in ("overview", "node", "devices", "collectives")}
    assert ours | {"rayDefaultDashboard", "rayServeDashboard", "rayDataDashboard"} <= set(uids)
    assert len(uids) == len(set(uids))
    provider = yaml.safe_load((tmp_path / "grafana/provisioning/dashboards/default.yml").read_text())
    assert provider["providers"][0]["options"]["path"] == str(tmp_path / "grafana/dashboards")


def test_a_second_run_changes_nothing(tmp_path):
    write(tmp_path)
    before = contents(tmp_path)
    write(tmp_path)
    assert contents(tmp_path) == before


def test_in_a_session_folder_the_heads_own_settings_survive(tmp_path):
    (tmp_path / "session_1/logs").mkdir(parents=True)
    (tmp_path / "session_latest").symlink_to("session_1")
    metrics = tmp_path / "session_latest/metrics"
    rays = {**json.loads(installed_boards()[DEFAULT_BOARD]), "uid": "chosen-at-head-start"}
    put(metrics / "grafana/dashboards" / DEFAULT_BOARD, json.dumps(rays))
    source = put(metrics / "grafana/provisioning/datasources/default.yml", "with: headers\n")
    config = put(metrics / "prometheus/prometheus.yml", "# a comment\nscrape_configs: []\n")
    config.chmod(0o600)
    write(metrics)
    before = contents(metrics)
    write(metrics)
    assert contents(metrics) == before
    merged = boards(metrics)[DEFAULT_BOARD]
    assert merged["uid"] == "chosen-at-head-start"
    assert 9000 in [panel["id"] for panel in merged["panels"]]
    assert source.read_text() == "with: headers\n"
    assert config.read_text() == "# a comment\nscrape_configs: []\n\nrule_files:\n- rayvitals.rules.yml\n"
    assert config.stat().st_mode & 0o777 == 0o600
    assert "session_latest" in (metrics / "grafana/provisioning/dashboards/default.yml").read_text()


@pytest.mark.parametrize(
    ("config", "rule_files"),
    [
        ("rule_files: [mine.yml]", ["mine.yml", "rayvitals.rules.yml"]),
        ("rule_files: ['*.rules.yml']", ["*.rules.yml"]),
        ("rule_files:", ["rayvitals.rules.yml"]),
        ('{"scrape_configs": []}', ["rayvitals.rules.yml"]),
    ],
)
def test_the_rules_are_loaded_exactly_once(tmp_path, config, rule_files):
    path = put(tmp_path / "prometheus/prometheus.yml", config)
    write(tmp_path)
    assert yaml.safe_load(path.read_text())["rule_files"] == rule_files


def test_links_in_alerts_start_where_the_user_says(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_GRAFANA_IFRAME_HOST", "https://example.com/grafana/")
    write(tmp_path, "--runbook-url", "https://example.com/docs/")
    for notes in annotations(tmp_path):
        assert notes["runbook_url"].startswith("https://example.com/docs/runbooks.md#ray")
        assert notes["dashboard_url"].startswith("https://example.com/grafana/d/rayvitals-")


def test_reports_link_to_each_clusters_own_dashboard(tmp_path):
    assert write(tmp_path, "--ray-dashboard-url", "https://example.com/{cluster}/#/overview") == 0
    links = {
        notes["report_url"].partition("/#/")[0] for notes in annotations(tmp_path) if "report_url" in notes
    }
    assert links == {"https://example.com/{{ $labels.ray_io_cluster }}"}
    for name in (DEFAULT_BOARD, "rayvitals-overview.json", "rayvitals-jobs.json"):
        text = json.dumps(boards(tmp_path)[name])
        assert "https://example.com/${__data.fields.ray_io_cluster}/#/logs/viewer?" in text
        assert "localhost:8265" not in text


@pytest.mark.parametrize("option", ["--runbook-url", "--ray-dashboard-url"])
@pytest.mark.parametrize("url", ["example.com", "https://example.com/{{ .X }}", "https://example.com/?a=b"])
def test_a_bad_link_base_is_refused(tmp_path, option, url, capsys):
    with pytest.raises(SystemExit):
        write(tmp_path, option, url)
    assert "not an http(s) address" in capsys.readouterr().err


def test_a_board_from_grafanas_api_is_merged_without_ray(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray.dashboard.modules.metrics", None)
    assert write(tmp_path / "out") == 1
    assert "--ray-board" in capsys.readouterr().err
    given = put(tmp_path / "board.json", json.dumps({"dashboard": {"uid": "mine", "panels": []}}))
    assert write(tmp_path / "out", "--ray-board", given) == 0
    assert boards(tmp_path / "out")[DEFAULT_BOARD]["uid"] == "mine"


@pytest.mark.parametrize("text", ["", "[]", '{"uid": "a"}', '{"uid": "a", "panels": [{"gridPos": null}]}'])
def test_a_file_that_is_no_board_is_named_and_nothing_is_written(tmp_path, text, capsys):
    given = put(tmp_path / "board.json", text)
    assert write(tmp_path / "out", "--ray-board", given) == 1
    assert f"{given} is not a Grafana board" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("inner", ["grafana", "grafana/dashboards"])
def test_grafanas_own_folder_is_refused_with_the_right_one(tmp_path, inner, capsys):
    write(tmp_path)
    assert write(tmp_path / inner) == 1
    assert f"such as {tmp_path}." in capsys.readouterr().err


def test_a_folder_that_cannot_be_made_is_an_error_message(tmp_path, capsys):
    assert write(put(tmp_path / "file", "")) == 1
    assert "Not a directory" in capsys.readouterr().err
