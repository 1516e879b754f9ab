"""Outside programs for the checks, fetched into .cache the first time that one is asked for."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache"
CONDA_PACKAGES = {
    "actionlint": "actionlint",
    "conda": "conda",
    "docker-compose": "docker-compose",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "kube-apiserver": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "shellcheck": "shellcheck",
}
CHANNEL = ("--override-channels", "-c", "conda-forge")
SLURM_PACKAGES = ("slurmctld", "slurmd", "slurm-client")


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, (
        f"{command} exited with {done.returncode}:\n{done.stdout[-6000:]}{done.stderr}"
    )
    return done.stdout


def installed(name, package):
    return shutil.which(name) or pytest.fail(f"{name} is missing: install {package}.", pytrace=False)


def from_conda_forge(name):
    prefix = CACHE / "deploy-tools"
    if not (prefix / "bin" / name).exists():
        if found := shutil.which(name):
            return Path(found)
        micromamba = installed("micromamba", f"it, or {name} itself (conda-forge's {CONDA_PACKAGES[name]})")
        action = "install" if prefix.exists() else "create"
        output_of(micromamba, action, "-qy", "-p", prefix, *CHANNEL, CONDA_PACKAGES[name])
    return prefix / "bin" / name


def conda_env():
    """With this very version of Python, as Ray demands."""
    prefix = CACHE / f"conda-{platform.python_version()}"
    if not prefix.exists():
        python = f"python={platform.python_version()}"
        output_of(installed("micromamba", "it"), "create", "-qy", "-p", prefix, *CHANNEL, python)
    return prefix


def uv():
    folder = CACHE / "uv"
    if not (folder / "bin/uv").exists():
        output_of(sys.executable, "-m", "pip", "install", "-q", "--target", folder, "uv")
    return folder / "bin/uv"


def slurm():
    """The root of Debian's Slurm. Unpacked, not installed, so that no service starts."""
    root = CACHE / "slurm"
    if not (root / "usr/bin/sbatch").exists():
        plan = _apt("apt-get", "install", "--simulate", "--no-install-recommends", *SLURM_PACKAGES)
        needed = {line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")}
        _unpack(root, needed | {*SLURM_PACKAGES, "slurm-wlm-basic-plugins"})
    return root


def debian_kernel():
    """The folder in which Debian's kernel and busybox are unpacked."""
    root = CACHE / "kernel"
    if not (root / "boot").exists():
        kernel = _apt("apt-cache", "depends", "linux-image-amd64").partition("Depends:")[2].split()[0]
        _unpack(root, {kernel, "busybox-static"})
    return root


def _unpack(root, packages):
    root.mkdir(exist_ok=True)
    _apt("apt-get", "download", *packages, cwd=root)
    for package in root.glob("*.deb"):
        output_of("dpkg-deb", "-x", package, root)


def _apt(program, *arguments, **options):
    """With the package lists that scripts/setup keeps."""
    settings = ["-o", f"Dir::State::Lists={CACHE}/apt/lists", "-o", f"Dir::Cache={CACHE}/apt"]
    settings += ["-o", f"APT::Sandbox::User={os.environ.get('USER', 'root')}"]
    return output_of(installed(program, "Debian or Ubuntu"), *settings, *arguments, **options)
