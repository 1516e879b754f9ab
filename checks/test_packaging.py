"""Every way to install, outside the checkout. Needs git, a C compiler and Python 3.10."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from checks.programs import ROOT, installed, output_of, uv
from rayvitals.dashboards.folder import BUILT
from tests.harness.cluster import Cluster

OLDEST_PYTHON, OLDEST_RAY = "3.10", "2.40.0"
NO_COMPILER = {"CC": "/no/such/compiler", "LDSHARED": "/no/such/compiler"}
PACKAGE = ROOT / "exporter/rayvitals"


class Venv:
    """Made by uv, which links Ray from its cache in a moment. Our package goes in by pip, as users do it."""

    def __init__(self, folder, *requirements, python=sys.executable):
        self.folder, self.bin = folder, folder / "bin"
        output_of(uv(), "venv", "--no-python-downloads", "--python", python, folder, cwd=folder.parent)
        self.run(uv(), "pip", "install", "--system-certs", "--python", self.bin / "python", *requirements)
        self.site = next(folder.glob("lib/python*/site-packages"))

    def run(self, *command, **env):
        return output_of(*command, cwd=self.folder, env=os.environ | env)

    def pip(self, *arguments, **env):
        return self.run(self.bin / "python", "-m", "pip", *arguments, **env)

    def versions(self):
        return {
            each["name"].lower(): each["version"] for each in json.loads(self.pip("list", "--format=json"))
        }

    def reinstall(self, source, **env):
        self.pip("uninstall", "-y", "rayvitals")
        self.pip("install", source, **env)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("packaging")


@pytest.fixture(scope="module")
def repository(scratch):
    """The working tree without what git ignores, committed to a repository of its own."""
    copy = scratch / "repository"
    listed = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=check", "-c", "user.email=check@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        output_of(*git, *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def sources(scratch, repository):
    installed("cc", "a C compiler")
    dist = scratch / "dist"
    output_of(sys.executable, "-m", "build", "--outdir", dist, repository, cwd=scratch)
    return {
        "wheel": next(dist.glob("*.whl")),
        "sdist": next(dist.glob("*.tar.gz")),
        "git": f"git+{repository.as_uri()}",
    }


@pytest.fixture(scope="module")
def newest(scratch):
    venv = Venv(scratch / "newest", "pip", "ray[default]")
    venv.versions_before = venv.versions()
    return venv


@pytest.fixture(scope="module")
def oldest_python():
    candidates = [shutil.which(f"python{OLDEST_PYTHON}")]
    if shutil.which("pyenv"):
        prefix = subprocess.run(["pyenv", "prefix", OLDEST_PYTHON], capture_output=True, text=True).stdout
        candidates.append(shutil.which(Path(prefix.strip(), "bin/python")))
    for python in filter(None, candidates):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    pytest.fail(f"python{OLDEST_PYTHON} is missing: put it on PATH, or install it with pyenv.", pytrace=False)


@pytest.mark.parametrize("compiler", [True, False], ids=["compiler", "no-compiler"])
@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_an_install_is_whole(newest, sources, form, compiler, tmp_path):
    newest.reinstall(sources[form], **({} if compiler else NO_COMPILER))

    assert bool(list(newest.site.glob("rayvitals/probe/_last_words*.so"))) == (compiler or form == "wheel")
    tracked = output_of("git", "ls-files", cwd=PACKAGE).split()
    assert [name for name in tracked if not (newest.site / "rayvitals" / name).exists()] == []
    armed = "import sys; print('rayvitals.probe' in sys.modules)"
    assert newest.run(newest.bin / "python", "-c", armed, RAYVITALS="1") == "True\n"
    assert newest.run(newest.bin / "python", "-c", armed, RAYVITALS="") == "False\n"

    (tmp_path / "job.log").write_text(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB.\n"
    )
    verdict = newest.run(newest.bin / "rayvitals", "explain", "--json", tmp_path / "job.log")
    assert json.loads(verdict)["cause"] == "device_oom"
    newest.run(newest.bin / "rayvitals", "dashboards", tmp_path)
    boards = {path.name for path in BUILT.glob("rayvitals-*.json")}
    assert boards and {path.name for path in tmp_path.glob("grafana/dashboards/rayvitals-*.json")} == boards
    assert "RayBadNode" in (tmp_path / "prometheus/rayvitals.rules.yml").read_text()


@pytest.mark.parametrize(
    ("form", "env"), [("wheel", {}), ("git", NO_COMPILER)], ids=["wheel", "git-no-compiler"]
)
def test_the_demo_runs(newest, sources, form, env):
    newest.reinstall(sources[form], **env)
    with Cluster(newest.bin, {"RAYVITALS": None}) as cluster:
        assert "native_crash" in cluster.rayvitals("demo").stdout


def test_uninstalling_leaves_nothing(newest, sources):
    newest.reinstall(sources["wheel"])
    assert (newest.site / "rayvitals.pth").exists()
    newest.pip("uninstall", "-y", "rayvitals")
    assert list(newest.folder.rglob("rayvitals*")) == []


def test_the_sdist_holds_no_stray_tests(sources):
    with tarfile.open(sources["sdist"]) as archive:
        assert [name for name in archive.getnames() if "/tests/" in name] == []


def test_the_files_that_the_dockerfile_copies_make_the_same_wheel(repository, sources, tmp_path):
    lines = (ROOT / "deploy/Dockerfile").read_text().splitlines()
    for _, *names, target in (line.split() for line in lines if line.startswith("COPY ")):
        for name in names:
            copy = shutil.copytree if (repository / name).is_dir() else shutil.copy
            copy(repository / name, tmp_path / target)
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=tmp_path)
    contents = (zipfile.ZipFile(wheel).namelist() for wheel in (*tmp_path.glob("dist/*"), sources["wheel"]))
    assert sorted(next(contents)) == sorted(next(contents))


def test_it_leaves_the_newest_ray_as_it_is(newest, sources):
    newest.reinstall(sources["wheel"])
    changed = dict(newest.versions_before.items() - newest.versions().items())
    # The OTLP exporter pins this one exactly. Ray takes any version of it.
    assert changed.keys() <= {"opentelemetry-proto"}
    newest.pip("check")


def test_it_leaves_the_oldest_ray_as_it_is(scratch, sources, oldest_python):
    venv = Venv(scratch / "oldest", "pip", f"ray[default]=={OLDEST_RAY}", python=oldest_python)
    before = venv.versions()
    venv.pip("install", sources["wheel"])
    assert before.items() - venv.versions().items() == set()
    venv.pip("check")
    venv.run(venv.bin / "python", "-c", "import rayvitals.probe._last_words")


def test_the_lowest_declared_versions_pass_the_unit_tests(scratch, repository, oldest_python):
    lowest = ["--resolution=lowest-direct", "--editable", f"{repository}[grpc]"]
    venv = Venv(scratch / "lowest", *lowest, python=oldest_python)
    tools = ["pip", "pytest", "pytest-timeout", "hypothesis", "grimp"]
    venv.run(uv(), "pip", "install", "--system-certs", "--python", venv.bin / "python", *tools)
    assert venv.versions()["ray"] == OLDEST_RAY
    output_of(venv.bin / "pytest", "-q", "--ignore=tests/e2e", "--ignore=tests/peers", cwd=repository)
    # These need no Ray either, and lean hardest on the OTLP exporter and pynvml.
    output_of(
        venv.bin / "pytest", "-q", "tests/e2e/agent", "tests/peers/test_device_source.py", cwd=repository
    )
