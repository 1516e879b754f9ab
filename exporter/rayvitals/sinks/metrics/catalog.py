"""Every metric. Buckets are few because each is a series, and a node has 300 to spend."""

from rayvitals.plugin import bridge
from rayvitals.sinks.metrics.series import Definition

SPAWNS = Definition("rayvitals_worker_spawns_total", "Worker processes started.")
WORKERS = Definition("rayvitals_workers", "Worker processes alive.")
START_SECONDS = Definition(
    "rayvitals_worker_start_seconds",
    "Time from a worker's launch until it registered with its raylet.",
    buckets=(0.25, 0.5, 1, 2, 5, 10, 30, 60),
)
EXITS = Definition(
    "rayvitals_worker_exits_total", "Worker processes that ended, and why.", ("outcome", "reason")
)
INCIDENTS = Definition("rayvitals_incidents_total", "Failures, by cause.", ("cause", "role"))
LAST_INCIDENT = Definition(
    "rayvitals_last_incident_timestamp_seconds", "When each cause last occurred.", ("cause", "role")
)
QUIET_INCIDENTS = Definition(
    "rayvitals_quiet_incidents_total",
    "Root incidents that the job might handle, or that only passed on a worker's failure.",
    ("cause",),
)
INCIDENT = Definition(
    "rayvitals_incident_timestamp_seconds",
    "When a recent incident last happened.",
    (
        *("incident", "cause", "role", "state", "ray_job", "job_id", "ended_job"),
        *("workload", "rank", "signal", "where", "origin_ip", "node_id"),
    ),
)
INCIDENT_REPEATS = Definition(
    "rayvitals_incident_repeats", "How often a recent incident has happened again.", ("incident",)
)
JOBS = Definition("rayvitals_jobs_total", "Jobs that ended, and why.", ("status", "cause"))
SIGNALS = Definition(
    "rayvitals_signals_received_total",
    "Signals that Ray's processes received.",
    ("signal", "component", "sender"),
)
DEVICE_INIT_SECONDS = Definition(
    "rayvitals_device_init_seconds",
    "Time taken to initialise a device.",
    ("vendor", "outcome"),
    buckets=(0.25, 1, 2.5, 5, 15, 60),
)
DEVICE_INIT_FAILURES = Definition(
    "rayvitals_device_init_failures_total", "Failures to initialise a device.", ("vendor", "device", "cause")
)
DEVICE_ERRORS = Definition(
    "rayvitals_device_errors_total", "Errors that a device reported.", ("vendor", "device", "code")
)
DEVICES = Definition("rayvitals_devices", "Devices, by health.", ("vendor", "state"))
SETUP_SECONDS = Definition(
    "rayvitals_collective_setup_seconds",
    "Time that a rank spent in a phase of collective setup.",
    ("backend", "phase", "outcome"),
    buckets=(0.25, 1, 5, 15, 30, 60, 300),
    limit=8,
)
WORLD_SIZE = Definition(
    "rayvitals_collective_world_size", "The number of ranks that a group needs.", ("group",)
)
MEMBER = Definition(
    "rayvitals_collective_member",
    "The ranks that are on this node, each with the value 1.",
    ("group", "rank"),
)
WAITING_SINCE = Definition(
    "rayvitals_collective_waiting_since_timestamp_seconds",
    "When a rank entered the setup call that it is still in.",
    ("group", "rank", "phase"),
)
SETUP_CALLS = Definition(
    "rayvitals_collective_setup_calls",
    "Setup calls that a rank has begun in its group, with the state of the latest.",
    ("group", "rank", "state"),
)
BLOCKED_SINCE = Definition(
    "rayvitals_collective_blocked_since_timestamp_seconds",
    "When a rank began to wait in a collective, after setup.",
    ("group", "rank"),
)
CALLS = Definition(
    "rayvitals_collective_calls",
    "Calls that a rank has begun in a group, once it has been blocked or idle past the threshold for a hang.",
    ("group", "world", "world_rank", "state", "peer"),
)
MEMORY_EXHAUSTION = Definition(
    "rayvitals_memory_exhaustion_seconds",
    "Time until memory that grows steadily reaches its limit.",
    ("grower", "ray_job", "memory_limit"),
)
PENDING_SINCE = Definition(
    "rayvitals_pending_since_timestamp_seconds",
    "When work that cannot be placed began to wait.",
    ("reason", "incident", "ray_job", "job_id", "workload", "node_id"),
)
VERSIONED = ("ray", "driver", "torch", "nccl")
NODE_INFO = Definition(
    "rayvitals_node_info",
    "This node and its versions.",
    ("node_id", "host", *(f"{name}_version" for name in VERSIONED)),
)
NODE_LOST = Definition(
    "rayvitals_node_lost_timestamp_seconds", "When the head lost a node.", ("lost_ip",), limit=64
)
UP = Definition(bridge.UP, bridge.UP_HELP)
SOURCE_STATE = Definition(
    "rayvitals_source_state", "The present state of a source or sink.", ("source", "state"), limit=40
)
DROPPED = Definition(
    "rayvitals_dropped_total", "Records, series or files that were dropped at a limit or lost.", ("kind",)
)

#: Worked out at each reading.
DERIVED = (
    MEMORY_EXHAUSTION,
    INCIDENT,
    INCIDENT_REPEATS,
    WORLD_SIZE,
    MEMBER,
    WAITING_SINCE,
    SETUP_CALLS,
    BLOCKED_SINCE,
    CALLS,
    PENDING_SINCE,
    NODE_INFO,
    SOURCE_STATE,
    UP,
)
#: All the others, which are built up from events and carried over a restart.
KEPT = tuple(each for each in globals().values() if isinstance(each, Definition) and each not in DERIVED)
