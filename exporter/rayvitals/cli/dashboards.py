"""`rayvitals dashboards DIR`"""

import argparse
import os
import re
import sys
from pathlib import Path

from rayvitals.dashboards import SetupError
from rayvitals.dashboards.folder import CLUSTER, Links, planned_files, write_changed

# Prometheus reads an annotation as a template, so a brace in one would be code.
_URL = re.compile(r"https?://[^\s{}?#/][^\s{}?#]*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dir", metavar="DIR", help="any folder, or /tmp/ray/session_latest/metrics to add to Ray's own files"
    )
    parser.add_argument(
        "--ray-board",
        metavar="FILE",
        type=Path,
        help="merge into this board, not the installed Ray's default",
    )
    parser.add_argument(
        "--grafana-url",
        metavar="URL",
        type=_url,
        help="Grafana's address, for links in alerts (default: Ray's setting, else http://localhost:3000)",
    )
    parser.add_argument(
        "--ray-dashboard-url",
        metavar="URL",
        type=_ray_dashboard_url,
        default=Links.ray_dashboard,
        help=f"Ray's dashboard as a browser reaches it, for links to reports; {CLUSTER} stands for a "
        "KubeRay cluster's name (default: %(default)s)",
    )
    parser.add_argument(
        "--runbook-url",
        metavar="URL",
        type=_url,
        help="where docs/ is published; alerts link to runbooks.md there",
    )


def run(args: argparse.Namespace) -> int:
    # Not resolved: session_latest must stay in the paths that Grafana is given.
    root = Path(os.path.abspath(os.path.expanduser(args.dir)))
    grafana = args.grafana_url or _rays_grafana() or Links.grafana
    links = Links(grafana, args.runbook_url or Links.runbooks, args.ray_dashboard_url)
    try:
        changed = write_changed(planned_files(root, args.ray_board, links, os.environ))
    except (SetupError, OSError) as error:
        print(f"rayvitals dashboards: {error}", file=sys.stderr)
        return 1
    print(
        f"{root}: {changed} {'file' if changed == 1 else 'files'} written."
        if changed
        else f"{root} is up to date."
    )
    print(f"  Grafana       grafana server --config {root / 'grafana/grafana.ini'}")
    print(f"  Prometheus    prometheus --config.file {root / 'prometheus/prometheus.yml'}")
    print(f"  Alertmanager  add {root / 'alertmanager/rayvitals.inhibit.yml'} to its configuration")
    if not args.runbook_url:
        print("Alerts name their runbook as docs/runbooks.md; --runbook-url makes that a link.")
    return 0


def _rays_grafana() -> str | None:
    hosts = (os.environ.get(name, "") for name in ("RAY_GRAFANA_IFRAME_HOST", "RAY_GRAFANA_HOST"))
    return next((host.rstrip("/") for host in hosts if _URL.fullmatch(host)), None)


def _ray_dashboard_url(text: str) -> str:
    # An address copied from the browser ends in one of the dashboard's own pages.
    base = text.partition("#")[0].rstrip("/")
    if not _URL.fullmatch(base.replace(CLUSTER, "name")) or re.search(r'["\\]', base):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an http(s) address without a query, spaces, quotes or stray braces"
        )
    return base


def _url(text: str) -> str:
    if not _URL.fullmatch(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an http(s) address without a query, spaces or braces"
        )
    return text.rstrip("/")
