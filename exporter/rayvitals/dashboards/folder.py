"""The folder that the command writes. It is laid out like `metrics` in Ray's session folder."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from rayvitals.dashboards import SetupError, provisioning
from rayvitals.dashboards.merging import with_our_rows
from rayvitals.dashboards.ray_boards import DEFAULT_BOARD, installed_boards, read_board

PACKAGE = Path(__file__).parent
BUILT = PACKAGE / "built"
CLUSTER = "{cluster}"


@dataclass(frozen=True)
class Links:
    """The bases of the links in alerts and boards. The defaults are those in the built files."""

    grafana: str = "http://localhost:3000"
    runbooks: str = "docs"
    #: May hold CLUSTER, where one Prometheus watches several KubeRay clusters.
    ray_dashboard: str = "http://localhost:8265"

    def to_reports(self, built: str, cluster: str) -> str:
        """Points the report links in a built text at the user's Ray. `cluster` is how that text names it."""
        return built.replace(
            f"{Links.ray_dashboard}/#/", f"{self.ray_dashboard.replace(CLUSTER, cluster)}/#/"
        )


def planned_files(
    root: Path, ray_board: Path | None, links: Links, env: Mapping[str, str]
) -> dict[Path, str]:
    """Reads and checks everything, so that an error leaves the folder as it was. `root` is absolute."""
    _refuse_grafanas_own_folder(root)
    grafana, prometheus = root / "grafana", root / "prometheus"
    files = _boards(root, ray_board, links)
    files[grafana / "provisioning/dashboards/default.yml"] = provisioning.board_provider(
        grafana / "dashboards"
    )
    # Ray's or the user's own may hold settings that we do not know, such as Prometheus headers.
    defaults = {
        grafana / "grafana.ini": provisioning.grafana_ini(grafana / "provisioning"),
        grafana / "provisioning/datasources/default.yml": provisioning.data_source(env),
    }
    files |= {path: text for path, text in defaults.items() if not path.exists()}
    files[prometheus / provisioning.RULES_FILE] = _rules(links)
    files[prometheus / "prometheus.yml"] = provisioning.prometheus_config(prometheus / "prometheus.yml", env)
    files[root / "alertmanager/rayvitals.inhibit.yml"] = (PACKAGE / "inhibit.yml").read_text(encoding="utf-8")
    return files


def write_changed(files: Mapping[Path, str]) -> int:
    """Returns how many changed. Grafana polls its folder, so it must never see half a file."""
    changed = 0
    for path, text in files.items():
        content = text.encode()
        if path.exists() and path.read_bytes() == content:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        try:
            draft.touch()
            if path.exists():
                # A Prometheus configuration may hold a token.
                shutil.copymode(path, draft)
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        changed += 1
    return changed


def _refuse_grafanas_own_folder(root: Path) -> None:
    """Grafana reads subfolders too, and stops provisioning when two files share a uid."""
    for marker, levels in (("grafana.ini", 1), (DEFAULT_BOARD, 2)):
        if (root / marker).exists():
            raise SetupError(
                f"{root} is one of Grafana's own folders, where a second copy of Ray's boards would clash. "
                f"Name the folder that holds grafana/, such as {root.joinpath(*['..'] * levels).resolve()}."
            )


def _boards(root: Path, ray_board: Path | None, links: Links) -> dict[Path, str]:
    folder = root / "grafana/dashboards"
    # A running head made its boards from its own settings, which this shell may lack.
    written_by_ray = (root.resolve().parent / "logs").is_dir() and (folder / DEFAULT_BOARD).exists()
    boards = {} if written_by_ray else installed_boards()
    if ray_board or written_by_ray:
        default = read_board(ray_board or folder / DEFAULT_BOARD)
    elif DEFAULT_BOARD in boards:
        default = json.loads(boards[DEFAULT_BOARD])
    else:
        raise SetupError(
            "the Ray installed here cannot make its default board. Install ray[default], or pass "
            f"--ray-board with {DEFAULT_BOARD} from metrics/grafana/dashboards in a head's session folder."
        )
    rows = json.loads(_built_board(BUILT / "ray-rows.json", links))
    boards[DEFAULT_BOARD] = json.dumps(with_our_rows(default, rows), indent=2) + "\n"
    boards |= {path.name: _built_board(path, links) for path in sorted(BUILT.glob("rayvitals-*.json"))}
    return {folder / name: text for name, text in boards.items()}


def _built_board(path: Path, links: Links) -> str:
    return links.to_reports(path.read_text(encoding="utf-8"), "${__data.fields.ray_io_cluster}")


def _rules(links: Links) -> str:
    rules, built = yaml.safe_load((BUILT / "rules.yml").read_bytes()), Links()
    for group in rules["groups"]:
        for notes in (rule["annotations"] for rule in group["rules"] if "alert" in rule):
            notes["dashboard_url"] = links.grafana + notes["dashboard_url"].removeprefix(built.grafana)
            notes["runbook_url"] = links.runbooks + notes["runbook_url"].removeprefix(built.runbooks)
            if "report_url" in notes:
                notes["report_url"] = links.to_reports(notes["report_url"], "{{ $labels.ray_io_cluster }}")
    return provisioning.as_yaml(rules)
