"""The files in deploy/ agree with the package. checks/ puts them to Helm and the other programs."""

import os
import re
from pathlib import Path

import yaml

import rayvitals
from rayvitals.cli.agent import DEFAULT_PORT
from rayvitals.dashboards.folder import Links

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/rayvitals"


def read(path):
    return yaml.safe_load(path.read_text())


def test_the_chart_reads_the_packages_own_boards_and_rules():
    link = CHART / "built"
    # Where git cannot make a link, it writes the target into a plain file.
    target = os.readlink(link) if link.is_symlink() else link.read_text()
    assert (CHART / target).resolve() == (ROOT / "exporter/rayvitals/dashboards/built").resolve()


def test_the_chart_has_the_packages_version():
    assert read(CHART / "Chart.yaml")["appVersion"] == rayvitals.__version__


def test_the_chart_swaps_the_link_bases_that_the_built_rules_have():
    swapped = re.findall(r'trimPrefix "(.*?)"', (CHART / "templates/prometheusrule.yaml").read_text())
    assert swapped == [Links.grafana, Links.runbooks]


def test_the_sidecar_declares_the_agents_port():
    pod = read(DEPLOY / "kuberay/sidecar.yaml")["spec"]["headGroupSpec"]["template"]["spec"]
    assert pod["containers"][1]["ports"] == [{"name": "rayvitals", "containerPort": DEFAULT_PORT}]


def test_the_collectors_pipelines_use_exactly_its_components():
    config = read(DEPLOY / "otel/collector.yaml")
    for kind in ("receivers", "processors", "exporters"):
        used = {name for pipeline in config["service"]["pipelines"].values() for name in pipeline[kind]}
        assert used == set(config[kind])


def test_the_collector_uses_no_deprecated_name_and_adds_no_suffix():
    exporters = read(DEPLOY / "otel/collector.yaml")["exporters"]
    assert {name.partition("/")[0] for name in exporters} == {"prometheus", "otlp_http"}
    assert "add_metric_suffixes" not in exporters["prometheus"]
    assert exporters["prometheus"]["translation_strategy"].endswith("WithoutSuffixes")


def test_an_example_that_names_a_token_secret_says_which_kuberay_it_needs():
    lines = [line for path in DEPLOY.glob("kuberay/*.yaml") for line in path.read_text().splitlines()]
    naming = [line for line in lines if "authOptions" in line and "secretName" in line]
    assert naming and all("KubeRay 1.6" in line for line in naming)
