"""The closed sets that appear in labels and in `explain --json`. Their values may only grow."""

from enum import Enum


class Label(str, Enum):
    """An enum that prints as its value on every Python version."""

    def __str__(self) -> str:
        return str(self.value)


class Cause(Label):
    DEVICE_INIT_FAILED = "device_init_failed"
    DEVICE_DRIVER_MISMATCH = "device_driver_mismatch"
    DEVICE_NOT_VISIBLE = "device_not_visible"
    DEVICE_BUSY = "device_busy"
    DEVICE_ARCH_MISMATCH = "device_arch_mismatch"
    DEVICE_FORKED = "device_forked"
    DEVICE_OOM = "device_oom"
    DEVICE_KERNEL_FAULT = "device_kernel_fault"
    DEVICE_HARDWARE_FAULT = "device_hardware_fault"
    COLLECTIVE_BACKEND_MISMATCH = "collective_backend_mismatch"
    COLLECTIVE_RENDEZVOUS_FAILED = "collective_rendezvous_failed"
    COLLECTIVE_NETWORK_ERROR = "collective_network_error"
    COLLECTIVE_DUPLICATE_DEVICE = "collective_duplicate_device"
    COLLECTIVE_TIMEOUT = "collective_timeout"
    COLLECTIVE_PEER_LOST = "collective_peer_lost"
    COLLECTIVE_CRASH = "collective_crash"
    COLLECTIVE_STALLED = "collective_stalled"
    RAY_OOM_KILL = "ray_oom_kill"
    KERNEL_OOM_KILL = "kernel_oom_kill"
    HOST_ALLOC_FAILED = "host_alloc_failed"
    SHM_EXHAUSTED = "shm_exhausted"
    OBJECT_STORE_FULL = "object_store_full"
    DISK_FULL = "disk_full"
    RESOURCE_LIMIT = "resource_limit"
    NATIVE_CRASH = "native_crash"
    INTERRUPTED = "interrupted"
    TERMINATED = "terminated"
    KILLED = "killed"
    EXITED = "exited"
    APPLICATION_ERROR = "application_error"
    RAY_CHECK_FAILED = "ray_check_failed"
    AGENT_DIED = "agent_died"
    LOG_MONITOR_FAILED = "log_monitor_failed"
    NODE_LOST = "node_lost"
    GCS_UNREACHABLE = "gcs_unreachable"
    WORKER_START_FAILED = "worker_start_failed"
    RUNTIME_ENV_FAILED = "runtime_env_failed"
    VERSION_MISMATCH = "version_mismatch"
    DASHBOARD_DIED = "dashboard_died"
    UNKNOWN = "unknown"


#: A worker that fails for one of these never got the use of its device.
DEVICE_INIT_CAUSES = frozenset(
    {
        Cause.DEVICE_INIT_FAILED,
        Cause.DEVICE_DRIVER_MISMATCH,
        Cause.DEVICE_NOT_VISIBLE,
        Cause.DEVICE_BUSY,
        Cause.DEVICE_ARCH_MISMATCH,
        Cause.DEVICE_FORKED,
    }
)


class Routine(Label):
    """Why a worker ended when nothing was wrong."""

    IDLE = "idle"
    RAY_KILL = "ray_kill"
    OUT_OF_SCOPE = "out_of_scope"
    MAX_CALLS = "max_calls"
    EXIT_ACTOR = "exit_actor"
    CANCELLED = "cancelled"
    JOB_FINISHED = "job_finished"
    PLACEMENT_GROUP_REMOVED = "placement_group_removed"
    NODE_SHUTDOWN = "node_shutdown"
    CRASH_AT_SHUTDOWN = "crash_at_shutdown"
    RAY_STOPPED = "ray_stopped"  # Ray ended it on purpose and did not say why.


class Role(Label):
    ROOT = "root"
    CASCADE = "cascade"


class Certainty(Label):
    OBSERVED = "observed"
    INFERRED = "inferred"


class Component(Label):
    WORKER = "worker"
    DRIVER = "driver"
    RAYLET = "raylet"
    GCS_SERVER = "gcs_server"
    DASHBOARD_AGENT = "dashboard_agent"
    RUNTIME_ENV_AGENT = "runtime_env_agent"
    LOG_MONITOR = "log_monitor"
    DASHBOARD = "dashboard"
    NODE = "node"


class SenderKind(Label):
    SELF = "self"
    KERNEL = "kernel"
    RAY = "ray"
    TERMINAL = "terminal"
    EXTERNAL = "external"
    UNKNOWN = "unknown"


class Vendor(Label):
    NVIDIA = "nvidia"
    ASCEND = "ascend"
    AMD = "amd"
    UNKNOWN = "unknown"


class DeviceState(Label):
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    MISSING = "missing"


class Phase(Label):
    RENDEZVOUS = "rendezvous"
    MODEL_WRAP = "model_wrap"


class SourceState(Label):
    OK = "ok"
    UNAVAILABLE = "unavailable"
    BROKEN = "broken"


