# Rules for the exception at the end of a traceback. The first that fits decides, so the narrowest come first.
rules:
  - id: shm-no-space-frame
    cause: shm_exhausted
    narrows: [disk_full]
    match: 'No space left'
    in_frame: 'multiprocessing[/\\](?:reductions|synchronize|shared_memory)\.py|in _share_(?:fd|memory)'
    examples: ["File \"/multiprocessing/reductions.py\", line 9, in f\nOSError: No space left on device"]

  - id: dataloader-forked
    cause: device_forked
    narrows: [device_init_failed]
    match: 'cuda.*initialization error'
    in_frame: 'in _worker_loop'
    examples: ["File \"worker.py\", line 9, in _worker_loop\nRuntimeError: CUDA error: initialization error"]

  - id: gcs-call-failed
    cause: gcs_unreachable
    match: 'RpcError'
    in_frame: 'gcs_(?:utils|pubsub|client)\.py'
    examples: ["File \"gcs_utils.py\", line 9, in f\ngrpc._channel._InactiveRpcError: <a>"]

  # Ray's own code raises SystemExit to end a worker that was told to stop.
  - id: rays-exit
    cause: unknown
    vague: true
    only_with: [unknown]
    exception: '^SystemExit$'
    raised_in: &ray 'File "(?:[^"]*(?:-packages|python))?[/\\]ray[/\\]'
    examples: ["File \"/ray/actor.py\", line 9, in exit_actor\nSystemExit"]

  # A script may well end like this. A worker that something still waits for may not.
  - id: clean-exit
    cause: exited
    vague: true
    only_with: [unknown]
    exception: '^SystemExit$'
    match: '^SystemExit(?:: 0)?$'
    examples: ["File \"a.py\", line 9, in f\nSystemExit: 0"]

  - id: own-exit
    cause: exited
    vague: true
    exception: '^SystemExit$'
    examples: ["File \"a.py\", line 9, in f\nSystemExit: no config"]

  # An exception that reaches the top of one of Ray's own programs ends that program.
  - id: runtime-env-exception
    cause: runtime_env_failed
    in_frame:
      - 'ray[/\\]\S{0,40}(?:runtime_env[/\\](?:pip|uv|conda|conda_utils|packaging|working_dir|py_modules|plugin)|setup_runtime_env)\.py'
      - 'runtime_env_agent\.py", line \d+, in \w*(?:CreateRuntimeEnv|setup_runtime_env)'
    unless: 'in main_loop'
    examples: ["File \"/ray/_private/runtime_env/pip.py\", line 9, in run\nOSError: a"]

  - id: log-monitor-exception
    cause: log_monitor_failed
    in_frame: 'ray[/\\]\S*log_monitor\.py"'
    examples: ["File \"/ray/_private/log_monitor.py\", line 9, in run\nOSError: a"]

  - id: agent-exception
    cause: agent_died
    fatal: true
    in_frame: 'ray[/\\](?:(?:new_)?dashboard[/\\]agent|_private[/\\]runtime_env[/\\]agent[/\\]main)\.py", line \d+, in <module>'
    examples: ["File \"/ray/dashboard/agent.py\", line 9, in <module>\nImportError: grpc"]

  - id: dashboard-exception
    cause: dashboard_died
    in_frame: 'ray[/\\](?:new_)?dashboard[/\\](?:dashboard|head)\.py|it contains the error message from the dashboard'
    examples: ["File \"/ray/dashboard/head.py\", line 9, in run\nImportError: a"]

  - id: worker-start-exception
    cause: worker_start_failed
    in_frame: 'ray[/\\](?:_private[/\\])?workers[/\\](?:default|setup)_worker\.py", line \d+, in <module>'
    unless: 'in main_loop'
    examples: ["File \"/ray/_private/workers/default_worker.py\", line 9, in <module>\nImportError: a"]

  - id: serve-health-check
    cause: health_check_failed
    summary: A replica's health check raised.
    in_frame: 'ray[/\\]serve[/\\]_private[/\\]replica\.py", line \d+, in \w*(?:check_health|health_check)'
    examples: ["File \"/ray/serve/_private/replica.py\", line 9, in check_health\nOSError: a"]

  - id: built-for-other-versions
    cause: dependency_broken
    advice: Reinstall or rebuild the package for the versions of torch, NumPy, protobuf and the C++ runtime that are installed beside it. pip check lists known conflicts.
    exception: '.'
    match:
      - 'undefined symbol: |Symbol not found: |(?:GLIBC|GLIBCXX|CXXABI)_[\d.]+. not found|DLL load failed'
      - 'size changed, may indicate binary incompat|numpy\.\S+ failed to import|compiled using NumPy 1'
      - 'Descriptors can ?not be created directly|incompatible Protobuf Gencode/Runtime'
      - 'google\._upb\._message\.\w+. object has no attribute'
      - 'operator torchvision::\w+ does not exist'
      - 'module .(?:numpy|pyarrow(?:\.\w+)?|pydantic[\w.]*|lib). has no attribute|was removed in the NumPy 2'
    examples: ["File \"a.py\", line 9, in f\nImportError: /lib/a.so: undefined symbol: _ZN3c10"]

  - id: import-failed
    cause: dependency_broken
    exception: '.'
    match:
      - '(?-i:(?:^|[ .])(?:ModuleNotFound|Import|PackageNotFound)Error\b|DistributionNotFound|VersionConflict)'
      - 'No module named .[\w.]+|cannot open shared object file'
    unless: 'circular import|attempted relative import'
    examples:
      - "File \"a.py\", line 9, in f\nModuleNotFoundError: No module named 'a'"
      - "File \"a.py\", line 9, in f\nray.exceptions.RaySystemError: System error: No module named 'a'"
    counterexamples: ["File \"a.py\", line 9, in f\nImportError: attempted relative import with no known parent package"]

  - id: rendezvous-error
    cause: collective_rendezvous_failed
    during: [rendezvous]
    exception: '(?-i:(?:^|\.)(?:Dist|Timeout)\w*$)'
    examples: ["File \"c10d.py\", line 9, in init_process_group\ntorch.distributed.DistError: a"]

  - id: relayed-exception
    cause: unknown
    vague: true
    exception:
      - 'ray\.exceptions\.|ProcessRaised|UserCodeException'
      - '(?:Tune|TrainingFailed|WorkerGroup\w*|ChildFailed|Controller|CalledProcess|RayActor|ActorDied|Cancelled|EngineDead|Dist(?:Backend|Network)?|Rpc)Error'
    unless:
      - 'ray\.exceptions\.(?:RayTaskError|GetTimeout)'
      - 'RaySystemError: System error: (?:Can.t get attribute|cannot import|Ray has not been)'
    examples: ["File \"a.py\", line 9, in f\nray.tune.error.TuneError: a"]

  - id: root-cause-elsewhere
    cause: unknown
    vague: true
    exception: '.'
    match:
      - 'see (?:the )?(?:root cause above|stack trace (?:\(above\) )?for (?:the )?root)'
      - 'Exception in ServerApp thread|Simulation (?:Engine )?crashed|An error was encountered\. Ending simulation'
    examples: ['RuntimeError: Engine core initialization failed. See root cause above.']

  - id: rendezvous-socket-error
    cause: collective_rendezvous_failed
    during: [rendezvous]
    match: 'connect|timed? ?out|socket|unreachable|no route|name or service'
    unless: '^(?:Type|Attribute|Name|Key)Error'
    examples: ["File \"c10d.py\", line 9, in init_process_group\nOSError: No route to host"]
    counterexamples: ["File \"c10d.py\", line 9, in init_process_group\nTypeError: timeout must be a timedelta"]

  - id: broken-link
    cause: application_error
    vague: true
    yields_to: [ray-worker-died]
    exception: '.'
    match: '(?-i:EOFError|GetTimeoutError|BrokenPipe|Connection\w*Error|ForkAwareLocal)'
    examples: ["File \"a.py\", line 9, in f\nEOFError"]

  # Ray's own code trips over what a death left behind.
  - id: rays-exception
    cause: application_error
    aftermath_of: [ray-worker-died, node_lost, gcs_unreachable, worker_start_failed]
    raised_in: *ray
    examples: ["File \"/ray/util/placement_group.py\", line 9, in f\nValueError: the name is taken"]

  - id: exception
    cause: application_error
    exception: '.'
    examples: ["File \"a.py\", line 9, in f\nKeyError: 'a'"]
