# NCCL and RCCL (ncclResult_t and their WARN lines), and torch's ProcessGroupNCCL.
rules:
  - id: nccl-shm
    cause: shm_exhausted
    summary: NCCL could not create its shared memory in /dev/shm.
    match:
      - 'failed to (?:extend|allocate) /dev/shm/[nr]ccl'
      - 'Error while (?:creating|attaching to) shared memory segment'
      - 'NCCL WARN .*posix_fallocate failed'
      - 'NCCL WARN.*No space left'
      - 'Error while \w+(?: to)? shared memory segment /dev/shm'
      - 'failed to create shared memory file'
      - 'Could not map /dev/shm'
    examples:
      - 'NCCL WARN Error while creating shared memory segment /dev/shm/nccl-AbC (size 9637888)'
    counterexamples: ['NCCL INFO Channel 00 : 0[0] -> 1[1] via SHM/direct/direct']

  - id: nccl-duplicate-gpu
    cause: collective_duplicate_device
    match:
      - 'Duplicate GPU detected'
      - 'Multiple Ranks are using the same GPU'
    examples: ['Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000']
    counterexamples: ['using GPU 0 to perform barrier as devices used by this process are currently unknown']

  - id: nccl-ranks-disagree
    cause: collective_rendezvous_failed
    summary: The ranks disagree about who is in the group.
    advice: Give every process a rank of its own and the same world size, and every job its own MASTER_PORT.
    match:
      - 'Bootstrap Root ?: (?:mismatch in|rank \d+ of \d+ ranks has already)'
    examples: ['NCCL WARN Bootstrap Root : rank 1 of 8 ranks has already checked in']
    counterexamples: ['NCCL INFO Bootstrap : Using eth0:192.0.2.1<0>']

  - id: nccl-versions
    cause: version_mismatch
    summary: The ranks run different versions of NCCL.
    advice: Use one image, or one build of torch, on every node.
    match: ['Mismatched NCCL version detected']
    examples: ['NCCL WARN Mismatched NCCL version detected : rank 1 version 22705 rank 0 version 22602']
    counterexamples: ['NCCL version 2.21.5+cuda12.4']

  - id: nccl-multicast
    cause: device_init_failed
    vendor: nvidia
    summary: NCCL could not set up NVLink multicast, as happens when the NVSwitch fabric is in a bad state.
    advice: Restart nvidia-fabricmanager and reset that node's GPUs. NCCL_NVLS_ENABLE=0 does without multicast.
    vague: true
    match: ['Failed to bind NVLink SHARP']
    examples: ['NCCL WARN Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152']
    counterexamples: ['NCCL INFO NVLS multicast support is available on dev 0']

  - id: nccl-multi-node-nvlink
    cause: device_init_failed
    vendor: nvidia
    summary: NCCL found NVLink between the nodes, but could not share memory over it.
    advice: Check that nvidia-imex runs, and that the job can open a channel in /dev/nvidia-caps-imex-channels (in Kubernetes, through a ComputeDomain). NCCL_MNNVL_ENABLE=0 uses the network instead.
    match: ['MNNVL \(cliqueSize \d+\) is available but not (?:working|supported)']
    examples: ['NCCL WARN MNNVL (cliqueSize 72) is available but not working on this system.']
    counterexamples: ['NCCL INFO MNNVL 1 cliqueId 7ffe cliqueSize 72 cliqueRank 3']

  - id: nccl-nvlink-without-p2p
    cause: device_init_failed
    vendor: nvidia
    summary: Two GPUs are joined by NVLink, but the driver allows no transfers between them.
    advice: Check nvidia-smi nvlink -s and the Fabric section of nvidia-smi -q on that node, then reset its GPUs or drain it. NCCL_IGNORE_DISABLED_P2P=1 carries on more slowly.
    match: ['P2P is disabled between NVLINK connected GPUs']
    examples: ['NCCL WARN P2P is disabled between NVLINK connected GPUs 1 and 0.']
    counterexamples: ['NCCL INFO P2P is disabled between connected GPUs 1 and 0.']

  - id: nccl-locked-memory
    cause: collective_network_error
    summary: InfiniBand could not register memory.
    advice: Set ulimit -l unlimited for Ray (in Docker, --ulimit memlock=-1; in Kubernetes, the IPC_LOCK capability).
    match:
      - 'Call to ibv_(?:reg_mr\w*|create_(?:cq|qp)) failed'
      - 'UCX +ERROR ibv_reg_mr'
    examples: ['NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory']
    counterexamples: ['NCCL INFO NET/IB : Using [0]mlx5_0:1/IB']

  - id: nccl-infiniband
    cause: collective_network_error
    summary: An InfiniBand or RoCE transfer failed.
    advice: Check the links on both ends (ibstat), and NCCL_IB_HCA and NCCL_IB_GID_INDEX. NCCL_IB_DISABLE=1 shows whether sockets work.
    match:
      - 'Got completion (?:from peer|with (?:error|status))'
      - 'Call to ibv_(?:modify_qp|post_\w+|alloc_pd|poll_cq) failed'
      - 'NET/IB ?: .*(?:async fatal event|fatal error)'
      - 'NET/OFI .*completed with error'
      - 'IBV_WC_RETRY_EXC_ERR'
      - 'Transport retry count(?:er)? exceeded'
      - 'NET/OFI .*Unable to (?:register|insert)'
      - 'NET/IB ?: .*(?:incompatible|link type)'
      - 'NET/IB ?: (?:Got CQE with error|The error is fatal)'
      - 'communicator encountered a fatal error'
      - 'NET/IB ?: mlx5dv_create_qp failed'
      - 'UCX +ERROR .*(?:Destination is unreachable|no active messages transport)'
      - 'gloo/transport/ibverbs/.*IBV_WC_SUCCESS'
    unless: ['NCCL INFO (?:Call to ibv_|NET/IB ?: [^\[]*(?:incompatible|link type))']
    examples:
      - 'NCCL WARN NET/IB : Got completion from peer 192.0.2.1<4000> with error 12, opcode 0, len 0, vendor err 129'
      - 'NCCL WARN NET/IB: Got CQE with error (devIndex=0, req=0x1)'
    counterexamples:
      - 'NCCL INFO NET/IB : No device found.'
      - 'NCCL WARN Failed to open libibverbs.so[.1]'
      - 'NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, retrying'

  - id: nccl-no-peer-access
    cause: collective_network_error
    summary: NCCL tried direct access between two GPUs that have none.
    advice: Set NCCL_P2P_DISABLE=1 or NCCL_CUMEM_ENABLE=0 in the runtime env's env_vars. nvidia-smi topo -p2p r shows which GPUs can reach each other.
    match: ['Cuda failure (?:217 )?.peer access is not supported']
    examples: ['Cuda failure 217 ''peer access is not supported between these two devices''']
    counterexamples: ['NCCL INFO P2P is disabled between connected GPUs 0 and 1.']

  - id: nccl-no-interface
    cause: collective_network_error
    summary: NCCL found no usable network interface.
    advice: Set NCCL_SOCKET_IFNAME to an interface that exists on every node (ip -br addr), in the runtime env's env_vars so that workers get it.
    match:
      - 'no (?:socket|usable listening) interface found'
      - 'NET/Socket ?: no interface found'
      - 'Error: network \w+ not found'
      - 'Failed to initialize any NET plugin'
      - 'is neither AF_INET'
      - 'Could not find (?:any )?(?:socket )?interface'
      - 'No interface found in the same subnet'
      - 'verify NCCL_\w*IFNAME'
      - 'NCCL WARN Could not find NET with id'
      - 'NCCL WARN Net ?: error encountered when getting address info'
    examples:
      - 'NCCL WARN Bootstrap : no socket interface found'
      - 'ncclSocketInit: connecting to address with family 0 is neither AF_INET(2) nor AF_INET6(10)'
      - 'NCCL WARN no device found matching eth9, verify NCCL_OOB_NET_IFNAME'
    counterexamples:
      - 'NCCL INFO NET/Plugin : No plugin found (libnccl-net.so), using internal implementation'

  - id: nccl-unreachable
    cause: collective_network_error
    summary: NCCL could not reach a peer's address.
    match:
      - '(?:socket(?:Start|Poll)Connect\w*|NCCL WARN (?:Net : )?(?:Call to )?Connect).*(?:No route to host|Network is unreachable|timed out|Software caused connection abort)'
      - 'Net ?: (?:Socket creation failed|Call to (?:bind|listen|accept) failed)'
      - 'NCCL WARN Call to (?:bind|listen|getsockname) failed'
      - 'socketProgress\w*:.*(?:timed out|No route to host)'
      - 'Message truncated ?: receiv(?:ed|ing) \d+ bytes'
      - 'NCCL WARN.*connect to \S+ (?:failed|returned).*(?:No route to host|unreachable|timed out)'
      - 'socketFinalizeAccept: wrong type'
    # RAS only monitors a job, which runs without it.
    unless: ['retrying', ' ras/\w+\.cc:']
    examples: ['socketStartConnect: Connect to 172.17.0.1<40000> failed : No route to host']
    counterexamples: ['NCCL INFO Call to connect returned Connection refused, retrying']

  - id: nccl-link-warning
    cause: collective_network_error
    summary: A network port that NCCL uses reported an error.
    only_with: [collective_timeout, collective_peer_lost, collective_network_error]
    match:
      - 'NET/IB ?: .*Got (?:non-fatal )?async (?:error )?event.*(?:port error|catastrophic)'
      - 'NET/IB ?: No IP interface found'
    examples: ['NCCL WARN NET/IB : mlx5_2:1 Got async event : port error']
    counterexamples: ['NCCL WARN NET/IB : Got async event : port active']

  - id: nccl-skipped
    cause: collective_network_error
    summary: NCCL could not open a network device, or a stranger connected to its port.
    vague: true
    only_with: [collective_network_error]
    match:
      - 'Call to ibv_(?:open_device|query_\w+|get_device_list) failed'
      - 'socketFinalizeAccept: wrong magic'
      - 'NET/OFI .*(?:Unable to|Couldn.t) open'
    examples: ['NCCL WARN Call to ibv_open_device failed']
    counterexamples: ['NCCL INFO NET/IB : No device found.']

  - id: nccl-refused
    cause: collective_network_error
    summary: A peer refused NCCL's connection.
    vague: true
    match:
      - '(?:socket(?:Start|Poll)Connect|NCCL WARN (?:Net : )?(?:Call to )?Connect).*(?:refused|exceeded (?:retries|error retry))'
      - 'connect to \S+ returned .*exceeded error retry count'
    unless: ['retrying']
    examples:
      - 'socketStartConnect: Connect to 192.0.2.1<40000> failed : Connection refused'
      - 'ncclOsSocketConnectCheck: connect to 192.0.2.1<4000> returned Connection refused, exceeded error retry count after 35 attempts'
    counterexamples: ['socketPollConnect: connect returned Connection refused, retrying (1/34)']

  - id: nccl-teardown-after-timeout
    cause: collective_timeout
    summary: NCCL's watchdog ended the process because a collective timed out.
    fatal: true
    match:
      - 'terminated with exception: .*Watchdog caught collective operation timeout'
      - 'watchdog got stuck for \d+ seconds'
      - 'Heartbeat monitor timed out'
    examples:
      - 'watchdog thread terminated with exception: [Rank 1] Watchdog caught collective operation timeout'
    counterexamples: ['TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC: 600']

  - id: nccl-first-timeout
    cause: collective_timeout
    summary: The group's first collective timed out, so its ranks may never have been connected.
    advice: Rerun with NCCL_DEBUG=INFO. Check that NCCL_SOCKET_IFNAME names an interface that joins all nodes, and that every rank got that far. NCCL_IB_DISABLE=1 and NCCL_P2P_DISABLE=1 narrow it down.
    match: ['collective operation timeout: WorkNCCL\(SeqNum=1,']
    examples: ['[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=BROADCAST)']
    counterexamples: ['[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=12, OpType=BROADCAST)']

  - id: nccl-timeout
    cause: collective_timeout
    match:
      - 'caught collective operation timeout'
      - 'ran for \d+ milliseconds before timing out'
      - 'Timeout at NCCL work'
      - 'NCCL timeout in'
      - 'Exception \(either an error or timeout\) detected by watchdog'
      - 'WorkNCCL\(.*timed out'
      - 'NCCL operation timed? ?out'
      - 'Timeout waiting for NCCL'
      - 'Work \S+ timed out in blocking wait'
      - 'dump signal due to a collective timeout from this local rank'
      - 'NCCL future timeout'
    examples:
      - '[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, Timeout(ms)=600000)'
      - 'Received a dump signal due to a collective timeout from this local rank'
    counterexamples: ['ProcessGroupNCCL initialization options: TIMEOUT(ms): 600000']

  - id: nccl-teardown
    cause: collective_timeout
    summary: torch's watchdog ended the process because a collective failed or timed out.
    fatal: true
    vague: true
    yields_to: [collective_peer_lost]
    match:
      - 'we are taking the entire process down'
      - 'Some [NH]CCL operations have failed or timed out'
    examples: ['To avoid data inconsistency, we are taking the entire process down.']
    counterexamples: ['ProcessGroupNCCL destructor entered']

  - id: nccl-system-error
    cause: collective_network_error
    summary: A system call failed in NCCL, most often on a socket or InfiniBand.
    advice: Rerun with NCCL_DEBUG=INFO; the first NCCL WARN line names the call. Check NCCL_SOCKET_IFNAME and the size of /dev/shm.
    vague: true
    match:
      - 'ncclSystemError'
      - 'NCCL.*unhandled system error'
      - 'NCCL_ERROR_SYSTEM_ERROR'
      - 'NCCL WARN (?:NET/Socket ?: socket progress error|UDS: .*failed)'
      - 'Proxy Call to rank \d+ failed \(Connect'
      - 'Failed to execute operation Connect from rank \d+, retcode 2\b'
      - 'progressing operation=Connect, res=2\b'
    examples: ['ncclSystemError: System call (e.g. socket, malloc) or external library call failed']
    counterexamples: ['NCCL INFO Init COMPLETE']

  - id: nccl-unexplained
    cause: unknown
    summary: NCCL failed without saying why.
    advice: Rerun with NCCL_DEBUG=INFO, and pass the output of every rank to rayvitals explain.
    match:
      - 'nccl(?:UnhandledCudaError|InternalError|InvalidUsage|InvalidArgument)'
      - 'NCCL (?:error|failure|operation).*(?:unhandled cuda error|internal error|invalid usage)'
      - 'Error: NCCL error'
      - 'NCCL WARN \[Proxy Service \d+\] Failed to execute'
      - 'NCCL_ERROR_(?:UNHANDLED_CUDA|INTERNAL|INVALID_USAGE)'
      - 'failure detected by watchdog at work'
    examples:
      - 'ncclUnhandledCudaError: Call to CUDA function failed.'
      - 'XlaRuntimeError: NCCL operation ncclGroupEnd() failed: unhandled cuda error'
    counterexamples: ['NCCL version 2.21.5+cuda12.4']