_WORDS = {
    Cause.DEVICE_INIT_FAILED: (
        "The device's driver or runtime would not initialise.",
        "Run nvidia-smi, npu-smi info or rocm-smi on that node. If other nodes work, drain this one, then "
        "reload its driver or reboot it.",
    ),
    Cause.DEVICE_DRIVER_MISMATCH: (
        "The device driver is too old, or differs from its libraries.",
        "Upgrade the driver, or install a framework build for the version that the driver supports. After "
        "a driver upgrade, reboot the node.",
    ),
    Cause.DEVICE_NOT_VISIBLE: (
        "The process sees no device, or not the one that it asked for.",
        "Ask Ray for the device (num_gpus, use_gpu=True or resources), count devices from 0 inside a "
        "worker, and check that the container has the device and the framework is built for it.",
    ),
    Cause.DEVICE_BUSY: (
        "The device is taken, or in exclusive mode.",
        "Find the process that holds it (nvidia-smi). To share a GPU, run nvidia-smi -c DEFAULT.",
    ),
    Cause.DEVICE_ARCH_MISMATCH: (
        "The build has no kernels for this device.",
        "Install a build for this device's architecture, or rebuild with it in TORCH_CUDA_ARCH_LIST or "
        "PYTORCH_ROCM_ARCH.",
    ),
    Cause.DEVICE_FORKED: (
        "The device was used in a child forked after it was initialised.",
        'Start children with "spawn" (for a DataLoader, multiprocessing_context="spawn"), or keep device '
        "work out of them.",
    ),
    Cause.DEVICE_OOM: (
        "Device memory ran out.",
        "Lower the batch size or sequence length, shard or checkpoint the model, and look for other "
        "processes on the device: a fractional num_gpus does not limit memory.",
    ),
    Cause.DEVICE_KERNEL_FAULT: (
        "A device kernel made an illegal access, failed an assertion or could not run.",
        "Rerun with CUDA_LAUNCH_BLOCKING=1 (ASCEND_LAUNCH_BLOCKING=1, AMD_SERIALIZE_KERNEL=3) to find the "
        "operation, and check indices and shapes. If only one device ever fails, test that device.",
    ),
    Cause.DEVICE_HARDWARE_FAULT: (
        "The device has a memory or link fault, hangs, or is lost.",
        "Drain the node, keep its kernel log, and reset the device or reboot. If the fault returns, have "
        "the device replaced.",
    ),
    Cause.COLLECTIVE_BACKEND_MISMATCH: (
        "The collective backend is not built in, or cannot serve the tensors' device.",
        "Set the backend that fits the device, as in TorchConfig(backend=...): nccl for NVIDIA and AMD "
        "GPUs, hccl for Ascend NPUs, gloo for CPUs.",
    ),
    Cause.COLLECTIVE_RENDEZVOUS_FAILED: (
        "The ranks never met.",
        "Check that every rank started with the same world size, and that every node reaches MASTER_ADDR "
        "on a free MASTER_PORT.",
    ),
    Cause.COLLECTIVE_NETWORK_ERROR: (
        "The collective library found no usable interface, or its network failed.",
        "Set NCCL_SOCKET_IFNAME, GLOO_SOCKET_IFNAME or HCCL_SOCKET_IFNAME to an interface that joins all "
        "nodes, check firewalls and ibstat, and rerun with NCCL_DEBUG=INFO.",
    ),
    Cause.COLLECTIVE_DUPLICATE_DEVICE: (
        "Two ranks share one device.",
        "Give each rank a whole device, and select it before the first collective, as in "
        "torch.cuda.set_device(ray.train.torch.get_device()).",
    ),
    Cause.COLLECTIVE_TIMEOUT: (
        "A collective timed out, and nothing says why.",
        "Look at the rank that did not report the timeout (py-spy dump). All ranks must make the same "
        "calls in the same order. TORCH_NCCL_TRACE_BUFFER_SIZE=2000 records those calls.",
    ),
    Cause.COLLECTIVE_PEER_LOST: (
        "Another rank went away.",
        "This rank is a victim. Read the output and the kernel log of the rank that ended first.",
    ),
    Cause.COLLECTIVE_CRASH: (
        "A process crashed in a collective library, or while its group was set up.",
        "Rerun with NCCL_DEBUG=INFO. Compare the library, driver and network plugin versions between "
        "nodes, and try a newer library. NCCL_IB_DISABLE=1 and NCCL_P2P_DISABLE=1 narrow it down.",
    ),
    Cause.COLLECTIVE_STALLED: (
        "A group's setup has waited past the threshold.",
        "Find the rank that is not waiting, and see whether it was scheduled and where it is (py-spy dump).",
    ),
    Cause.RAY_OOM_KILL: (
        "Ray's memory monitor killed a worker because the node was nearly out of memory.",
        "Run fewer tasks at once (raise num_cpus or memory for each), use less memory in each, or use "
        "larger nodes. Ray's message lists the largest processes.",
    ),
    Cause.KERNEL_OOM_KILL: (
        "The kernel killed a process because its node or cgroup ran out of memory.",
        "Raise the limit (the pod's memory limit, Slurm's --mem) or use less. The object store and "
        "/dev/shm count towards it.",
    ),
    Cause.HOST_ALLOC_FAILED: (
        "A request for host memory was refused.",
        "Check the size asked for against free memory, ulimit -v and vm.overcommit_memory.",
    ),
    Cause.SHM_EXHAUSTED: (
        "Shared memory (/dev/shm) ran out.",
        "Enlarge /dev/shm: docker run --shm-size, or an emptyDir with medium: Memory in Kubernetes.",
    ),
    Cause.OBJECT_STORE_FULL: (
        "Ray's object store is full.",
        "Drop references that are no longer needed (ray memory lists them), limit tasks in flight, or "
        "raise object_store_memory.",
    ),
    Cause.DISK_FULL: (
        "A disk or its quota is full.",
        "Check df -h and df -i. Free space, keep fewer checkpoints, or move Ray's --temp-dir and its "
        "spilled objects to a larger disk.",
    ),
    Cause.RESOURCE_LIMIT: (
        "A process ran out of files, threads or pids.",
        "Raise ulimit -n, ulimit -u or the cgroup's pids.max, or start fewer workers with --num-cpus.",
    ),
    Cause.NATIVE_CRASH: (
        "Native code crashed.",
        "Check the version of the library in the top frame, and that it was built for the installed "
        "packages. With ulimit -c unlimited the next crash leaves a core file.",
    ),
    Cause.INTERRUPTED: (
        "A process received SIGINT or Ctrl-C.",
        "If nobody pressed Ctrl-C, look for a process that shares its terminal or process group.",
    ),
    Cause.TERMINATED: (
        "A process was told to stop: SIGTERM, SIGHUP, a time limit or an eviction.",
        "Ask the scheduler why (kubectl describe pod, sacct), and checkpoint so that the job can resume.",
    ),
    Cause.KILLED: (
        "A process received SIGKILL, with no sign that memory ran out.",
        "Look in dmesg -T, kubectl describe pod or sacct for an OOM kill, a failed probe or a forced stop.",
    ),
    Cause.EXITED: (
        "A worker ended itself unasked.",
        "Look for sys.exit, os._exit or exit() in the task and its libraries (argparse calls it). Raise "
        "an exception instead.",
    ),
    Cause.APPLICATION_ERROR: (
        "The job's own code raised an exception.",
        "Start from the innermost frame of the traceback that is in your code.",
    ),
    Cause.RAY_CHECK_FAILED: (
        "One of Ray's own assertions failed.",
        "Search Ray's issues for the check's text, and try a newer Ray. Keep the session's logs for a "
        "report.",
    ),
    Cause.AGENT_DIED: (
        "Ray's dashboard agent or runtime-env agent died, which ends its raylet.",
        "Read dashboard_agent.log and runtime_env_agent.log on that node. Check for a taken port, and "
        "the versions of grpcio and aiohttp.",
    ),
    Cause.LOG_MONITOR_FAILED: (
        "Ray's log monitor died.",
        "Workers' output no longer reaches the driver. Read log_monitor.log on that node.",
    ),
    Cause.NODE_LOST: (
        "A raylet died, or its node was marked dead.",
        "Collect raylet.out and the kernel log from that node, and see whether it was preempted, "
        "rebooted or cut off.",
    ),
    Cause.GCS_UNREACHABLE: (
        "Ray's GCS died or cannot be reached.",
        "Check that the head is up and its GCS port is open to this node, and read gcs_server.out there.",
    ),
    Cause.WORKER_START_FAILED: (
        "A worker could not start and register.",
        "Read raylet.err and the worker's .err file. On a slow file system, raise "
        "RAY_worker_register_timeout_seconds or start fewer workers at once.",
    ),
    Cause.RUNTIME_ENV_FAILED: (
        "A runtime environment could not be built.",
        "Read runtime_env_setup-*.log on that node, and try the same install there by hand.",
    ),
    Cause.VERSION_MISMATCH: (
        "Ray or Python differs between processes.",
        "Use the same Ray and Python versions on the driver and on every node.",
    ),
    Cause.DASHBOARD_DIED: (
        "Ray's dashboard died or did not start.",
        "The jobs and state APIs are down with it. Read dashboard.log and dashboard.err on the head.",
    ),
    Cause.UNKNOWN: (
        "Something died, and there is no evidence of why.",
        "Collect the session's logs folder and dmesg -T from that node, and kubectl describe pod or "
        "sacct, and pass them to rayvitals explain. With RAYVITALS=1 the next failure is recorded as it "
        "happens.",
    ),
}


def meaning(cause: Cause) -> str:
    return _WORDS[cause][0]


def advice(cause: Cause) -> str:
    return _WORDS[cause][1]
