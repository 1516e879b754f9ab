# Ascend: ACL's return codes, CANN's E-codes, HCCL and torch_npu.
vendor: ascend
rules:
  - id: acl-hardware
    cause: device_hardware_fault
    summary: The NPU reported a memory or link fault, or stopped answering.
    stands_alone: true
    match:
      - '(?:(?:err(?:or)? ?|ret)code|error|\bret|(?:runtime|failed,) result)(?: is)?[ :=\[]+(?:50701[03]|50705[3-6])\b'
      - 'ACL_ERROR_RT_(?:LOST_HEARTBEAT|(?:SUSPECT_)?DEVICE_MEM_ERROR|HBM_MULTI_BIT_ECC_ERROR|LINK_ERROR)'
      - '(?-i:\b(?:UCE|SUSPECT MEM|HCCS LINK|UB LINK) ERROR)'
      - 'HBM MULTI BIT ECC ERROR'
      - '(?:device|task scheduler) (?:lost heartbeat|heartbeat (?:is )?lost)'
      - 'reason=\[lost heartbeat'
      - 'task scheduler loses the heartbeat'
    examples:
      - 'RuntimeError: npuSynchronizeDevice: HBM MULTI BIT ECC ERROR, error code is 507054'
      - 'RuntimeError: npuSynchronizeDevice: HCCS LINK ERROR'
    counterexamples:
      - 'REDUCE ERROR is small'
      - 'step 507054 done'
      - 'Result: 507010'

  - id: acl-versions
    cause: device_driver_mismatch
    summary: The Ascend driver, CANN and torch_npu do not match.
    advice: Install the driver, firmware, CANN and torch_npu of one row of Ascend's compatibility table.
    match:
      - '(?:driver|CANN)(?: package)? version.*(?:does not match|is not compatible|mismatch|is too (?:low|old))'
      - 'lib(?:ascend\w*|runtime|hccl)\.so: undefined symbol'
    unless: ['warning|CUDA|NVML']
    examples: ['ImportError: libascend_hal.so: undefined symbol: halGetChipInfo']
    counterexamples: ['CANN version 8.0.RC2']

  - id: hccl-versions
    cause: version_mismatch
    summary: The ranks run different versions of CANN.
    advice: Use one image, or one release of CANN, on every node.
    match: ['\bEI0008\b']
    examples: ['EI0008: The CANN versions are inconsistent.']
    counterexamples: ['CANN version 8.1']

  - id: acl-forked
    cause: device_forked
    match: ['Cannot re-?initialize NPU in forked subprocess']
    examples: ['RuntimeError: Cannot re-initialize NPU in forked subprocess.']
    counterexamples: ['Process ForkServerProcess-2:']

  - id: acl-soc
    cause: device_arch_mismatch
    advice: Install the CANN kernels package and the torch_npu release for this chip (npu-smi info names it).
    match:
      - 'Unsupported soc version'
      - 'soc ?version \S+ is (?:invalid|not support)'
      - 'binary_info_config\.json.*(?:fail|not exist)'
    examples: ['RuntimeError: Unsupported soc version: Ascend910_9391']
    counterexamples: ['soc version: Ascend910B2']

  - id: acl-busy
    cause: device_busy
    advice: Another process or container holds the NPU. Find it with npu-smi info, and give each container its own devices.
    match:
      - 'EL0005\b'
      - 'because the device is used'
      - 'Resource_Busy'
    examples: ['dcmi model initialized failed, because the device is used. ret is -8020']
    counterexamples: ['No running processes found in NPU 0']

  - id: acl-oom
    cause: device_oom
    match:
      - 'NPU out of memory\. (?:Tried|NPUWorkspace|Allocation|device id)'
      - 'Error: NPU out of memory'
      - '(?:(?:err(?:or)? ?|ret)code|error|\bret|(?:runtime|failed,) result)(?: is)?[ :=\[]+2070(?:01|05|18)\b'
      - 'ACL_ERROR_RT_(?:MEMORY_ALLOCATION|DEVICE_OOM)'
      - '\b(?:EL0004|EI0011)\b'
      - 'Failed to (?:allocate|apply for) memory.*Available memory is insufficient'
      - 'halMemAlloc failed'
      - 'rtMalloc.*(?:out of memory|207001)'
      - 'Tried to allocate [\d.]+ [KMG]iB \(NPU'
      - 'HCCL_E_OOM'
      - 'The memory on the device is exhausted'
    examples:
      - 'RuntimeError: NPU out of memory. Tried to allocate 2.00 GiB (NPU 3; 60.97 GiB total capacity'
      - 'NPU function error: aclrtMalloc, error code is 207018'
      - 'Malloc device memory failed, size[1024], ret[207001]'
      - 'EI0011: Failed to allocate 1024 bytes of NPU memory.'
    counterexamples: ['207001 samples']

  - id: acl-kernel-fault
    cause: device_kernel_fault
    match:
      - '(?:(?:err(?:or)? ?|ret)code|error|\bret|(?:runtime|failed,) result)(?: is)?[ :=\[]+5070(?:1[145678]|3[456]|4[2-59]|50)\b'
      - 'ACL_ERROR_RT_(?:AICORE|AICPU|VECTOR_CORE)_(?:EXCEPTION|TIMEOUT|TRAP)'
      - '\b(?:aicore|aivec|aicpu|vector core)(?: kernel)? (?:execution is abnormal|(?:error )?exception|execution time[sd] out|timeout)'
      - 'DDR address of the MTE instruction is out of range'
      - 'there is an (?:aicore|aivec|fftsplus \w+) error'
      - 'Aicore kernel execute failed'
      - '\bE39999\b.*aicpu'
      - '\[Error\]: Model execution failed'
      - '(?:aicore|vector core) trap (?:read|write) out-of-bounds'
    examples: ['ACL stream synchronize failed, error code:507015']
    counterexamples: ['AICore(%) 87']

  - id: acl-wrong-index
    cause: device_not_visible
    summary: The process sees no NPU, or not the one that it asked for.
    advice: 'Ask Ray for resources={"NPU": 1}, count devices from 0 inside the worker (Ray sets ASCEND_RT_VISIBLE_DEVICES), and mount /dev/davinci* into the container.'
    match:
      - '(?:(?:err(?:or)? ?|ret)code|error|\bret|(?:runtime|failed,) result)(?: is)?[ :=\[]+(?:107001|207004)\b'
      - 'ACL_ERROR_RT_(?:INVALID_DEVICEID|NO_DEVICE)'
      - 'Set device failed, invalid device'
      - '\[Error\]: Invalid device ID'
      - 'Torch not compiled with NPU enabled'
      - 'No NPUs? (?:are|is) available'
      - 'Expected one of cpu, cuda.*device string: npu'
      - 'module .torch. has no attribute .npu\b'
      - 'input (?:error )?deviceId:? ?\d+ is err'
      - 'valid device range is \['
      - 'ProcessGroupHCCL is only supported with NPUs'
      - 'Error: .*NPU (?:device )?is not available'
    examples: ['NPU function error: c10_npu::SetDevice(device_id), error code is 107001']
    counterexamples: ['ASCEND_RT_VISIBLE_DEVICES=0']

  - id: hccl-duplicate-device
    cause: collective_duplicate_device
    match:
      - 'same physical device ID'
      - '(?:device ?(?:id|ip)|devicePhyId)\W+[\d.]+\W+(?:is )?(?:repeated|duplicate|already exist)'
    examples: ['EI0015: There are ranks with the same physical device ID']
    counterexamples: ['physical device ID 3']

  - id: hccl-rendezvous
    cause: collective_rendezvous_failed
    summary: The HCCL ranks did not all connect.
    advice: Check that every rank started and that HCCL_IF_BASE_PORT's range is free. If ranks start far apart, raise HCCL_CONNECT_TIMEOUT.
    match:
      - '\b(?:EI00(?:0[46]|1[4579]|20)|EJ000[123])\b'
      - 'Getting socket times out'
      - 'Failed to initialize the HCCP process'
      - 'topo exchange (?:server|agent).*time ?out'
      - 'listen on ip\[.*port\[\d+\] fail'
      - 'wait socket establish timeout'
      - 'Wait links establish completed failed'
      - 'LINK_ERROR_INFO'
      - 'Failed to bind the IP port'
      - 'ranktable.*(?:invalid|check failed)'
      - 'HCCL.*port.*(?:already been bound|already in use)'
      - 'CONNECT TIMEOUT DETECT RESULT'
    unless: ['\[(?:INFO|DEBUG|WARNING)\] HCCL\(\d']
    examples:
      - 'EI0006: Getting socket times out. Reason: The remote does not initiate a connect request.'
      - '[HcclSocket][Listen] listen on ip[192.0.2.1] and specific port[16666] fail.'
    counterexamples: ['HCCL_CONNECT_TIMEOUT=1200']

  - id: hccl-network
    cause: collective_network_error
    summary: HCCL's network failed.
    advice: Check each NPU's link and address with hccn_tool, and HCCL_SOCKET_IFNAME or HCCL_IF_IP.
    match:
      - '\bEI00(?:09|10|13|18)\b'
      - 'HCCL_E_(?:NETWORK|(?:ROCE|TCP)_(?:TRANSFER|CONNECT))'
      - 'cqe (?:error|err) status'
      - 'error CQE occurred'
      - 'link (?:status )?(?:is )?down.*(?:hccl|npu)'
      - 'HCCL.*(?:get host ip fail|no (?:valid|available) (?:net|interface))'
      - 'HCCL function error.*error code is (?:1[1-4]|19)\b'
    unless: ['\[(?:INFO|DEBUG|WARNING)\] HCCL\(\d']
    examples: ['EI0013: An error CQE occurred during operator execution.']
    counterexamples: ['HCCL_SOCKET_IFNAME=eth0']

  - id: hccl-timeout
    cause: collective_timeout
    advice: Look at the rank that did not report the timeout. If a step really takes this long, raise HCCL_EXEC_TIMEOUT.
    match:
      - '\bEI0002\b'
      - 'wait execution of the Notify register times out'
      - 'HCCL_E_TIMEOUT'
      - '(?:error code|error)(?: is)?[ :=]+507048\b'
      - 'fftsplus (?:task )?timeout'
      - 'stuck notify'
      - 'notify wait.*time ?out'
      - 'HCCL.*ran for \d+ milliseconds'
      - 'timeout occurs when the Notify register waits|Communication operator execution waiting times out'
    unless: ['\[(?:INFO|DEBUG|WARNING)\] HCCL\(\d']
    examples:
      - 'EI0002: The wait execution of the Notify register times out.'
      - 'hccl fftsplus task timeout occurred during task execution'
    counterexamples: ['HCCL_EXEC_TIMEOUT=1800']

  - id: acl-stream-timeout
    cause: collective_timeout
    summary: An NPU stream did not finish in time, as when a collective waits for a rank.
    vague: true
    match:
      - '(?:error code|result)(?: is)?[ :=]+507046\b'
      - 'EE1002\b.*Stream synchronize timeout'
    examples: ['NPU warning, error code is 507046']
    counterexamples: ['step 507046 done']

  - id: hccl-setup-failed
    cause: collective_rendezvous_failed
    summary: HCCL could not create its communicator.
    advice: The first ERROR line in ~/ascend/log on each node says why.
    vague: true
    match:
      - '(?:hcclCommInit\w*|HcclGetRootInfo)\b.*(?:error code|fail)'
      - 'Transport init error! createLink'
    examples: ['HCCL function error: hcclCommInitRootInfoConfig(numRanks), error code is 1']
    counterexamples: ['HcclCommInitRootInfo success']

  - id: hccl-peer-gone
    cause: collective_peer_lost
    match:
      - 'HCCL_E_REMOTE'
      - 'SUSPECT REMOTE ERROR'
      - 'error code(?: is)?[ :]+507057\b'
      - 'Heartbeat Lost Occurred'
    examples: ['SUSPECT REMOTE ERROR, error code is 507057']
    counterexamples: ['HCCL heartbeat started']

  - id: acl-init
    cause: device_init_failed
    summary: The Ascend runtime would not initialise.
    advice: Run npu-smi info on that node, source CANN's set_env.sh before ray start, and read ~/ascend/log. If other nodes work, drain this one.
    vague: true
    match:
      - '(?:(?:err(?:or)? ?|ret)code|error|\bret|(?:runtime|failed,) result)(?: is)?[ :=\[]+(?:507033|507008|507899)\b'
      - '(?:error code is|failed, result =) 50000[01]\b'
      - 'ACL_ERROR_RT_DEV_SETUP_ERROR'
      - 'TsdOpen failed'
      - '(?:aclInit|aclrtSetDevice|rtSetDevice|aclrtGetDeviceCount)\b.*(?:fail|error code)'
      - 'dcmi (?:module|model) initialized? failed'
      - 'Error: lib(?:hccl|ascendcl|ascend_hal)\.so: cannot open'
      - 'GEInitialize failed'
      - 'Failed to open device'
      - 'open device \d+ failed'
      - 'drvRet=87\b'
      - '\bE3900[67]\b'
      - '\[Error\]: Failed to (?:start the device|obtain the SOC version)'
      - 'Error: (?:Ascend|NPU).{0,30} init\w* failed'
    unless: ['\[(?:INFO|DEBUG|WARNING)\] [A-Z]+\(\d|/dev/(?:video|dri|snd|input|tty)']
    examples: ['RuntimeError: Initialize: NPU function error: aclInit, error code is 507008']
    counterexamples:
      - 'aclInit success'
      - 'Result: 500000'
      - 'Failed to open device /dev/video0'

  - id: acl-unexplained
    cause: unknown
    summary: An Ascend call failed, and the log does not say why.
    advice: Rerun with ASCEND_LAUNCH_BLOCKING=1, and pass ~/ascend/log to rayvitals explain.
    match:
      - 'NPU function error: .*error code is \d+'
      - 'The Inner error is reported as above'
      - 'HCCL (?:function )?error(?: in)?:'
      - '\) ERR0\d{4} (?:PTA|OPS|DIST) call \w+ api failed'
      - '(?-i:\[ERROR\] HCCL\(\d+)'
      - 'ACL stream synchronize failed'
      - '(?-i:\bE[EHIZ]9999\b): Inner Error'
      - '\bEI0012\b'
      - '\brt\w+ execute failed, reason='
    unless: ['Warning:']
    examples: ['NPU function error: aclrtSynchronizeStream, error code is 507001']
    counterexamples: ['ERR99999 UNKNOWN application exception']
