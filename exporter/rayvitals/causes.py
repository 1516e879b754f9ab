"""The closed sets that appear in labels and in `explain --json`. Their values may only grow."""

from enum import Enum, EnumMeta
from typing import Any, NamedTuple


class Label(str, Enum):
    """An enum that prints as its value on every Python version."""

    def __str__(self) -> str:
        return str(self.value)


class Family(Label):
    """The part of the system that a cause is about."""

    DEVICE_INIT = "device_init"  # The process never got the use of its device.
    DEVICE = "device"
    COLLECTIVE = "collective"
    RESOURCE = "resource"
    RAY = "ray"
    PROCESS = "process"  # It says how a process ended, and not what was wrong.


class Kind(Label):
    """How a failure showed itself. A stop, a wait or a loss often follows from a failure elsewhere."""

    FAULT = "fault"  # An error that says what is wrong.
    CRASH = "crash"  # A fatal signal in native code.
    STOP = "stop"  # Someone ended the process, or it ended itself.
    WAIT = "wait"  # A rank waited for the others in vain.
    LOSS = "loss"  # A process or node is gone, and the cause does not say why.


class Blame(Label):
    """What a cause speaks against."""

    HOST = "host"
    JOB = "job"  # It would happen on any host.
    PEER = "peer"  # The process that reports it is healthy.
    UNCLEAR = "unclear"


class _Traits(NamedTuple):
    family: Family
    alert: str | None
    kind: Kind = Kind.FAULT
    blame: Blame = Blame.UNCLEAR
    after_peer: bool = False
    after_device: bool = False


