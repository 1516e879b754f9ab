# torch, TensorFlow and JAX, where they speak for themselves and not for a device library.
# A log level rules out only a line with no quoted file name: a flattened log has its tracebacks on that line too.
rules:
  - id: torch-descriptors
    cause: resource_limit
    summary: A DataLoader ran out of file descriptors.
    advice: Raise ulimit -n, or call torch.multiprocessing.set_sharing_strategy("file_system").
    match: ['received 0 items of ancdata']
    examples: ['RuntimeError: received 0 items of ancdata']
    counterexamples: ['received 0 items']

  - id: torch-host-memory
    cause: host_alloc_failed
    match:
      - 'DefaultCPUAllocator: (?:can.t allocate|not enough) memory'
      - 'unable to mmap \d+ bytes.*Cannot allocate'
      - 'OOM when allocating tensor.*by allocator (?:cpu|mklcpu)'
      - 'RESOURCE_EXHAUSTED: Out of memory allocating \d+ bytes'
      - 'Error: Not enough host memory'
      - 'pin memory failed, host out of memory'
    examples:
      - 'DefaultCPUAllocator: can''t allocate memory: you tried to allocate 4000000000000 bytes.'
      - 'XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 1024 bytes.'
    counterexamples: ['Allocation of 1048576000 exceeds 10% of free system memory.']

  - id: framework-device-oom
    cause: device_oom
    match:
      - 'OOM when allocating tensor'
      - 'RESOURCE[_ ]EXHAUSTED: (?:Out of memory|Failed to allocate|Error allocating device|.*Ran out of memory in memory space|.*Attempting to (?:allocate|reserve))'
      - 'ResourceExhaustedError: .*(?:failed to allocate|OOM|Graph execution)'
      - 'Ran out of memory in memory space (?:hbm|vmem)'
      - 'Dst tensor is not initialized'
      - '(?:MPS backend|XPU) out of memory'
      - 'Allocator \(GPU_\d+_bfc\) ran out of memory'
      - 'BFCArena.*Failed to allocate memory for requested'
      - 'PT_DEVMEM Allocation failed'
      - '_OUT_OF_DEVICE_MEMORY'
      - 'Available memory of \d+ is smaller than requested bytes'
    unless:
      - 'by allocator (?:cpu|mklcpu)'
      - 'freed_by_count'
      - 'Out of memory allocating \d+ bytes\.|pinned host|host memory'
    examples:
      - 'XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.'
      - 'Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB'
      - 'RuntimeError: UR backend returns:39 (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)'
    counterexamples: ['RESOURCE_EXHAUSTED: Received message larger than max']

  - id: tensorflow-allocator-warning
    cause: device_oom
    only_with: [device_init_failed, device_oom, native_crash, unknown]
    match: ['failed to allocate [\d.]+[KMG]?i?B? \(\d+ bytes\)']
    examples: ['failed to allocate 2.1G (2254857830 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY']
    counterexamples: ['Created device with 14000 MB memory']

  - id: jax-tpu-busy
    cause: device_busy
    advice: One process at a time can use a TPU or an HPU. End the other one, and ask Ray for that resource.
    match:
      - 'TPU is already in use by'
      - 'open\(/dev/(?:accel|vfio/)\d+\).*Device or resource busy'
      - 'Device acquire failed'
    examples: ['ABORTED: The TPU is already in use by process with pid 12.']
    counterexamples: ['TPU available: False']

  - id: xpu-lost
    cause: device_hardware_fault
    match: ['(?:UR|ZE)_RESULT_ERROR_DEVICE_LOST']
    examples: ['RuntimeError: UR backend returns:20 (UR_RESULT_ERROR_DEVICE_LOST)']
    counterexamples: ['UR_RESULT_SUCCESS']

  - id: framework-forked
    cause: device_forked
    match:
      - 'Cannot re-?initialize (?:XPU|MTIA|HPU|MLU) in forked subprocess'
      - 'can.t create new processes if CUDA is already initialized'
      - 'CUDA has been initialized before the .notebook_launcher'
    examples: ['RuntimeError: Cannot re-initialize XPU in forked subprocess.']
    counterexamples: ['RuntimeWarning: os.fork() was called.']

  - id: xla-collective-timeout
    cause: collective_timeout
    fatal: true
    match: ['Termination timeout for .* exceeded\. Exiting']
    examples: ['Termination timeout for `all reduce` of 40 seconds exceeded. Exiting to ensure a consistent program state.']
    counterexamples: ['This thread has been waiting for 10 seconds and may be stuck']

  - id: framework-no-device
    cause: device_not_visible
    match:
      - 'Unknown backend:? .?(?:gpu|cuda|tpu).? requested'
      - 'Error: Unable to initialize backend.*(?:No visible|not in the list of known)'
      - 'Cannot assign a device for operation'
      - 'Could not satisfy explicit device specification'
      - 'Torch not compiled with \w+ enabled'
      - 'Error: .*No visible (?:GPU|TPU) devices'
      - 'Error: .*no supported devices found for platform'
      - 'Error: No (?:supported )?accelerator\b.*available'
    unless:
      - 'with (?:CUDA|NPU) enabled'
      - '(?-i:^[^"]*(?:\bINFO\b|WARNING|Warning:)[^"]*$)'
    examples:
      - 'RuntimeError: Unknown backend: ''gpu'' requested, but no platforms that are instances of gpu are present.'
      - 'XlaRuntimeError: FAILED_PRECONDITION: No visible GPU devices.'
    counterexamples:
      - 'No GPU/TPU found, falling back to CPU.'
      - 'INFO Unable to initialize backend ''cuda'': RuntimeError: No visible GPU devices.'

  - id: jax-backend
    cause: device_init_failed
    vague: true
    match:
      - 'Error: Unable to initialize backend'
      - 'Error: .*TPU initialization failed'
      - 'Error: Requested backend \w+, but it failed to initialize'
    examples: ['RuntimeError: Unable to initialize backend ''cuda'': INTERNAL']
    counterexamples: ['INFO: Unable to initialize backend ''tpu'': libtpu.so not found']

  - id: jax-rendezvous
    cause: collective_rendezvous_failed
    match:
      - 'DEADLINE_EXCEEDED: Barrier timed out'
      - 'Deadline Exceeded.*RegisterTask'
      - 'RPC: /\S*CoordinationService/RegisterTask'
      - 'DEADLINE_EXCEEDED: Connect\(\) timed out'
      - 'Error: .*Failed to connect to the tracker'
      - 'Failed to start tracker, timeout'
      - 'rabit/\S+ .*Socket Connect Error'
    examples:
      - 'DEADLINE_EXCEEDED: Barrier timed out. Id: PjRT_Client_Connect'
      - 'XGBoostError: Failed to connect to the tracker.'
    counterexamples: ['Connected to distributed JAX controller']

  - id: framework-collective-timeout
    cause: collective_timeout
    vague: true
    match:
      - 'StartAbort DEADLINE.EXCEEDED'
      - 'Collective has timed out'
      - 'DeepEP error: (?:CPU recv )?timeout'
    examples: ['BaseCollectiveExecutor::StartAbort DEADLINE_EXCEEDED: Deadline Exceeded']
    counterexamples: ['BaseCollectiveExecutor::StartAbort Out of range: End of sequence']

  - id: jax-peer-lost
    cause: collective_peer_lost
    fatal: true
    match: ['Terminating process because the (?:JAX distributed|coordinat\w+) service detected']
    examples: ['Terminating process because the JAX distributed service detected fatal errors.']
    counterexamples: ['Coordination agent has successfully connected.']
