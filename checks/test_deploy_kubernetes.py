"""The chart and the manifests, against Helm and a real API server. No pod is run.

RAYVITALS_CRD_DIR names a folder with the CRDs of RayCluster, PodMonitor and PrometheusRule.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from checks.programs import CACHE, ROOT, from_conda_forge, installed, output_of
from rayvitals.cli import main
from rayvitals.dashboards.folder import BUILT
from rayvitals.dashboards.ray_boards import DEFAULT_BOARD
from tests.harness.cluster import Cluster
from tests.harness.waiting import wait_for

CHART, KUBERAY = ROOT / "deploy/helm/rayvitals", ROOT / "deploy/kuberay"
GRAFANA, RUNBOOKS = "https://grafana.example", "https://docs.example/rayvitals"
RAY = "https://{cluster}.ray.example"


def helm(*arguments):
    return output_of(from_conda_forge("helm"), *arguments)


def rendered(*options, chart=CHART, kind=None):
    objects = filter(None, yaml.safe_load_all(helm("template", "rayvitals", chart, *options)))
    return [each for each in objects if kind in (None, each["kind"])]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    links = ["--grafana-url", GRAFANA, "--runbook-url", RUNBOOKS, "--ray-dashboard-url", RAY]
    assert main(["dashboards", str(folder), *links]) == 0
    return folder


@pytest.fixture(scope="module")
def kubectl():
    crds = os.environ.get("RAYVITALS_CRD_DIR") or pytest.fail(__doc__.splitlines()[-1], pytrace=False)
    etcd, server, client = map(from_conda_forge, ("etcd", "kube-apiserver", "kubectl"))
    with Cluster() as sandbox:
        key = sandbox.folder / "key.pem"
        output_of(installed("openssl", "openssl"), "genrsa", "-out", key, "2048")
        (sandbox.folder / "tokens.csv").write_text("check,check,check,system:masters\n")
        sandbox.popen([etcd, "--unsafe-no-fsync"])
        flags = {
            "etcd-servers": "http://127.0.0.1:2379",
            "cert-dir": "certs",
            "bind-address": "127.0.0.1",
            "advertise-address": "192.0.2.1",
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": "check",
            "token-auth-file": "tokens.csv",
            "allow-privileged": "true",
            "disable-admission-plugins": "ServiceAccount",
        }
        sandbox.popen([server, *(f"--{name}={value}" for name, value in flags.items())])

        def run(*arguments, text=None):
            command = [
                client,
                "--server=https://127.0.0.1:6443",
                "--token=check",
                "--insecure-skip-tls-verify",
            ]
            return subprocess.run(
                [*command, *arguments], input=text, capture_output=True, text=True, env=sandbox.env
            )

        wait_for(lambda: run("get", "namespace", "default").returncode == 0, "the API server", 120)
        assert (made := run("create", "-f", Path(crds).absolute())).returncode == 0, made.stderr
        wait_for(lambda: run("wait", "--for=condition=established", "crd", "--all").returncode == 0, "CRDs")
        yield run


def refusal(kubectl, *objects):
    done = kubectl(
        "apply", "--dry-run=server", "--validate=strict", "-f", "-", text=yaml.safe_dump_all(objects)
    )
    return done.stderr if done.returncode else None


def with_its_pods(cluster):
    """The CRD checks only a pod template's shape. As a Pod, the API server checks its sense."""
    groups = [cluster["spec"]["headGroupSpec"], *cluster["spec"].get("workerGroupSpecs", [])]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "example"}}
    return [cluster, *({**pod, "spec": group["template"]["spec"]} for group in groups)]


def test_the_chart_passes_lint():
    helm("lint", "--strict", CHART)


def test_the_packaged_chart_holds_the_built_boards(tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    maps = rendered(chart=next(tmp_path.glob("*.tgz")), kind="ConfigMap")
    boards = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    assert boards == {path.name: json.loads(path.read_text()) for path in BUILT.glob("rayvitals-*.json")}


def test_the_charts_rules_are_those_that_the_command_writes(generated, tmp_path):
    links = f"rules.grafanaUrl={GRAFANA}/,rules.runbookUrl={RUNBOOKS}"
    options = ["--set", links, "--set-literal", f"rayDashboardUrl={RAY}/", "--namespace", "ml"]
    (rule,) = rendered(*options, kind="PrometheusRule")
    alerts = [each for each in rule["spec"]["groups"][0]["rules"] if "alert" in each]
    without = [each["alert"] for each in alerts if each["labels"].pop("namespace", None) != "ml"]
    assert without == ["RayContainerOOMKilled"]
    for each in rendered(*options, kind="ConfigMap"):
        ((name, text),) = each["data"].items()
        assert json.loads(text) == json.loads((generated / "grafana/dashboards" / name).read_text())
    assert rule["spec"] == yaml.safe_load((generated / "prometheus/rayvitals.rules.yml").read_text())
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rule["spec"]))
    output_of(CACHE / "debian/usr/bin/promtool", "check", "rules", tmp_path / "rules.yml")


def test_the_token_goes_only_to_rays_own_port():
    (monitor,) = rendered("--set", "podMonitor.tokenSecret=ray-token", kind="PodMonitor")
    tokens = {each["port"]: each.get("authorization") for each in monitor["spec"]["podMetricsEndpoints"]}
    assert tokens == {
        "metrics": {"credentials": {"name": "ray-token", "key": "auth_token"}},
        "rayvitals": None,
    }


def test_a_misspelt_value_is_refused():
    with pytest.raises(AssertionError, match="tokenSecrit"):
        rendered("--set", "podMonitor.tokenSecrit=ray-token")


def test_the_api_server_takes_the_chart(kubectl, generated):
    everything = [
        "--set",
        "labels.release=prometheus,podMonitor.tokenSecret=ray-token,podMonitor.namespaces={a,b}",
    ]
    everything += ["--set-file", f"boards.rayBoard={generated}/grafana/dashboards/{DEFAULT_BOARD}"]
    assert len(rendered(*everything)) == 8
    for options in ([], everything, ["--set", "podMonitor.rayPort=false"]):
        assert refusal(kubectl, *rendered(*options)) is None


@pytest.mark.parametrize("name", ["raycluster.yaml", "sidecar.yaml", "rayjob.yaml"])
def test_the_api_server_takes_the_example(kubectl, name):
    example = yaml.safe_load((KUBERAY / name).read_text())
    if example["kind"] == "RayJob":
        if kubectl("get", "crd", "rayjobs.ray.io").returncode == 0:
            assert refusal(kubectl, example) is None
        example |= {"kind": "RayCluster", "spec": example["spec"]["rayClusterSpec"]}
    assert refusal(kubectl, *with_its_pods(example)) is None


def test_the_api_server_takes_the_kernel_patch(kubectl):
    patch = ["--type=json", "--patch-file", KUBERAY / "sidecar-kernel.patch.yaml"]
    patched = yaml.safe_load(
        kubectl("patch", "--local", "-f", KUBERAY / "sidecar.yaml", *patch, "-oyaml").stdout
    )
    _, head, worker = objects = with_its_pods(patched)
    assert refusal(kubectl, *objects) is None
    assert (head["spec"].get("hostPID"), worker["spec"]["hostPID"]) == (None, True)


def test_the_api_server_refuses_a_misspelt_field(kubectl):
    text = (KUBERAY / "raycluster.yaml").read_text().replace("fieldRef", "feildRef")
    assert "feildRef" in refusal(kubectl, yaml.safe_load(text))
