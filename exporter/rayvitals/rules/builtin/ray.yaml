# Ray 1.x to today. The part of an error that only guesses is listed in boilerplate.py.
rules:
  - id: ray-memory-monitor
    cause: ray_oom_kill
    match:
      - 'Workers \(tasks / actors\) killed due to memory pressure'
      - 'ray\.exceptions\.OutOfMemoryError'
      - 'exceeds the memory usage threshold'
      - 'Ray killed (?:this|\d+) worker'
      - 'Worker exit type: NODE_OUT_OF_MEMORY'
      - 'error_type\W+OUT_OF_MEMORY\b'
      - 'worker\(s\) were killed due to the node running low'
      - '(?:tasks?|actors?) (?:was|were) killed (?:due to|because of) (?:memory|OOM)'
      - 'Killing worker with task.*(?:memory|OOM)'
      - 'RayOutOfMemoryError\b'
      - 'node running low on memory'
      - 'Refer to the documentation on how to address the out of memory issue'
      - 'Consider provisioning more memory on this node or reducing task parallelism'
      - 'failed due to oom\. There are'
      - 'System memory low at node.*killing'
    unless: ['(?:^|\D)0 Workers \(']
    examples:
      - 'ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.'
      - 'Task 00ff failed due to oom. There are infinite oom retries remaining'
    counterexamples: ['To adjust the kill threshold, set RAY_memory_usage_threshold']

  - id: ray-out-of-disk
    cause: disk_full
    match:
      - 'OutOfDiskError\b'
      - 'Local disk is full'
      - 'error_type\W+OUT_OF_DISK_ERROR\b'
      - 'local disk.s utilization is over capacity'
      - 'Out of disk space with fallocate'
      - 'Plasma fallback allocator failed'
      - 'System running out of disk'
      - 'Pull of object failed due to out of disk'
    examples: ['ray.exceptions.OutOfDiskError: Local disk is full']
    counterexamples: ['Spilled 2048 MiB, 10 objects, write throughput 500 MiB/s.']

  - id: ray-disk-warning
    cause: disk_full
    only_with: [object_store_full, disk_full]
    match: ['is over \d+% full, available space']
    examples: ['/tmp/ray/session_1 is over 95% full, available space: 1 GB; capacity: 100 GB.']
    counterexamples: ['disk is 40% full']

  - id: ray-object-store-full
    cause: object_store_full
    match:
      - 'ObjectStoreFullError\b'
      - 'in object store because it is full'
      - 'PlasmaStoreFull'
      - 'object does not fit in the plasma store'
      - 'Object store is full'
      - 'plasma store (?:is full|ran out of memory)'
      - 'Not enough memory to create (?:the )?object'
    unless: ['retry|trying again|spill(?:ing|ed) objects']
    examples:
      - 'ray.exceptions.ObjectStoreFullError: Failed to put object 00ff in object store because it is full.'
    counterexamples: ['Shared memory store full, falling back to allocating from filesystem']

  - id: ray-versions
    cause: version_mismatch
    match:
      - 'Version mismatch: The cluster was started with'
      - 'Python minor versions differ between client'
      - 'Client Ray installation incompatible with server'
      - 'Ray version mismatch'
      - 'Python version mismatch'
      - 'The cluster was started with:\s*$'
      - 'Ray versions? (?:differ|do(?:es)? not match)'
      - 'Error: .*(?:Ray|Python) versions? .{0,40}(?:mismatch|differs? (?:from|between)|do(?:es)? not match)'
      - 'Client Ray installation out of date'
      - 'code(?:\(\))? (?:expected|takes) at (?:most|least) \d+ (?:positional )?arguments'
    unless: ['patch version']
    examples:
      - 'RuntimeError: Version mismatch: The cluster was started with:'
      - 'RaySystemError: System error: code expected at most 16 arguments, got 18'
    counterexamples: ['Python patch version mismatch: The cluster was started with:']

  - id: ray-runtime-env
    cause: runtime_env_failed
    match:
      - 'RuntimeEnvSetupError\b'
      - 'error_type\W+RUNTIME_ENV_SETUP_FAILED\b'
      - 'Failed to (?:set ?up|create) (?:the )?runtime[ _]env'
      - 'runtime[ _]env(?:ironment)? (?:setup|creation) failed'
      - 'runtime_env failed to be created'
      - 'CondaEnvException|Pip subprocess error'
      - 'Failed to install (?:pip|uv|conda) (?:requirements|packages)'
      - 'Failed to download runtime_env file package'
      - 'Failed to (?:upload|package) (?:working_dir|package)'
      - 'gone wrong while installing the runtime_env'
      - 'Package size \S+ exceeds the maximum size'
    unless: ['agent (?:has )?(?:died|failed|timed out|is dead)']
    examples: ['ray.exceptions.RuntimeEnvSetupError: Failed to set up runtime environment.']
    counterexamples: ['Runtime env is setting up.']

  - id: ray-agent
    cause: agent_died
    match:
      - 'raylet exited immediately because (?:one|the|a) (?:Ray|runtime env) agent'
      - 'raylet fate shares with the agent'
      - 'The agent on node \S+ failed'
      - 'Agent process (?:with \w+ \S+ )?(?:expected id|exited|has not registered)'
      - 'Runtime Env Agent timed out'
      - 'runtime env agent.*(?:is dead|died)'
      - 'could not connect to (?:the )?Runtime Env Agent'
      - 'Agent is working abnormally'
      - 'No available agent to submit job'
      - '(?:dashboard|runtime_env)_agent \[exit code'
      - 'Timed out waiting for file \S*(?:agent|metrics_export)\w*_port'
      - 'failed and raylet fate-shares with it'
      - '(?:dashboard|runtime.env)[ _]agent (?:has )?(?:died|crashed|exited unexpectedly)'
    unless: ['exit code 0|return value 0']
    examples:
      - 'The raylet exited immediately because one Ray agent failed, agent_name = dashboard_agent.'
      - 'death message = Raylet could not connect to Runtime Env Agent'
    counterexamples: ['Monitor agent process with name dashboard_agent']

  - id: ray-log-monitor
    cause: log_monitor_failed
    match:
      - 'The log monitor on node \S+ failed'
      - '\blog_monitor \[exit code'
      - 'Exception in thread.*log_monitor'
    examples: ['The log monitor on node node-a failed with the following error:']
    counterexamples: ['Starting log monitor with [max open files=200]']

  - id: ray-gcs-fatal
    cause: gcs_unreachable
    fatal: true
    match:
      - 'Failed to connect to GCS within \d+ seconds'
      - 'GCS is not backed by a DB and restarted'
      - 'Check failed.*(?:Failed to connect to GCS|gcs_rpc_server_reconnect|GCS (?:server )?(?:is )?(?:down|unavailable))'
    examples: ['Failed to connect to GCS within 60 seconds. GCS may have been killed.']
    counterexamples: ['Connected to Ray cluster.']

  - id: ray-gcs
    cause: gcs_unreachable
    # The agent that reports its raylet's death then tries to tell a GCS that went with it.
    aftermath_of: [ray-raylet-terminated]
    match:
      - '(?:Failed to|Unable to|Could not) (?:connect to|start|reach) (?:the )?GCS'
      - 'Could not read .\w+. from GCS'
      - 'Timed out while waiting for GCS'
      - 'GCS(?:[ _]server)?(?: process)? (?:has died|is (?:dead|down|unavailable|not alive))'
      - '\bgcs_server \[exit code'
      - 'Could not establish connection to Redis'
      - 'Failed to get cluster ID from GCS'
      - 'GCS (?:may have been|has been) killed'
      - 'Failed to (?:get|send request to) .*GCS.*(?:Unavailable|timed out)'
      - 'Ray cluster is not found at'
      - 'Could not find any running Ray instance'
      - 'Ray client connection time(?:d )?out'
      - 'Failed to connect to the default Ray cluster address'
      - 'Failed to check gcs health.*\d+ times'
      - 'Dashboard exiting because it received too many GCS RPC errors'
      - 'RpcError.*GCS.*unavailable'
      - 'Couldn.t reconnect to GCS'
      - 'Error \d+ connecting to \S+:6379'
      - '(?:(?:Failed|Unable) to connect|lost connection) to (?:the )?(?:Redis|GCS)'
      - 'GCS RPC error count \d+ >'
      - 'Redis connection failed. Shutdown GCS'
      - 'Error: (?:Failed to get node info from GCS|.*Failed to connect to Ray (?:cluster|at address))'
      - 'Failed to reconnect (?:the data channel|within the reconnection grace)'
      - 'redis\.exceptions\.ConnectionError.*:6379'
      - 'Error: .*GCS (?:cannot|can.t|could not) be (?:reached|contacted)'
      - 'failed to connect to all addresses.*:6379\b'
    examples: ['ConnectionError: Failed to connect to GCS at address 192.0.2.1:6379']
    counterexamples:
      - 'GCS server started, listening on port 6379'
      - '(gcs_server) gcs_placement_group_manager.cc:1: Node is dead, rescheduling the placement groups'

  - id: ray-check
    cause: ray_check_failed
    fatal: true
    match:
      - '\d [CF] +\d+ +\d+\].*Check failed'
      - 'An unexpected system state has occurred\. You have likely discovered a bug in Ray'
      - '(?:\bray/\S+|\b(?:core_worker\w*|node_manager|reference_count\w*|task_manager|worker_pool|gcs_\w+|grpc_server|raylet\w*|\w+_manager|\w+_submitter|\w+_transport))\.(?:cc|h):\d+[:\]] +Check failed'
      - '\bRAY_CHECK failed'
      - '(?:^| )\w+\.(?:cc|h):\d+: +Check failed: '
      - '_(?:client|accessor|server|store|provider|worker)\.cc:\d+\] +Check failed'
    unless:
      - 'connect to GCS|gcs_rpc_server_reconnect|GCS (?:server )?(?:is )?(?:down|unavailable)'
      - 'Failed to (?:register worker|start the grpc server)|Could not connect to socket|Unable to register worker'
      - '\[\d\d:\d\d:\d\d\] \S+: Check failed'
      - 'Timed out waiting for file \S*(?:agent|metrics_export)\w*_port'
    examples:
      - '[2025-01-01 10:00:00,000 C 10 10] task_manager.cc:412:  Check failed: it != submissible_tasks_.end()'
    counterexamples:
      - 'Health check failed for node 00ff'
      - 'ncclInternalError: Internal check failed.'
      - 'XGBoostError: [10:00:00] /workspace/src/data/data.cc:461: Check failed: valid: Label contains NaN'

  - id: ray-fatal-log
    cause: ray_check_failed
    summary: Ray logged a fatal error and aborted.
    fatal: true
    vague: true
    match:
      - '(?-i:,\d\d\d [CF] \d+ \d+\] )'
      - '(?-i:^F\d{4} [\d:.]+ +\d+ +\d+ (?:\w+_manager|core_worker|gcs_\w+|raylet\w*|redis_\w+|store|malloc|plasma\w*|worker_pool)\.cc:)'
    unless:
      - 'GCS|marked|register|connect to|grpc server|Check failed'
      - 'connection to Redis'
    examples: ['[2025-01-01 10:00:00,000 C 10 10] store.cc:12: Unexpected message type']
    counterexamples: ['[2025-01-01 10:00:00,000 I 10 10] store.cc:12: Starting']

  - id: ray-node-preempted
    cause: terminated
    summary: The node was preempted or told to stop.
    relayed: true
    match:
      - 'node (?:was|has been|is being) preempted'
      - 'AUTOSCALER_DRAIN_PREEMPTED'
      - 'node was terminated expectedly: received SIGTERM'
      - 'Termination is expected.*received SIGTERM'
      - 'failed due to node preemption'
      - 'node was killed by a spot preemption'
    examples: ['The actor''s node was terminated expectedly: received SIGTERM']
    counterexamples: ['Draining node: idle for 60 s']

  - id: ray-daemon-sigterm
    cause: terminated
    summary: The raylet or the GCS received SIGTERM.
    vague: true
    relayed: true
    aftermath_of: [launcher-saw-exit, slurm-node-failure]
    # Every session ends with a SIGTERM to these daemons.
    cancelled_by: 'Driver \(pid=\d+\) is disconnected|Disconnecting driver, graceful=true|^file: .*(?:raylet|gcs_server)\.out$'
    match:
      - 'Raylet received SIGTERM'
      - 'received SIGTERM\. Existing local drain request'
      - 'reason message = received SIGTERM'
      - 'GCS server received SIGTERM'
      - '\b(?:raylet|gcs_server) \[exit code=-15\]'
    examples: ['(raylet) main.cc:291: Raylet received SIGTERM, shutting down...']
    counterexamples: ['Raylet of id 00ff started.']

  - id: ray-worker-sigterm
    cause: terminated
    summary: The process received SIGTERM.
    vague: true
    relayed: true
    aftermath_of: [launcher-saw-exit, slurm-node-failure]
    # vLLM ends its own engine with SIGTERM. Older versions say only that the engine's graph is taken down.
    cancelled_by: 'regarding SIGTERM received, please ignore|-- Tearing down compiled DAG'
    match:
      - 'The process receives a SIGTERM'
      - 'SIGTERM (?:\(@0x[0-9a-f]+\) )?received (?:at time|by PID)'
      - 'worker\.py", line \d+,? in sigterm_handler'
    unless: ['\d I \d+ \d+\] core_worker']
    examples: ['Worker exit detail: The process receives a SIGTERM.']
    counterexamples: ['SIGTERM handler is not set because current thread is not the main thread.']

  - id: ray-worker-exited
    cause: exited
    vague: true
    match:
      - 'Worker exits with an exit code (?:-?\d+|None)'
      - '(?-i:^SystemExit: -?[1-9])'
    unless:
      - 'receives a SIGTERM|max_call|exit_actor|INTENDED_'
      - '\d I \d+ \d+\] core_worker'
    examples: ['Worker exit detail: Worker exits with an exit code 3.']
    counterexamples: ['Worker exits with an exit code 0. Exited because worker reached max_calls=1']

  - id: ray-node-dead
    cause: node_lost
    match:
      - 'has bee[nm] marked (?:as )?dead'
      - '(?:Node|LocalRaylet)DiedError\b'
      - 'because its node has died'
      - '\braylet \[exit code'
      - 'node (?:where this task was running|it was running on) (?:(?:is|was) dead|died|has died)'
      - 'Task failed due to the node dying'
      - 'node was terminated unexpectedly'
      - '(?:due to missing|detector has missed) too many heartbeats'
      - 'local raylet (?:(?:has )?(?:failed|died)|(?:is|has been) dead)'
      - 'because the raylet (?:has )?died'
      - 'this node manager has mistakenly been marked'
      - 'is dead because the health check failed'
      - 'GCS consider this node to be dead'
      - 'Raylet is dead, exiting'
      - 'death reason = UNEXPECTED_TERMINATION'
      - 'Worker exit type: NODE_DIED'
      - 'error_type\W+(?:NODE|LOCAL_RAYLET)_DIED\b'
      - 'owner.s node (?:has )?(?:died|crashed)|killed because the owner node'
      - 'Node timed out: '
      - 'raylet (?:process )?(?:has )?(?:died|crashed) unexpectedly'
      - 'Lost contact with node'
      - 'No recent heartbeat, restarting Ray'
      - '(?:is|have been) lost due to node failure'
      - 'The Raylet died with this message'
      - 'GCS failed to check the health of this node'
      - 'Failed to get the system config from raylet because it is dead'
      - 'raylet.s object manager has failed unexpectedly'
      - 'connection to the plasma store is failed'
      - 'where this task was running crashed'
      - 'raylet is unavailable \(crashed\)|due to local raylet death|raylet has died, and'
    examples:
      - 'The node with node id: 00ff and address: 192.0.2.5 has been marked dead because the detector has missed too many heartbeats from it.'
      - 'Worker exit detail: Owner''s node has crashed.'
      - 'Exiting because the Raylet IPC connection failed and the local Raylet is dead.'
    counterexamples: ['Removing 1 nodes of type worker (idle).']

  - id: ray-raylet-terminated
    cause: node_lost
    # The agents say this of any raylet that aborts, and then quote its log.
    cancelled_by: '\(raylet\) accessor\.cc:\d+: Unregistering node'
    match: ['Raylet is terminated[:.] .*unexpected', 'Termination is unexpected']
    examples: ['Raylet is terminated: ip=192.0.2.5, id=00ff. Termination is unexpected.']
    counterexamples: ['Raylet is terminated. Terminated by the graceful shutdown.']

  - id: ray-raylet-aborted
    cause: node_lost
    summary: The raylet aborted, and its message is not in the log.
    vague: true
    match: ['/raylet\(\+0x\w+\) \S+ ray::RayLog::~RayLog']
    examples: ['/ray/raylet/raylet(+0xd1) [0x55d1] ray::RayLog::~RayLog()']
    counterexamples: ['/ray/_raylet.so(+0xd1) [0x55d1] ray::RayLog::~RayLog()']

  - id: ray-worker-start
    cause: worker_start_failed
    match:
      - 'have not registered (?:to raylet )?within (?:the )?timeout'
      - '(?:Failed|Unable) to register worker'
      - 'Failed to start (?:a )?worker (?:process|with return)'
      - 'worker (?:startup|process) (?:repeatedly )?failed to start'
      - 'Failed to startup worker after retrying'
      - 'No available ports\. Please specify a wider port range'
      - 'Failed to start the grpc server.*(?:port|in use)'
      - 'Could not connect to socket \S*(?:raylet|plasma_store)'
      - 'Failed to connect to socket at address:\S*raylet'
      - 'Worker failed to (?:start|register)'
      - 'Invalid: Unknown worker'
      - 'execvpe? failed'
      - 'worker_pool\.cc:\d+: .*(?:process failed to start|Failed to start)'
      - 'WORKER_STARTUP_FAILED'
      - 'probably it crashed during start|process is still alive, probably it.s hanging during start'
      - 'caused by errors in the worker.s Python environment setup'
      - 'Failed to announce worker.s port'
      - 'can.t open file \S+(?:default|setup)_worker\.py'
    examples:
      - 'Some workers of the worker process(123) have not registered within the timeout. The process is dead, probably it crashed during start.'
    counterexamples: ['Started worker process with pid 123']

  - id: ray-raylet-silent
    cause: worker_start_failed
    summary: A process kept failing to connect to its raylet.
    vague: true
    match:
      - 'Retrying to connect to socket for \w+ \S+ \(num_attempts = (?:[3-9]|\d\d)'
    examples: ['Retrying to connect to socket for pathname /tmp/ray/sockets/raylet (num_attempts = 9, num_retries = 10)']
    counterexamples: ['Retrying to connect to socket for pathname /tmp/ray/sockets/raylet (num_attempts = 1, num_retries = 10)']

  - id: ray-port-taken
    cause: worker_start_failed
    summary: A gRPC server could not listen on its port.
    vague: true
    match: ['chttp2\w*\.cc:\d+\].*No address added out of total']
    examples: ['E0101 server_chttp2.cc:40] {"description":"No address added out of total 1 resolved"}']
    counterexamples: ['NodeManager server started, listening on port 4000.']

  - id: ray-dashboard
    cause: dashboard_died
    vague: true
    only_with: [dashboard_died]
    match:
      - 'Failed to start the dashboard'
      - 'The dashboard on node \S+ failed'
    examples: ['ERROR services.py:1169 -- Failed to start the dashboard , return code 1']
    counterexamples: ['View the dashboard at 127.0.0.1:8265']

  - id: ray-dashboard-exited
    cause: dashboard_died
    match: ['\bdashboard \[exit code=-?[1-9]']
    examples: ['  dashboard [exit code=1]']
    counterexamples: ['dashboard [exit code=0]']

  - id: ray-socket-path
    cause: ray_start_failed
    summary: Ray's temp folder is so deep that the path of its socket is too long.
    advice: Give Ray a short temp folder, with RAY_TMPDIR=/tmp/$USER or --temp-dir. Without one it uses TMPDIR.
    match: ['AF_UNIX path length cannot exceed']
    examples: ['OSError: AF_UNIX path length cannot exceed 107 bytes']
    counterexamples: ['family=AddressFamily.AF_UNIX']

  - id: ray-start-refused
    cause: ray_start_failed
    summary: Ray would not start, because a port that it needs is taken or was given twice.
    advice: End the earlier Ray on that node, or give each Ray its own ports, outside the range of the workers' ports.
    match:
      - 'Ray is trying to start at \S+ but is already running'
      - 'Ray component \w+ is trying to use a port number \d+ that is used'
      - 'Session name \S+ does not match persisted value'
    examples: ['ConnectionError: Ray is trying to start at 192.0.2.1:6379, but is already running at 192.0.2.1:6379.']
    counterexamples: ['Ray runtime started.']

  - id: ray-start-timeout
    cause: ray_start_failed
    vague: true
    match:
      - 'Timed out after \d+ seconds while waiting for node to startup'
      - 'The current node (?:timed out during startup|has not been updated within)'
    examples: ['Exception: The current node timed out during startup.']
    counterexamples: ['Waiting for node to startup']

  - id: ray-unschedulable
    cause: unschedulable
    match:
      - '(?:Task|Actor)UnschedulableError\b'
      - 'error_type\W+(?:TASK|ACTOR)_UNSCHEDULABLE_ERROR'
      - 'Job supervisor actor could not be scheduled'
      - 'Insufficient cluster resources to launch trial'
      - 'Error: Placement group creation timed out'
    examples: ['ray.exceptions.ActorUnschedulableError: The actor is not schedulable']
    counterexamples: ['The actor is scheduled']

  - id: ray-infeasible
    cause: unschedulable
    summary: Work kept waiting for resources that no node of the cluster has.
    waiting: true
    match:
      - 'No available node types can fulfill (?:resource request|cluster constraint|placement group)'
      - 'is infeasible and cannot currently be scheduled'
      - 'cannot be scheduled right now\. It requires .* however the cluster currently cannot provide'
      - 'There are tasks with infeasible resource requests'
      - 'Ignore this message if the cluster is autoscaling\. (?:You asked for|No trial is running|Training has not started)'
      - 'No trial is running and no new trial has been started within'
    examples: ['(autoscaler +38s) Error: No available node types can fulfill resource request {''GPU'': 1.0}.']
    counterexamples: ['(autoscaler +9s) Adding 1 node(s) of type gpu.']

  - id: ray-pending
    cause: unschedulable
    summary: Work kept waiting for resources that did not come free.
    waiting: true
    vague: true
    match:
      - 'The following resource request cannot be scheduled right now'
      - 'The actor or task with ID \w+ (?:is pending and cannot currently|cannot) be scheduled'
      - 'replicas that have taken more than \d+s to be scheduled'
      - 'Cluster resources are not enough to run any task from'
    examples: ['Deployment ''A'' has 1 replicas that have taken more than 30s to be scheduled.']
    counterexamples: ['Deployment ''A'' has 1 replicas that have taken more than 30s to initialize.']

  - id: train-group-pending
    cause: unschedulable
    summary: Ray Train's workers did not all start in time.
    advice: Compare the ScalingConfig with the output of ray status. If the resources are there and a runtime env or an image is slow to arrive, raise RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S.
    waiting: true
    match: ['The worker group startup timed out after [\d.]+ seconds']
    examples: ['The worker group startup timed out after 30.0 seconds waiting for 8 workers.']
    counterexamples: ['Attempting to start training worker group of size 8']

  - id: ray-object-lost
    cause: object_lost
    match:
      - '(?:OwnerDied|Object(?:Lost|ReconstructionFailed\w*|FetchTimedOut))Error\b'
      - 'error_type\W+(?:OWNER_DIED|OBJECT_(?:LOST|UNRECONSTRUCTABLE\w*|FETCH_TIMED_OUT))\b'
    examples:
      - 'ray.exceptions.OwnerDiedError: Failed to retrieve object 00ff.'
      - 'ray.exceptions.ObjectLostError: Failed to retrieve object 00ff.'
    counterexamples: ['Restored 12 MiB, 3 objects']

  - id: ray-channel-timeout
    cause: worker_stalled
    summary: A worker of a compiled graph did not answer in time.
    advice: Look at where the graph's workers are (py-spy dump). If a step is only slow, raise RAY_CGRAPH_get_timeout.
    match: ['RayChannelTimeoutError\b']
    examples: ['ray.exceptions.RayChannelTimeoutError: System error: Timed out waiting for object available to read.']
    counterexamples: ['RAY_CGRAPH_get_timeout is set to 300']

  - id: serve-unhealthy
    cause: health_check_failed
    match:
      - 'Replica\S* .{0,160}failed (?:health check|the health check \d+ times)'
      - 'Didn.t receive health check response for replica'
      - 'User health check failed'
      - 'A replica.s health check failed'
    examples:
      - 'Replica(id=''a'', deployment=''A'', app=''default'') failed health check, stopping it.'
      - 'RuntimeError: User health check failed.'
    counterexamples: ['Replica(id=''a'') passed the health check after 2 consecutive failures.']

  - id: ray-worker-died
    cause: unknown
    summary: A worker died, and the log does not say why.
    relayed: true
    match:
      - 'A worker died or was killed while'
      - 'worker died unexpectedly while executing'
      - 'Worker unexpectedly exits with a connection error'
      - 'actor is dead because its worker process has died'
      - 'WorkerCrashedError\b'
      - 'error_type\W+WORKER_DIED\b'
    unless: ['INTENDED_(?:USER|SYSTEM)_EXIT']
    examples: ['A worker died or was killed while executing a task by an unexpected system error.']
    counterexamples:
      - '(1) The process is killed by SIGKILL by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.'

  - id: ray-failure-relayed
    cause: unknown
    summary: Something died, and the log does not say why.
    vague: true
    match:
      - 'The actor died unexpectedly before finishing'
      - '(?:RayActor|ActorUnavailable)Error\b'
      - 'Some Ray subprocesses exited unexpectedly|Ray processes died'
      - 'Job entrypoint command failed'
      - 'Job supervisor actor (?:died|failed to start)'
      - 'Trials did not complete'
      - 'Training errored after'
      - 'Job ''\S+'' failed'
      - 'Worker \d+ has failed'
      - 'Exception raised in creation task'
      - 'actor died because of an error raised in its creation task'
      - 'Trial \S+: Error processing event'
      - 'Trial task failed for trial'
      - 'Worker exit type: SYSTEM_ERROR'
      - 'The (?:auto)?scaler failed with the following error'
      - '\*\*\* StackTrace Information \*\*\*'
      - 'actor is dead because its owner has died|Owner.s worker process has crashed'
      - 'Starting (?:Ray client|up) server failed'
      - 'ray::(?:SpdLogMessage::Flush|RayLog::~RayLog)\(\)'
      - 'Number of errored trials: [1-9]'
      - 'Worker crashed during call to'
      - 'Number of trials: .*[( ][1-9]\d* ERROR\b'
      - 'A Ray actor died during training'
      - 'Your simulation crashed|received 0 results and [1-9]\d* failures'
      - 'Actor for replica \S+ crashed'
      - 'The deployment failed to start \d+ times in a row|Error: Deploying application \S+ failed'
      - 'Dataset \S+ execution failed'
    unless: ['ray\.kill|references to the actor were removed|INTENDED_']
    examples:
      - 'ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.'
    counterexamples: ['The actor is dead because all references to the actor were removed.']
