# NVML (nvmlReturn_t), nvidia-smi and the container toolkit.
vendor: nvidia
rules:
  - id: nvml-gpu-lost
    cause: device_hardware_fault
    summary: The GPU is lost or needs a reset.
    stands_alone: true
    match:
      - 'GPU is lost'
      - 'NVML_?Error_(?:Gpu_?Is_?Lost|Reset_?Required|Irq_?Issue|Insufficient_?Power|Corrupted_?Inforom)'
      - 'GPU requires (?:reset|restart)'
      - 'Unable to determine the device handle for GPU'
      - 'GPU.*\bERR! +ERR!'
      - 'Remapping Failure Occurred +: Yes'
      - 'ERROR_(?:GPU_IS_LOST|RESET_REQUIRED)'
    examples:
      - 'Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error'
      - 'failed to get remapped rows: ERROR_GPU_IS_LOST'
    counterexamples: ['Reset Required : No']

  - id: nvml-version
    cause: device_driver_mismatch
    summary: The NVIDIA libraries differ from the loaded kernel driver.
    advice: The driver was upgraded under a running system. Drain the node and reboot it.
    stands_alone: true
    match:
      - 'Driver/library version mismatch'
      - 'NVML_?Error_Lib_?Rm_?Version_?Mismatch'
      - 'RM has detected an NVML/RM version mismatch'
      - 'NVRM: API mismatch'
      - 'Failed to initialize NVML: Function Not Found'
    examples: ['Failed to initialize NVML: Driver/library version mismatch']
    counterexamples: ['NVML library version: 535.104']

  - id: nvml-function-missing
    cause: device_driver_mismatch
    summary: The NVIDIA driver is older than the NVML bindings that call it.
    vague: true
    match:
      - 'NVMLError_(?:FunctionNotFound|ArgumentVersionMismatch): '
    unless: ['\b(?:DEBUG|INFO|WARNING)\b']
    examples: ['pynvml.NVMLError_FunctionNotFound: Function Not Found']
    counterexamples: ['WARNING no GPU metrics: NVMLError_FunctionNotFound: Function Not Found']

  - id: nvml-init
    cause: device_init_failed
    summary: NVML would not initialise, so the process cannot use this node's GPUs.
    advice: Drain that node, and run nvidia-smi on it and in the container. If only the container fails, it has lost its devices (as after systemctl daemon-reload), so restart it. Otherwise reload the driver or reboot.
    stands_alone: true
    match:
      - 'Can.t initialize NVML'
      - 'Failed to initialize NVML: (?:Unknown Error|Insufficient Perm|GPU access blocked)'
    examples: ['UserWarning: Can''t initialize NVML']
    counterexamples: ['    warnings.warn("Can''t initialize NVML")']

  - id: nvml-error
    cause: device_init_failed
    summary: NVML could not reach the NVIDIA driver.
    match:
      - 'NVML_?Error_(?:Unknown|Uninitialized|Driver_?Not_?Loaded|No_?Permission|Operating_?System)'
      - 'nvmlInit\w*\(\) failed'
      - 'NVML_SUCCESS == .*nvmlInit'
      - 'NVIDIA-SMI has failed because it couldn.t communicate'
      - 'nvidia-container-cli: (?:initialization|device|detection) error'
      - 'Failed to initialize NVML'
      - 'RmInitAdapter failed'
      - 'NVMLError: Unknown Error'
      - 'nvml error: (?:driver not loaded|unknown error)'
      - 'NCCL WARN nvml\w+\(.*\) failed: (?:Unknown Error|Driver Not|Insufficient Perm)'
    unless: ['\b(?:DEBUG|INFO|WARNING)\b|Shared Library Not Found']
    examples: ['pynvml.NVMLError_DriverNotLoaded: Driver Not Loaded']
    counterexamples:
      - 'DEBUG reporter_agent.py:400 -- pynvml failed to retrieve GPU information: NVMLError_DriverNotLoaded'

  - id: nvml-absent
    cause: device_not_visible
    summary: This node or container has no NVIDIA driver, or no GPU.
    vague: true
    match:
      - 'NVMLError_LibraryNotFound: '
      - 'could not select device driver .* with capabilities'
      - '(?-i:^No devices were found)'
    unless: ['\b(?:DEBUG|INFO|WARNING)\b']
    examples: ['pynvml.NVMLError_LibraryNotFound: NVML Shared Library Not Found']
    counterexamples: ['WARNING no GPU metrics: NVMLError_LibraryNotFound: not found']
