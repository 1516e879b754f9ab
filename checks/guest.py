"""Debian's own Linux under QEMU, running this checkout as an ordinary user with cgroup v2 and Yama."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from checks.programs import ROOT, debian_kernel, installed, output_of

#: In the order in which they depend on each other.
MODULES = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs fscache 9pnet"
MODULES += " 9pnet_virtio 9p"
#: With -icount the guest's clock counts instructions, so Ray's timeouts hold however slow the emulation is.
MACHINE = "-nic none -accel tcg -icount shift=0,sleep=off -rtc clock=vm -cpu max -smp 1 -m 4000 -no-reboot"
INIT = """#!/busybox sh
set -e
/busybox mkdir -p /tools /new
/busybox --install -s /tools
export PATH=/tools
for module in {modules}; do insmod /$module.ko; done
mount -t tmpfs -o mode=755 none /new
cd /new
mkdir -p proc sys dev etc results
mkdir -m 1777 tmp
for name in bin sbin lib lib64; do ln -s usr/$name $name; done
{mounts}
mount -t 9p -o trans=virtio results results
mount -t proc none proc
mount -t sysfs none sys
mount -t devtmpfs none dev
touch dev/termination-log
chown 1000 dev/termination-log
mkdir dev/shm
mount -t tmpfs none dev/shm
ln -s /proc/self/fd dev/fd
mount -t cgroup2 none sys/fs/cgroup
echo +memory >sys/fs/cgroup/cgroup.subtree_control
mkdir -p sys/fs/cgroup/user/login
echo +memory >sys/fs/cgroup/user/cgroup.subtree_control
echo $$ >sys/fs/cgroup/user/login/cgroup.procs
chown -R 1000 sys/fs/cgroup/user
echo 1 >proc/sys/kernel/yama/ptrace_scope
echo 'user:x:1000:1000::/tmp:/bin/sh' >etc/passwd
echo '127.0.0.1 localhost guest' >etc/hosts
hostname guest
ip link set lo up
cp /command command
chroot . /usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups --reset-env sh /command || true
sync
poweroff -f
"""


def run_in_guest(command, folder, timeout):
    """Runs it in the checkout, which is read-only there. What it writes to /results lands in the folder."""
    system, initrd = debian_kernel(), folder / "initrd"
    initrd.mkdir()
    for module in MODULES.split():
        shutil.copy(next(system.rglob(f"{module}.ko")), initrd)
    busybox = shutil.copy(next(system.glob("**/bin/busybox")), initrd)
    shares = _shared_folders()
    options = "trans=virtio,ro,cache=loose,msize=512000"
    mounts = (f"mkdir -p .{path}; mount -t 9p -o {options} share{n} .{path}" for n, path in enumerate(shares))
    (initrd / "init").write_text(INIT.format(modules=MODULES, mounts="\n".join(mounts)))
    (initrd / "init").chmod(0o755)
    (initrd / "command").write_text(f"cd {ROOT}\n{shlex.join(map(str, command))} >/results/output.txt 2>&1\n")
    output_of("sh", "-c", f"ls | {busybox} cpio -o -H newc >../initrd.cpio", cwd=initrd)
    results = folder / "results"
    results.mkdir()
    results.chmod(0o777)

    qemu = [installed("qemu-system-x86_64", "qemu-system-x86"), *MACHINE.split(), "-display", "none"]
    qemu += ["-kernel", next(system.glob("boot/vmlinuz-*")), "-initrd", folder / "initrd.cpio"]
    qemu += ["-append", "console=ttyS0 panic=-1 quiet mitigations=off"]
    qemu += ["-serial", f"file:{folder}/console.txt"]
    qemu += ["-virtfs", f"local,path={results},mount_tag=results,security_model=mapped-file"]
    for number, path in enumerate(shares):
        qemu += ["-virtfs", f"local,path={path},mount_tag=share{number},security_model=none,readonly=on"]
    subprocess.run(list(map(str, qemu)), check=True, stdin=subprocess.DEVNULL, timeout=timeout)
    assert (results / "output.txt").exists(), (folder / "console.txt").read_text(errors="replace")
    return results


def _shared_folders():
    """The system's programs, Python, the checkout and its packages, each at its own path."""
    packages = Path(psutil.__file__).resolve().parents[4]
    wanted = {Path("/usr"), Path(sys.base_prefix).resolve(), ROOT, packages}
    return sorted(path for path in wanted if wanted.isdisjoint(path.parents))
