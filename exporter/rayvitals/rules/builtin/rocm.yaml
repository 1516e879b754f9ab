# ROCm: hipError_t, the HSA runtime and the amdgpu driver.
vendor: amd
rules:
  - id: rocm-hang
    cause: device_hardware_fault
    summary: The AMD GPU hung, was reset or has an uncorrectable error.
    stands_alone: true
    match:
      - 'HW Exception by GPU node'
      - 'hipErrorECCNotCorrectable'
      - 'amdgpu.*(?:GPU reset begin|ring \S+ timeout|[1-9]\d* uncorrectable hardware errors|uncorrectable hardware error\(|device lost from bus)'
      - 'reason ?:GPU Hang'
      - 'amdgpu.*(?:GPU reset\(\d+\) (?:succeeded|failed)|MES might be in unrecoverable state)'
    unless: ['soft recovered']
    examples: ['HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang']
    counterexamples: ['amdgpu: 0 uncorrectable hardware errors detected in umc block']

  - id: rocm-driver
    cause: device_driver_mismatch
    match:
      - 'hipErrorInsufficientDriver'
      - 'driver version is insufficient for (?:HIP|runtime version)'
    examples:
      - 'HIP error: hipErrorInsufficientDriver'
      - 'HIP error: driver version is insufficient for runtime version'
    counterexamples: ['HIP version: 6.2']

  - id: rocm-arch
    cause: device_arch_mismatch
    advice: Install a build for this GPU's gfx target (rocminfo names it), or set HSA_OVERRIDE_GFX_VERSION to a close one that the build has.
    match:
      - 'hipError(?:NoBinaryForGpu|InvalidDeviceFunction)'
      - 'HIP error: (?:invalid device function|no kernel image)'
      - 'Cannot read .*TensileLibrary'
      - 'TensileLibrary.*for GPU arch'
      - 'Unable to find code object for all current devices'
      - 'HSA_STATUS_ERROR_INVALID_ISA'
      - 'Error: .*(?:GPU arch\w* of .*gfx.* not supported|Unsupported (?:GPU|ROCm|AMD\w*) arch)'
    examples: ['RuntimeError: HIP error: invalid device function']
    counterexamples: ['PYTORCH_ROCM_ARCH=gfx90a']

  - id: rocm-oom
    cause: device_oom
    match:
      - 'HIP out of memory\. Tried'
      - 'Error: HIP out of memory'
      - 'HIP (?:error|failure)\W+(?:\d+\W+)?out of memory'
      - 'hipError(?:OutOfMemory|MemoryAllocation)'
      - 'HIP[A-Z]+_(?:STATUS_)?ALLOC(?:ATION)?_FAILED'
      - 'rocblas_status_memory_error|miopenStatusAllocFailed'
      - '\[HIP\]: .*out of memory'
    examples: ['torch.OutOfMemoryError: HIP out of memory. Tried to allocate 1.00 GiB']
    counterexamples: ['PYTORCH_HIP_ALLOC_CONF=expandable_segments:True']

  - id: rocm-out-of-resources
    cause: device_oom
    summary: ROCm's runtime was refused a resource, most often device memory.
    # hsa_init gives the same status when it cannot open /dev/kfd.
    vague: true
    match: ['HSA_STATUS_ERROR_OUT_OF_RESOURCES']
    examples: ['Aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES']
    counterexamples: ['HSA_STATUS_SUCCESS']

  - id: rocm-memory-fault
    cause: device_kernel_fault
    fatal: true
    match:
      - 'Memory access fault by GPU node'
      - 'HSA_STATUS_ERROR_(?:MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|EXCEPTION|ILLEGAL_INSTRUCTION|OUT_OF_REGISTERS)'
    examples:
      - 'Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x7f00. Reason: Page not present'
    counterexamples: ['HSA_STATUS_SUCCESS']

  - id: rocm-kernel-fault
    cause: device_kernel_fault
    match:
      - 'hipError(?:IllegalAddress|(?:Prior)?LaunchFailure|LaunchTimeOut|LaunchOutOfResources|InvalidConfiguration|Assert)'
      - 'HIP error: (?:an illegal|unspecified launch|device-side assert|invalid configuration|the launch timed out|too many (?:resources|blocks))'
      - 'amdgpu.*\] (?:no-)?retry page fault'
      - 'amdgpu.*sq_intr: error'
      - 'amdgpu.*\[gfxhub\w*\] page fault'
    examples:
      - 'HIP error: an illegal memory access was encountered'
      - 'amdgpu: sq_intr: error, se 1, data 0x0'
      - 'HIP error: the launch timed out and was terminated'
    counterexamples: ['Compile with `TORCH_USE_HIP_DSA` to enable device-side assertions.']

  - id: rocm-init
    cause: device_init_failed
    summary: ROCm would not initialise.
    advice: Run rocminfo on that node. The process needs /dev/kfd and /dev/dri, and the video and render groups.
    match:
      - 'Unable to open /dev/kfd'
      - 'ROCk module is NOT (?:loaded|live)'
      - 'hipError(?:NotInitialized|InitializationError)'
      - 'HIP error: initialization error'
      - 'hsa_init.*fail'
      - 'Could not initialize Tensile host'
      - 'HSA_STATUS_ERROR_NOT_INITIALIZED'
      - 'could not create (?:miopen|rocblas|hipblas) handle'
      - 'hipErrorSharedObjectInitFailed|HIP error: shared object initialization failed'
    examples: ['Unable to open /dev/kfd read-write: Permission denied']
    counterexamples: ['ROCk module is loaded']

  # Ray's own search for AMD GPUs prints this on nodes that have none.
  - id: rocm-smi-found-nothing
    cause: device_init_failed
    summary: The amdgpu driver is not loaded.
    vague: true
    only_with: [device_init_failed]
    match: ['Driver not initialized \(amdgpu not found']
    examples: ['ERROR:root:Driver not initialized (amdgpu not found in modules)']
    counterexamples: ['amdgpu: initialized']

  - id: rocm-no-device
    cause: device_not_visible
    advice: Ask Ray for num_gpus, count devices from 0 inside the worker, and set only one of HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES.
    match:
      - 'No HIP GPUs are available'
      - 'no ROCm-capable device is detected'
      - 'hipError(?:NoDevice|InvalidDevice\b)'
      - 'HIP error: invalid device ordinal'
      - 'HIP_VISIBLE_DEVICES contains more devices than'
      - 'Error: Please use HIP_VISIBLE_DEVICES instead of ROCR'
      - 'Error: Inconsistent (?:values found|GPU visibility).*VISIBLE_DEVICES'
    examples: ['RuntimeError: No HIP GPUs are available']
    counterexamples: ['HIP_VISIBLE_DEVICES=0']

  - id: rocm-library-init
    cause: device_init_failed
    summary: HIP or a ROCm library would not initialise.
    vague: true
    match:
      - 'HIP[A-Z]+_STATUS_NOT_INITIALIZED|miopenStatusNotInitialized'
      - 'HIP error: unknown error|hipErrorUnknown'
      - 'rocblaslt error: Could not (?:load|initialize)'
      - 'Error: lib(?:amdhip64|hsa-runtime64|rocblas|hipblas|MIOpen)\w*\.so[.\d]*: cannot open'
    unless: ['Warning|dlerror']
    examples: ['CUDA error: HIPBLAS_STATUS_NOT_INITIALIZED when calling `hipblasCreate(handle)`']
    counterexamples: ['dlerror: libamdhip64.so: cannot open shared object file']

  - id: rocm-library-failed
    cause: device_kernel_fault
    summary: A ROCm library's kernel failed.
    vague: true
    match:
      - 'HIP[A-Z]+_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR|MAPPING_ERROR)|HIPFFT_EXEC_FAILED'
      - 'rocblas_status_internal_error'
    unless: ['Warning']
    examples: ['CUDA error: HIPBLAS_STATUS_INTERNAL_ERROR when calling `hipblasSgemm`']
    counterexamples: ['UserWarning: HIPBLAS_STATUS_INTERNAL_ERROR when calling hipblasLtMatmul']

  - id: miopen-unexplained
    cause: unknown
    summary: MIOpen failed without saying why.
    advice: Rerun with MIOPEN_LOG_LEVEL=5. If workers share a home folder, give each node its own MIOPEN_USER_DB_PATH.
    match: ['Error: miopenStatus(?:Unknown|Internal)Error']
    examples: ['RuntimeError: miopenStatusUnknownError']
    counterexamples: ['miopenStatusSuccess']