class _NamedRows(EnumMeta):
    """Starts each row with its name in lower case, since an enum's `__new__` is not told the name."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: Any) -> "_NamedRows":
        rows = {key: (key.lower(), *row) for key, row in body.items() if key.isupper()}
        dict.update(body, rows)
        return super().__new__(cls, name, bases, body)


class Cause(Label, metaclass=_NamedRows):
    """The table of causes. A row holds the traits, the meaning and the advice.

    The rows are in order of precedence: a cause can bring about those below it, and is seldom
    brought about by them.
    """

    family: Family
    #: The alert that a root incident with this cause fires.
    alert: str | None
    kind: Kind
    blame: Blame
    #: Whether the failure of another rank in the group can lead to it.
    after_peer: bool
    #: Whether a broken device can look like this to the process that uses it.
    after_device: bool
    meaning: str
    advice: str
    #: Higher is a better candidate for the root. Only the order has a meaning.
    precedence: int

    def __new__(cls, value: str, *row: Any) -> "Cause":
        cause = str.__new__(cls, value)
        cause._value_ = value
        cause.precedence = -len(cls.__members__)
        traits, cause.meaning, cause.advice = row
        cause.family, cause.alert, cause.kind, cause.blame, cause.after_peer, cause.after_device = traits
        return cause

    DEVICE_HARDWARE_FAULT = (
        _Traits(Family.DEVICE, "RayDeviceHardwareFault", blame=Blame.HOST, after_device=True),
        "The device has a memory or link fault, hangs, or is lost.",
        "Drain the node, keep its kernel log, and reset the device or reboot. If the fault returns, have the "
        "device replaced.",
    )
    # Exhausted resources and wrong installations surface as almost any other error.
    SHM_EXHAUSTED = (
        _Traits(Family.RESOURCE, "RayResourceExhausted", blame=Blame.HOST),
        "Shared memory (/dev/shm) ran out.",
        "Enlarge /dev/shm: docker run --shm-size, or an emptyDir with medium: Memory in Kubernetes.",
    )
    DISK_FULL = (
        _Traits(Family.RESOURCE, "RayResourceExhausted", blame=Blame.HOST),
        "A disk or its quota is full.",
        "Check df -h and df -i. Free space, keep fewer checkpoints, or move Ray's --temp-dir and its spilled "
        "objects to a larger disk.",
    )
    DEVICE_DRIVER_MISMATCH = (
        _Traits(Family.DEVICE_INIT, "RayDeviceInitFailed", blame=Blame.HOST),
        "The device driver is too old, or differs from its libraries.",
        "Upgrade the driver, or install a framework build for the version that the driver supports. After a "
        "driver upgrade, reboot the node.",
    )
    DEVICE_FORKED = (
        _Traits(Family.DEVICE_INIT, "RayDeviceInitFailed", blame=Blame.JOB),
        "The device was used in a child forked after it was initialised.",
        'Start children with "spawn" (for a DataLoader, multiprocessing_context="spawn"), or keep device '
        "work out of them.",
    )
    DEVICE_ARCH_MISMATCH = (
        _Traits(Family.DEVICE_INIT, "RayDeviceInitFailed", blame=Blame.HOST),
        "The build has no kernels for this device.",
        "Install a build for this device's architecture, or rebuild with it in TORCH_CUDA_ARCH_LIST or "
        "PYTORCH_ROCM_ARCH.",
    )
    COLLECTIVE_DUPLICATE_DEVICE = (
        _Traits(Family.COLLECTIVE, "RayCollectiveMisconfigured"),
        "Two ranks share one device.",
        "Give each rank a whole device, and select it before the first collective, as in "
        "torch.cuda.set_device(ray.train.torch.get_device()).",
    )
    DEVICE_BUSY = (
        _Traits(Family.DEVICE_INIT, "RayDeviceInitFailed", blame=Blame.HOST, after_device=True),
        "The device is taken, or in exclusive mode.",
        "Find the process that holds it (nvidia-smi). To share a GPU, run nvidia-smi -c DEFAULT.",
    )
    RESOURCE_LIMIT = (
        _Traits(Family.RESOURCE, "RayResourceExhausted"),
        "A process ran out of files, threads or pids.",
        "Raise ulimit -n, ulimit -u or the cgroup's pids.max, or start fewer workers with --num-cpus.",
    )
    VERSION_MISMATCH = (
        _Traits(Family.RAY, "RayWorkerStartFailing"),
        "Ray or Python differs between processes.",
        "Use the same Ray and Python versions on the driver and on every node.",
    )
    RAY_OOM_KILL = (
        _Traits(Family.RESOURCE, "RayWorkerOutOfMemory"),
        "Ray's memory monitor killed a worker because the node was nearly out of memory.",
        "Run fewer tasks at once (raise num_cpus or memory for each), use less memory in each, or use larger "
        "nodes. Ray's message lists the largest processes.",
    )
    KERNEL_OOM_KILL = (
        _Traits(Family.RESOURCE, "RayWorkerOutOfMemory"),
        "The kernel killed a process because its node or cgroup ran out of memory.",
        "Raise the limit (the pod's memory limit, Slurm's --mem) or use less. The object store and /dev/shm "
        "count towards it.",
    )
    DEVICE_OOM = (
        _Traits(Family.DEVICE, "RayWorkerOutOfMemory"),
        "Device memory ran out.",
        "Lower the batch size or sequence length, shard or checkpoint the model, and look for other "
        "processes on the device: a fractional num_gpus does not limit memory.",
    )
    DEVICE_KERNEL_FAULT = (
        _Traits(Family.DEVICE, "RayWorkerCrashed", after_device=True),
        "A device kernel made an illegal access, failed an assertion or could not run.",
        "Rerun with CUDA_LAUNCH_BLOCKING=1 (ASCEND_LAUNCH_BLOCKING=1, AMD_SERIALIZE_KERNEL=3) to find the "
        "operation, and check indices and shapes. If only one device ever fails, test that device.",
    )
    HOST_ALLOC_FAILED = (
        _Traits(Family.RESOURCE, "RayWorkerOutOfMemory"),
        "A request for host memory was refused.",
        "Check the size asked for against free memory, ulimit -v and vm.overcommit_memory.",
    )
    DEVICE_INIT_FAILED = (
        _Traits(Family.DEVICE_INIT, "RayDeviceInitFailed", blame=Blame.HOST, after_device=True),
        "The device's driver or runtime would not initialise.",
        "Run nvidia-smi, npu-smi info or rocm-smi on that node. If other nodes work, drain this one, then "
        "reload its driver or reboot it.",
    )
    DEVICE_NOT_VISIBLE = (
        _Traits(Family.DEVICE_INIT, "RayDeviceInitFailed", blame=Blame.HOST, after_device=True),
        "The process sees no device, or not the one that it asked for.",
        "Ask Ray for the device (num_gpus, use_gpu=True or resources), count devices from 0 inside a worker, "
        "and check that the container has the device and the framework is built for it.",
    )
    COLLECTIVE_BACKEND_MISMATCH = (
        _Traits(Family.COLLECTIVE, "RayCollectiveMisconfigured"),
        "The collective backend is not built in, or cannot serve the tensors' device.",
        "Set the backend that fits the device, as in TorchConfig(backend=...): nccl for NVIDIA and AMD GPUs, "
        "hccl for Ascend NPUs, gloo for CPUs.",
    )
    OBJECT_STORE_FULL = (
        _Traits(Family.RESOURCE, "RayResourceExhausted"),
        "Ray's object store is full.",
        "Drop references that are no longer needed (ray memory lists them), limit tasks in flight, or raise "
        "object_store_memory.",
    )
    RUNTIME_ENV_FAILED = (
        _Traits(Family.RAY, "RayWorkerStartFailing"),
        "A runtime environment could not be built.",
        "Read runtime_env_setup-*.log on that node, and try the same install there by hand.",
    )
    UNSCHEDULABLE = (
        _Traits(Family.RESOURCE, "RayWorkUnschedulable", blame=Blame.JOB),
        "Work asks for resources that the cluster cannot give.",
        "Compare the request with the output of ray status. Ask for less, add nodes that have the resource,"
        " or end the actors and placement groups that hold it.",
    )
    # How a process ended.
    COLLECTIVE_CRASH = (
        _Traits(Family.COLLECTIVE, "RayCollectiveCrashed", Kind.CRASH, after_peer=True, after_device=True),
        "A process crashed in a collective library, or while its group was set up.",
        "Rerun with NCCL_DEBUG=INFO. Compare the library, driver and network plugin versions between nodes, "
        "and try a newer library. NCCL_IB_DISABLE=1 and NCCL_P2P_DISABLE=1 narrow it down.",
    )
    COLLECTIVE_NETWORK_ERROR = (
        _Traits(Family.COLLECTIVE, "RayCollectiveSetupFailed", after_peer=True),
        "The collective library found no usable interface, or its network failed.",
        "Set NCCL_SOCKET_IFNAME, GLOO_SOCKET_IFNAME or HCCL_SOCKET_IFNAME to an interface that joins all "
        "nodes, check firewalls and ibstat, and rerun with NCCL_DEBUG=INFO.",
    )
    INTERRUPTED = (
        _Traits(Family.PROCESS, "RayUnexpectedSignal", Kind.STOP),
        "A process received SIGINT or Ctrl-C.",
        "If nobody pressed Ctrl-C, look for a process that shares its terminal or process group.",
    )
    TERMINATED = (
        _Traits(Family.PROCESS, "RayUnexpectedSignal", Kind.STOP, after_peer=True),
        "A process was told to stop: SIGTERM, SIGHUP, a time limit or an eviction.",
        "Find out who stopped it. If a scheduler runs the job, its record shows a time limit, an eviction or "
        "a preemption. Save checkpoints so that the job can resume.",
    )
    RAY_START_FAILED = (
        _Traits(Family.RAY, None),
        "Ray itself would not start on a node.",
        "Read gcs_server.err, raylet.err and dashboard_agent.log in that node's session folder. Check for a"
        " taken port, a temp folder whose path is too long, and an earlier Ray that still runs.",
    )
    RAY_CHECK_FAILED = (
        _Traits(Family.RAY, "RayWorkerCrashed"),
        "One of Ray's own assertions failed.",
        "Search Ray's issues for the check's text, and try a newer Ray. Keep the session's logs for a "
        "report.",
    )
    AGENT_DIED = (
        _Traits(Family.RAY, "RayDaemonDied", Kind.LOSS),
        "Ray's dashboard agent or runtime-env agent died, which ends its raylet.",
        "Read dashboard_agent.log and runtime_env_agent.log on that node. Check for a taken port, and the "
        "versions of grpcio and aiohttp.",
    )
    NATIVE_CRASH = (
        _Traits(Family.PROCESS, "RayWorkerCrashed", Kind.CRASH, after_peer=True, after_device=True),
        "Native code crashed.",
        "Check the version of the library in the top frame, and that it was built for the installed "
        "packages. With ulimit -c unlimited the next crash leaves a core file.",
    )
    KILLED = (
        _Traits(Family.PROCESS, "RayUnexpectedSignal", Kind.STOP, after_peer=True),
        "A process received SIGKILL, with no sign that memory ran out.",
        "Look in dmesg -T on that node for an OOM kill. If there is none, find out who killed the process: "
        "a person, a clean-up script, or a scheduler that forced it to stop.",
    )
    LOG_MONITOR_FAILED = (
        _Traits(Family.RAY, "RayDaemonDied", Kind.LOSS),
        "Ray's log monitor died.",
        "Workers' output no longer reaches the driver. Read log_monitor.log on that node.",
    )
    HEALTH_CHECK_FAILED = (
        _Traits(Family.RAY, None),
        "Serve replaced a replica whose health check failed or hung.",
        "Look at what the replica was doing. Code that blocks its event loop also blocks the health check, "
        "so move such work to a thread or raise health_check_timeout_s.",
    )
    DEPENDENCY_BROKEN = (
        _Traits(Family.RAY, None, blame=Blame.JOB),
        "A module is missing, or was built for other versions.",
        "Install the module on every node or name it in the job's runtime env, in a version that fits the "
        "other packages. A module of your own must be in working_dir or py_modules.",
    )
    APPLICATION_ERROR = (
        _Traits(Family.PROCESS, None, blame=Blame.JOB, after_peer=True, after_device=True),
        "The job's own code raised an exception.",
        "Start from the innermost frame of the traceback that is in your code.",
    )
    EXITED = (
        _Traits(Family.PROCESS, "RayWorkerCrashed", Kind.STOP, after_peer=True, after_device=True),
        "A process ended itself although Ray had not asked it to.",
        "Look for sys.exit, os._exit or exit() in the task and its libraries (argparse calls it). Raise an "
        "exception instead.",
    )
    COLLECTIVE_RENDEZVOUS_FAILED = (
        _Traits(Family.COLLECTIVE, "RayCollectiveSetupFailed", Kind.WAIT, after_peer=True),
        "The ranks could not find each other to form their group.",
        "Check that every rank started with the same world size, and that every node reaches MASTER_ADDR on "
        "a free MASTER_PORT.",
    )
    # What the survivors notice.
    GCS_UNREACHABLE = (
        _Traits(Family.RAY, "RayDaemonDied", Kind.LOSS),
        "Ray's GCS died or cannot be reached.",
        "Check that the head is up and its GCS port is open to this node, and read gcs_server.out there.",
    )
    NODE_LOST = (
        _Traits(Family.RAY, "RayNodeLost", Kind.LOSS),
        "A raylet died, or its node was marked dead.",
        "Collect raylet.out and the kernel log from that node, and see whether it was preempted, rebooted or "
        "cut off.",
    )
    OBJECT_LOST = (
        _Traits(Family.RAY, None, Kind.LOSS),
        "An object was lost with its owner or its node.",
        "Find out why the process that created the object ended. Create objects that must last in the "
        "driver or in a long-lived actor.",
    )
    WORKER_START_FAILED = (
        _Traits(Family.RAY, "RayWorkerStartFailing", Kind.LOSS),
        "A worker could not start and register.",
        "Read raylet.err and the worker's .err file. On a slow file system, raise "
        "RAY_worker_register_timeout_seconds or start fewer workers at once.",
    )
    COLLECTIVE_HANG = (
        _Traits(Family.COLLECTIVE, "RayCollectiveHung"),
        "A group is blocked on a rank that does not come.",
        "See where that rank is with rayvitals stacks --cluster. All ranks must make the same collective "
        "calls in the same order.",
    )
    WORKER_STALLED = (
        _Traits(Family.PROCESS, None),
        "A process is alive but has stopped answering.",
        "See where the process is with rayvitals stacks, and whether it is stopped, swapping or waiting for "
        "a device.",
    )
    COLLECTIVE_TIMEOUT = (
        _Traits(Family.COLLECTIVE, "RayCollectiveSetupFailed", Kind.WAIT, after_peer=True, after_device=True),
        "A collective timed out, and nothing says why.",
        "Look at the rank that did not report the timeout; while it lives, rayvitals stacks shows where it "
        "is. All ranks must make the same calls in the same order. Under NCCL, "
        "TORCH_NCCL_TRACE_BUFFER_SIZE=2000 records those calls.",
    )
    COLLECTIVE_STALLED = (
        _Traits(Family.COLLECTIVE, "RayCollectiveStalled", Kind.WAIT, blame=Blame.PEER, after_peer=True),
        "Ranks have waited in their group's setup for longer than the threshold.",
        "Find the rank that has not begun this call. ray status shows whether it is still waiting to be "
        "placed, and rayvitals stacks --cluster shows where it is.",
    )
    DASHBOARD_DIED = (
        _Traits(Family.RAY, "RayDaemonDied", Kind.LOSS),
        "Ray's dashboard died or did not start.",
        "The jobs and state APIs are down with it. Read dashboard.log and dashboard.err on the head.",
    )
    UNKNOWN = (
        _Traits(Family.PROCESS, "RayWorkerCrashed", Kind.LOSS, after_peer=True, after_device=True),
        "Something died, and there is no evidence of why.",
        "Give rayvitals explain the session's logs folder, the output of dmesg -T from that node, and the "
        "scheduler's record of the job if there is one. On that node, rayvitals doctor says which evidence "
        "is out of reach, and how to record it next time.",
    )
    COLLECTIVE_PEER_LOST = (
        _Traits(Family.COLLECTIVE, None, Kind.LOSS, blame=Blame.PEER, after_peer=True),
        "Another rank went away.",
        "This rank is not at fault. Read the output and the kernel log of the rank that ended first.",
    )
    # It is about the node, and never why a job failed.
    DEVICE_HELD = (
        _Traits(Family.PROCESS, None, blame=Blame.JOB),
        "A child process has outlived its worker and still holds a device.",
        "Ray may give that device to the next job. If nothing needs the process, end it by its pid, and "
        "have the job stop its children before its worker ends.",
    )


DEVICE_INIT_CAUSES = frozenset(cause for cause in Cause if cause.family is Family.DEVICE_INIT)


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


class JobStatus(Label):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    UNKNOWN = "unknown"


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


class PendingReason(Label):
    """Why work cannot be placed."""

    NO_SUCH_RESOURCE = "no_such_resource"
    NO_SUCH_LABEL = "no_such_label"
    NO_SUCH_ADDRESS = "no_such_address"
    TOO_BIG = "too_big"
    TOO_FEW_NODES = "too_few_nodes"
    FRAGMENTED = "fragmented"
    HELD = "held"


class SourceState(Label):
    OK = "ok"
    UNAVAILABLE = "unavailable"
    BROKEN = "broken"


def meaning(cause: Cause) -> str:
    return Cause(cause).meaning


def advice(cause: Cause) -> str:
    return Cause(cause).advice
