# torch.distributed's backends and stores, gloo, and Ray Train's worker groups.
# A log level rules out only a line with no quoted file name: a flattened log has its tracebacks on that line too.
rules:
  - id: backend-not-for-npu
    cause: collective_backend_mismatch
    vendor: ascend
    summary: The model is on an NPU, but the group's backend (gloo, unless one was set) cannot serve NPU tensors.
    advice: Set the backend to hccl, as in TorchConfig(backend="hccl"), and import torch_npu in the workers.
    match:
      - 'No backend type associated with device type npu'
      - 'ProcessGroupGloo.*unsupported device type npu'
    examples: ['RuntimeError: No backend type associated with device type npu']
    counterexamples: ['Moving model to device: npu:0']

  - id: backend-not-for-cpu
    cause: collective_backend_mismatch
    summary: A CPU tensor was given to a backend that serves only accelerators.
    advice: Move the tensor to the rank's device, or set the backend to "cpu:gloo,cuda:nccl".
    match:
      - 'No backend type associated with device type cpu'
      - 'Tensors must be (?:CUDA|NPU) and dense'
      - 'Tensor found on device cpu but backend constrained'
      - 'tensor must be on GPU when using NCCL'
    examples: ['RuntimeError: No backend type associated with device type cpu']
    counterexamples: ['Moving model to device: cpu']

  - id: backend-not-for-device
    cause: collective_backend_mismatch
    summary: The group's backend cannot serve these tensors or this operation.
    match:
      - 'No backend type associated with device type'
      - 'ProcessGroup\w+(?:::\w+:)? (?:unsupported device type|does not support)'
      - 'Backend (?:gloo|[a-z]ccl|mpi|ucc|xla) does not support'
      - 'The operator .c10d::\w+. is not currently implemented'
      - 'no support for _\w+ in Gloo process group'
      - 'Tensors must be CUDA'
      - '(?:gloo|nccl|hccl) (?:backend )?(?:does not|doesn.t) support (?:CPU|CUDA|GPU|NPU)'
      - 'Error: .*not supported (?:for|by|with|in|on) (?:the )?(?:selected )?(?:backend .?)?(?:gloo|nccl|hccl)\b'
      - 'NCCL only supports CUDA'
      - '(?:Gloo|c10d|all_?(?:reduce|gather)|broadcast).*unsupported device type'
    unless: ['Warning: ProcessGroup|does not support complex']
    examples:
      - 'RuntimeError: No backend type associated with device type cuda'
      - 'RuntimeError: Function argument device_ids not supported for the selected backend gloo'
    counterexamples:
      - 'distributed_backend=gloo'
      - 'Warning: ProcessGroupGloo does not support setting timeout'
      - 'RuntimeError: Backend Agg does not support show'

  - id: backend-not-built-in
    cause: collective_backend_mismatch
    summary: This build of torch does not have the backend that was asked for.
    advice: Use gloo on CPUs, Windows and macOS, as in TorchConfig(backend="gloo"). nccl needs a CUDA or ROCm build of torch on Linux, and hccl needs import torch_npu.
    match:
      - 'Distributed package doesn.t have \w+ built in'
      - 'Unknown (?:c10d )?backend type'
      - '(?:Invalid|Unknown|Unrecognized) backend:? ?.?(?:gloo|[a-z]ccl|mpi|ucc|xla)'
      - 'NCCL (?:is not available|seems unavailable)'
      - 'Gloo (?:is not available|backend is not)'
      - 'MPI is only included if you build'
      - 'Error: .*(?:nccl|gloo|hccl).? (?:backend )?is not supported(?:$|[.,]| (?:on|in|by) )'
      - 'module .torch\.distributed. has no attribute .init_process_group'
      - 'Error: .*(?:torch\.distributed|Distributed package) is not available'
      - 'Unrecognized backend.*NCCL'
    unless: ['warning']
    examples: ['RuntimeError: Distributed package doesn''t have NCCL built in']
    counterexamples:
      - 'WARNING collective.py:22 -- NCCL seems unavailable. Please install Cupy'
      - 'TypeError: NCCL is not supported for this dtype'
      - 'ValueError: Invalid backend: ''agg2'''

  - id: nccl-not-loaded
    cause: collective_backend_mismatch
    summary: The NCCL library could not be loaded.
    advice: Install NCCL (pip install nvidia-nccl-cu12, or the package for your CUDA) on every node.
    match:
      - '(?:Unable|Failed) to load (?:the )?NCCL (?:library|from path)'
      - 'ImportError: libnccl\.so[.\d]*: cannot open'
    unless: ['(?-i:^[^"]*(?:\bINFO\b|WARNING|Warning:)[^"]*$)']
    examples: ['NCCL operation ncclGetUniqueId(&id) failed: Unable to load NCCL library.']
    counterexamples: ['Found nccl from library libnccl.so.2']

  - id: gloo-no-interface
    cause: collective_network_error
    summary: gloo found no address for its network interface.
    advice: Set GLOO_SOCKET_IFNAME to an interface that exists on every node (ip -br addr), or make the host name resolve.
    match:
      - 'Unable to find (?:address|interface) for'
      - 'makeDeviceFor(?:Hostname|Interface)\(\): unsupported gloo device'
      - 'ss1\.ss_family == ss2\.ss_family'
      - 'gloo/transport/\w+/device\.cc:\d+\] (?:rp|ifa) != nullptr'
      - 'gloo/transport/.*(?:Network is unreachable|No route to host)'
    examples: ['ifa != nullptr. Unable to find address for: eth9']
    counterexamples:
      - 'Warning: Unable to resolve hostname to a (local) address. Using the loopback address as fallback.'

  - id: store-port-taken
    cause: collective_rendezvous_failed
    summary: The rendezvous port is taken.
    advice: Choose a free MASTER_PORT for each job, and end the ranks left over from an earlier run (ss -ltnp shows them).
    match:
      - 'server socket has failed to (?:bind\.|listen on (?:any local network address|provided socket))'
      - 'DistNetworkError.*(?:EADDRINUSE|address already in use)'
      - 'RuntimeError: Address already in use'
      - 'server socket has failed to listen on \[.*(?:already in use|Only one usage)'
      - 'code: -98, name: EADDRINUSE'
    examples:
      - 'DistNetworkError: The server socket has failed to listen on any local network address. port: 29500'
    counterexamples:
      - '[c10d] The server socket cannot be initialized on [::]:29500 (errno: 97 - Address family not supported by protocol).'

  - id: store-bind-warning
    cause: collective_rendezvous_failed
    summary: The rendezvous port is taken.
    advice: Choose a free MASTER_PORT for each job, and end the ranks left over from an earlier run (ss -ltnp shows them).
    vague: true
    only_with: [unknown, collective_rendezvous_failed, collective_stalled]
    match: ['server socket has failed to bind.*(?:already in use|Only one usage)']
    examples:
      - '[c10d] The server socket has failed to bind to [::]:29500 (errno: 98 - Address already in use).'
    counterexamples: ['[c10d] The server socket has started to listen on [::]:29500.']

  - id: store-unreachable
    cause: collective_rendezvous_failed
    summary: A rank could not reach the rendezvous store on rank 0.
    advice: Check that rank 0 is running, that MASTER_ADDR is its address as other nodes see it, and that MASTER_PORT is open.
    match:
      - 'client socket has (?:timed out after|failed to connect to any network address)'
      - 'TCP client failed to connect/validate'
      - 'connect\(\) timed out\. Original timeout'
      - 'Rendezvous(?:Connection|Timeout)Error'
      - 'connection to the C10d store has failed'
      - 'DistNetworkError: (?:The client socket|.*(?:Connection refused|timed out|Name or service))'
      - 'RuntimeError: Connect timeout'
    unless: ['retrying']
    examples:
      - 'DistNetworkError: The client socket has timed out after 5000ms while trying to connect to (192.0.2.1, 29500).'
    counterexamples:
      - '[c10d] The client socket has failed to connect to [localhost]:29500 (errno: 99 - Cannot assign requested address).'

  - id: store-connect-warning
    cause: collective_rendezvous_failed
    summary: A rank could not reach the rendezvous store on rank 0.
    vague: true
    only_with: [unknown, interrupted, terminated, collective_rendezvous_failed]
    match:
      - 'client socket has failed to connect to .*(?:No route to host|timed out|Network is unreachable)'
      - 'network addresses of \(.*\) cannot be retrieved'
    examples:
      - '[c10d] The client socket has failed to connect to n1:29500 (errno: 113 - No route to host).'
    counterexamples:
      - 'The client socket has failed to connect to [::1]:29500 (errno: 97 - Address family not supported by protocol).'

  - id: store-ranks-missing
    cause: collective_rendezvous_failed
    summary: Not every rank arrived at the rendezvous in time.
    match:
      - 'Timed out after \d+ seconds waiting for clients'
      - 'Timed out initializing process group in store based barrier'
      - '(?:RuntimeError|got e(?:rror|xception)): (?:Socket Timeout|wait timeout after)'
      - 'Error: Wait timeout\.?(?:$| +[^ a-z])'
      - 'Unable to meet other processes at the rendezvous store'
      - 'WorkerGroupStartupTimeoutError'
      - 'DistStoreError: '
      - '\[c10d\] waitForInput: .*timed out after'
      - 'Timed out waiting for (?:the )?(?:NCCL ?UniqueID|(?:GLOO )?rendezvous)'
      - 'Unable to get the NCCLUniqueID'
      - 'Horovod.*Timed out waiting for'
      - 'Rendezvous(?:Closed|State)Error'
      - 'Wait timeout for key|Timeout waiting for key'
      - 'While waitForInput, poo?lFD failed'
      - 'Missing rendezvous metadata for group'
    unless:
      - 'retrying'
      - 'reset by peer|Broken pipe|Failed to recv'
    examples:
      - 'DistStoreError: Timed out after 6 seconds waiting for clients. 1/2 clients joined.'
      - '[c10d] While waitForInput, poolFD failed with (errno: 0 - Success).'
    counterexamples: ['Completed store-based barrier for key:store_based_barrier_key:1 with 2 nodes.']

  - id: store-not-configured
    cause: collective_rendezvous_failed
    summary: The rendezvous has no address, rank or world size.
    advice: Let Ray Train set the group up, or set MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE in every worker.
    match:
      - 'Error initializing torch\.distributed using \w+:// rendezvous'
      - 'use_libuv was requested but PyTorch was buil[dt] without'
      - 'No rendezvous handler for'
    examples:
      - 'ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable RANK expected, but not set'
    counterexamples: ['Setting up process group for: env:// [rank=0, world_size=2]']

  - id: store-is-a-stranger
    cause: collective_rendezvous_failed
    summary: What answers on the rendezvous port is not this group's store.
    advice: Check MASTER_ADDR, choose a free MASTER_PORT, and run one version of torch on every node.
    match:
      - 'Error: Stop_waiting response is expected'
      - 'Error: .*Ping failed, invalid value returned from server'
    unless: ['retrying']
    examples: ['RuntimeError: Stop_waiting response is expected']
    counterexamples: ['[c10d] The client socket has connected to [localhost]:29500']

  - id: gloo-mesh
    cause: collective_rendezvous_failed
    summary: The ranks met, but could not connect to each other.
    advice: Set GLOO_SOCKET_IFNAME to the interface that joins the nodes. A host name that resolves to 127.0.x.x makes gloo offer an address that others cannot reach.
    match:
      - 'connectFullMesh failed'
      - 'gloo/transport/\w+/\w+\.(?:cc|h):\d+\] (?:connect |Connect timeout|timed out connecting)'
      - 'gloo/transport/.*(?:SO_ERROR: Connection refused|\] (?:bind|listen): )'
    examples: ['RuntimeError: Gloo connectFullMesh failed with [pair.cc:144] no error']
    counterexamples:
      - '[Gloo] Rank 0 is connected to 1 peer ranks. Expected number of connected peer ranks is : 1'

  - id: gloo-timeout
    cause: collective_timeout
    match:
      - 'failed to pass monitoredBarrier'
      - 'gloo/transport/\S+ (?:Read|Write) timeout'
      - 'Application timeout caused pair closure'
      - 'BroadcastCollectiveTimeoutError'
      - 'One or more tensors were submitted to be reduced.*waiting for remainder'
      - 'Timed out waiting \d+ ?ms for(?: recv| send|$)'
    examples: ['[unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to complete']
    counterexamples:
      - 'init_process_group(timeout=1800)'
      - 'TimeoutError: Timed out waiting 500 ms for the reply'

  - id: gloo-abort
    cause: collective_crash
    summary: An uncaught error in gloo ended the process.
    advice: If the message compares two sizes, the ranks passed different tensors to one collective. Otherwise check GLOO_SOCKET_IFNAME and the other ranks' output.
    vague: true
    match: ['what\(\): .*gloo/']
    unless: ['by peer|Broken pipe|closed|Read error|time(?:d )?out']
    examples: ['what():  [enforce fail at gloo/transport/tcp/pair.cc:446] op.preamble.length <= op.nbytes. 8 vs 4']
    counterexamples: ['what():  [gloo/transport/tcp/pair.cc:534] Connection closed by peer']

  - id: setup-waiting
    cause: collective_stalled
    vague: true
    match:
      - 'Waiting in store based barrier to initialize process group'
      - 'collective operation .* has not been called by all'
      - 'has been waiting for .{0,10}initialize clique.*may be stuck'
    examples:
      - 'Waiting in store based barrier to initialize process group for rank: 0'
      - 'This thread has been waiting for `initialize clique for rank 1` for 10 seconds and may be stuck.'
    counterexamples:
      - 'Added key: store_based_barrier_key:1 to store for rank: 0'
      - 'Thread is unstuck! Warning above was a false-positive.'

  - id: stack-in-setup
    cause: collective_stalled
    summary: A stack dump shows a process waiting in collective setup.
    vague: true
    match: ['(?:^|\s)(?:init_process_group|_new_process_group_helper|[nh]cclCommInitRank\w*) \(\S+\.py:\d+\)']
    examples: ['    init_process_group (torch/distributed/distributed_c10d.py:1)']
    counterexamples: ['  File "a.py", line 1, in init_process_group']

  - id: peer-closed
    cause: collective_peer_lost
    match:
      - 'Connection closed by (?:remote )?peer'
      - 'gloo/transport/\S+ (?:Read error|writev?|Socket (?:unexpectedly )?closed)'
      - 'pair\.cc:\d+\] .*(?:reset by peer|Broken pipe)'
      - '(?:DistNetworkError|DistStoreError|got e(?:rror|xception)|RuntimeError): (?:Connection reset by peer|Broken pipe|Connection was likely closed)'
      - '\[c10d\] (?:recv|send)(?:Value|Bytes|Vector)\w* failed'
      - 'Failed to check the "should dump" flag on TCPStore'
      - 'Horovod has been shut down'
      - 'Failed to recv, got 0 bytes'
      - 'TCPStore server has shut down too early'
      - 'remote process exit(?:ed|ing) or there was a network error'
      - 'ncclRemoteError'
      - 'NCCL communicator was aborted'
      - '(?:NCCL WARN|socketProgress\w*:).*(?:Connection reset by peer|Broken pipe)'
      - 'Received a dump signal (?:from|due to a collective timeout from +rank)'
      - 'Observed flight recorder dump signal from another rank'
      - 'Task /job:\S+ heartbeat timeout'
      - 'tasks are unhealthy \(stopped sending heartbeats'
      - 'cluster check alive failed, /job:\S+ is down'
    unless:
      - 'reconnecting'
      - 'NCCL INFO socketProgress'
    examples:
      - 'RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.1]:4000'
      - 'NCCL WARN socketProgress: Connection closed by remote peer node-b<4000>'
      - 'UNAVAILABLE: Task /job:jax_worker/replica:0/task:3 heartbeat timeout.'
    counterexamples:
      - 'Connection closed by user'
      - 'NCCL INFO comm 0x1 rank 0 nranks 2 - Destroy COMPLETE'
      - 'NCCL INFO socketProgress: Connection closed by remote peer node-b<4000>'
      - '/job:worker/replica:0/task:1 has connected to coordination service.'

  - id: ranks-never-came
    cause: collective_hang
    summary: A rank did not come to a barrier. The message names it.
    match: ['Ranks? [\d, ]+ failed to pass monitoredBarrier', 'joined but didn.t finish collective|didn.t join collective']
    examples: ['RuntimeError: [Rank 0]: Ranks 2 failed to pass monitoredBarrier in 2000 ms']
    counterexamples: ['Rank 2 passed the barrier']
