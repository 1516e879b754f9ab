"""The settings that make Grafana and Prometheus load our files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rayvitals.dashboards import SetupError
from rayvitals.system.temp_dir import ray_temp_dir

RULES_FILE = "rayvitals.rules.yml"


def as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, width=110)


def grafana_ini(provisioning: Path) -> str:
    """Ray's Metrics tab is an iframe, and it does not log in."""
    return (
        "[security]\nallow_embedding = true\n\n"
        "[auth.anonymous]\nenabled = true\norg_role = Viewer\n\n"
        f"[paths]\nprovisioning = {provisioning}\n"
    )


def board_provider(boards: Path) -> str:
    provider = {"name": "Ray", "folder": "Ray", "type": "file", "options": {"path": str(boards)}}
    return as_yaml({"apiVersion": 1, "providers": [provider]})


def data_source(env: Mapping[str, str]) -> str:
    source = {
        "name": env.get("RAY_PROMETHEUS_NAME") or "Prometheus",
        "url": env.get("RAY_PROMETHEUS_HOST") or "http://localhost:9090",
        "type": "prometheus",
        "access": "proxy",
        "isDefault": True,
    }
    return as_yaml({"apiVersion": 1, "datasources": [source]})


def prometheus_config(path: Path, env: Mapping[str, str]) -> str:
    """The file at `path`, or a new one for a local Ray, with our rules among its rule files."""
    try:
        text = path.read_text(encoding="utf-8") if path.exists() else _local_scrape_config(env)
        config = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise SetupError(f"{path} is not YAML, so the rules cannot be added to it: {error}") from error
    if not isinstance(config, dict) or not isinstance(listed := config.get("rule_files") or [], list):
        raise SetupError(f"{path} is not a Prometheus configuration, so the rules cannot be added to it.")
    patterns = (os.path.normpath(path.parent / str(entry)) for entry in listed)
    if any(map(path.with_name(RULES_FILE).match, patterns)):
        return text
    wanted = {**config, "rule_files": [*listed, RULES_FILE]}
    # Appending keeps the comments, where the file's form allows it.
    appended = f"{text.rstrip()}\n\nrule_files:\n- {RULES_FILE}\n"
    try:
        if "rule_files" not in config and yaml.safe_load(appended) == wanted:
            return appended
    except yaml.YAMLError:
        pass
    return as_yaml(wanted)


def _local_scrape_config(env: Mapping[str, str]) -> str:
    discovery = Path(ray_temp_dir(env), "prom_metrics_service_discovery.json")
    job: dict[str, Any] = {"job_name": "ray", "file_sd_configs": [{"files": [str(discovery)]}]}
    token = env.get("RAY_AUTH_TOKEN_PATH") or os.path.expanduser("~/.ray/auth_token")
    if os.path.exists(token):
        job["authorization"] = {"credentials_file": os.path.abspath(token)}
    return as_yaml(
        {"global": {"scrape_interval": "10s", "evaluation_interval": "10s"}, "scrape_configs": [job]}
    )
