# The CUDA runtime and driver (cudaError_t, CUresult) and the libraries on top of them.
# A log level rules out only a line with no quoted file name: a flattened log has its tracebacks on that line too.
vendor: nvidia
rules:
  - id: cuda-hardware
    cause: device_hardware_fault
    summary: CUDA reported an uncorrectable memory or link error.
    stands_alone: true
    match:
      - 'uncorrectable (?:ECC|NVLink) error (?:encountered|detected)'
      - 'cudaError(?:ECCUncorrectable|NvlinkUncorrectable|Contained)'
      - 'CUDA_ERROR_(?:ECC_UNCORRECTABLE|NVLINK_UNCORRECTABLE|CONTAINED)'
      - 'Invalid access of peer GPU memory over nvlink or a hardware error'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:214|220|226)(?:\)| *:| at | ''|\.? *$)'
    examples: ['RuntimeError: CUDA error: uncorrectable ECC error encountered']
    counterexamples: ['Volatile Uncorr. ECC']

  - id: cuda-driver-differs
    cause: device_driver_mismatch
    summary: The CUDA driver library does not match the kernel's driver.
    advice: Reboot after a driver upgrade. In a container, take the compat and stubs folders out of LD_LIBRARY_PATH, so that the host's libcuda is used.
    stands_alone: true
    match:
      - 'system has unsupported display driver ?/ ?cuda driver combination'
      - 'forward compatibility was attempted on non supported HW'
      - 'cudaError(?:SystemDriverMismatch|CompatNotSupportedOnDevice)'
      - 'CUDA_ERROR_(?:SYSTEM_DRIVER_MISMATCH|COMPAT_NOT_SUPPORTED)'
      - 'kernel version [\d.]+ does not match DSO version'
      - 'CUDA initialization: .*Error 80[34]\b'
    examples:
      - 'CUDA initialization: Unexpected error from cudaGetDeviceCount(). Error 804: forward compatibility was attempted on non supported HW'
    counterexamples: ['kernel version seems to match DSO: 535.54.3']

  - id: torch-driver-too-old
    cause: device_driver_mismatch
    summary: The NVIDIA driver is too old for this build of torch.
    stands_alone: true
    match: ['NVIDIA driver on your system is too old']
    examples:
      - 'UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11040).'
    counterexamples: ['Driver Version: 470.57']

  - id: cuda-driver-too-old
    cause: device_driver_mismatch
    summary: The NVIDIA driver is too old for the CUDA libraries in use.
    match:
      - 'driver version is insufficient for CUDA runtime'
      - 'API call is not supported in the installed CUDA driver'
      - 'PTX was compiled with an unsupported toolchain'
      - 'unsatisfied condition: cuda ?>='
      - 'cudaError(?:InsufficientDriver|CallRequiresNewerDriver|UnsupportedPtxVersion)'
      - 'CUDA_ERROR_(?:UNSUPPORTED_PTX_VERSION|CALL_REQUIRES_NEWER_DRIVER)'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:35|36|222|803|804)\b'
      - '(?:CUDA|NVIDIA) driver (?:version )?is (?:too old|insufficient)'
      - 'Unsupported \.version [\d.]+; current version'
      - 'libnvidia-ml\.so\S*: undefined symbol'
      - 'libcuda\.so\S*: undefined symbol(?:: cu|:? *$)'
      - 'Outdated \w+ installation found'
      - 'CUDA Driver version found is \d+\. Minimum'
      - 'was detected and compatibility mode is UNAVAILABLE'
      - '_STATUS_(?:INSUFFICIENT_DRIVER|NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER)'
      - 'Error: .*requires CUDA driver version'
    examples:
      - 'NCCL WARN Cuda failure ''CUDA driver version is insufficient for CUDA runtime version'''
      - 'NCCL WARN CUDA Driver version found is 11020. Minimum requirement is 11030'
      - 'RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER'
    counterexamples: ['NCCL INFO cudaDriverVersion 12020']

  - id: cuda-library-versions
    cause: device_driver_mismatch
    summary: The CUDA libraries that were loaded are not those that the framework was built for.
    advice: Take other CUDA installations out of LD_LIBRARY_PATH, or install the library versions that the framework asks for.
    match:
      - 'cuDNN version incompatibility'
      - 'Loaded runtime CuDNN library: .* but source was compiled with'
      - 'CU(?:DNN|RAND)_STATUS_(?:(?:SUBLIBRARY_)?VERSION_MISMATCH|NOT_SUPPORTED_INCOMPATIBLE_CUDART)'
      - 'undefined symbol: __nvJitLink'
      - 'Error: .*lib(?:cudnn|cublas|cusparse|cusolver|cudart)\w*\.so[.\d]*:? (?:undefined )?symbol'
      - 'Could not load library libcudnn.*undefined symbol'
      - 'Error: .*(?:detected CUDA version \S+ mismatches|compiled with different CUDA (?:major )?versions)'
      - '(?:Error|Exception): .*Installed CUDA version \S+ does not match'
      - 'CUDAMismatchException'
      - 'Error: .*undefined symbol: (?-i:nccl|cuda|cu)(?-i:[A-Z])'
      - 'Error: (?:PyTorch and )?CUDA version mismatch'
      - 'Error: Triton only supports? CUDA'
    examples:
      - 'RuntimeError: cuDNN version incompatibility: PyTorch was compiled against (8, 9, 2)'
      - 'ImportError: libtorch_cuda.so: undefined symbol: ncclCommRegister'
      - 'Exception: Installed CUDA version 12.1 does not match the version torch was compiled with 11.7'
    counterexamples:
      - 'Loaded cuDNN version 8902'
      - 'Installed CUDA version 11.1 does not match the version torch was compiled with 11.3, accepting'

  - id: cuda-forked
    cause: device_forked
    match:
      - 'Cannot re-?initialize CUDA in forked subprocess'
      - 'CUDA (?:was )?initialized before fork'
    examples: ['RuntimeError: Cannot re-initialize CUDA in forked subprocess.']
    counterexamples: ['The current process just got forked, after parallelism has already been used.']

  - id: cuda-no-kernel-image
    cause: device_arch_mismatch
    match:
      - 'CUDA error:? invalid device function'
      - 'device kernel image is invalid'
      - 'cudaError(?:NoKernelImageForDevice|InvalidDeviceFunction|InvalidKernelImage|InvalidPtx)'
      - 'CUDA_ERROR_(?:NO_BINARY_FOR_GPU|INVALID_PTX|INVALID_IMAGE)'
      - 'Unsupported gpu architecture .compute_'
      - 'Value .sm_\w+. is not defined for option'
      - 'invalid value for --gpu-architecture'
      - 'requires \.target sm_'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:48|98|209)(?:\)| *:| at | ''|\.? *$)'
      - 'no kernel image is available'
      - 'kernel .* is for sm\d+-sm\d+, but was built for'
      - 'PTX JIT compilation failed'
      - 'ptxas .*(?:does not support|not defined for).*sm_\d'
      - '(?:Unknown|Unsupported) CUDA arch'
      - 'CU[A-Z]+_STATUS_(?:NOT_SUPPORTED_)?ARCH_MISMATCH'
      - 'program was not compiled for SM'
      - 'Error named symbol not found at line'
    examples:
      - 'CUDA error: no kernel image is available for execution on the device'
      - 'RuntimeError: CUDA error: a PTX JIT compilation failed'
      - 'RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH'
    counterexamples: ['TORCH_CUDA_ARCH_LIST is not set, all archs for visible cards are included']

  - id: gpu-generation
    cause: device_arch_mismatch
    summary: A kernel or a data type needs another generation of GPU.
    advice: Choose a dtype, attention backend or quantisation that this GPU supports, or ask Ray for another accelerator_type.
    match:
      - 'FlashAttention only supports Ampere'
      - 'only supported on GPUs with compute capability'
      - 'too old to be supported by the triton'
      - '(?:Min|Minimum|Required) (?:CUDA )?(?:compute )?capability: \d+\. Current'
      - 'but your GPU has capability \(\d+, \d+\) \(too old'
      - 'type \w+ not supported in this architecture'
      - 'Error: .*(?:requires?|only (?:supports?|supported on)|needs?) (?:an? |at least |NVIDIA |CUDA |GPUs? |with )*(?:sm_?\d\d|Ampere|Hopper|Blackwell|CUDA arch|compute capability)'
      - 'Error: .*(?:not |un)supported (?:on|for|by) (?:the |this |your )?(?:current )?(?:GPU|CUDA architecture|architecture sm_)'
      - 'Error: .*(?:Current CUDA Device does not support|Unsupported compute capability|compute capability \S+ is less than)'
    unless: ['(?-i:^[^"]*(?:\bINFO\b|WARNING|Warning:)[^"]*$)']
    examples:
      - 'ValueError: fp4 requires a Blackwell GPU'
      - 'RuntimeError: this kernel requires GPUs with sm75 or higher'
      - 'requires device with capability > (8, 0) but your GPU has capability (6, 1) (too old)'
    counterexamples: ['WARNING bfloat16 is only supported on GPUs with compute capability 8.0, using float16']

  - id: torch-capability-warning
    cause: device_arch_mismatch
    only_with: [device_init_failed, device_kernel_fault, device_arch_mismatch, native_crash, unknown]
    match:
      - 'is not compatible with the current PyTorch installation'
      - 'PyTorch no longer supports this GPU'
    examples:
      - 'NVIDIA H100 with CUDA capability sm_90 is not compatible with the current PyTorch installation.'
    counterexamples: ['compute capability: 9.0']

  - id: cuda-busy
    cause: device_busy
    match:
      - 'devices? ?(?:\(s\) )?(?:is/are|are|is) busy or unavailable'
      - 'exclusive-thread device already in use'
      - 'cudaError(?:DevicesUnavailable|DeviceAlreadyInUse|MpsMax)'
      - 'CUDA_ERROR_(?:DEVICE_UNAVAILABLE|CONTEXT_ALREADY_IN_USE|MPS_MAX_C)'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:46)(?:\)| *:| at | ''|\.? *$)'
      - 'hardware resources required to (?:create MPS client|support device connections)'
      - '(?:^|is/are )busy or unavailable'
    examples:
      - 'CUDA error: CUDA-capable device(s) is/are busy or unavailable'
      - 'CUDA error: the hardware resources required to create MPS client have been exhausted'
    counterexamples:
      - 'Compute Mode: Default'
      - 'APIError: the model is busy or unavailable'

  - id: cuda-pinned-memory
    cause: host_alloc_failed
    summary: CUDA could not allocate or pin host memory.
    match:
      - '(?:cudaHostAlloc|cudaMallocHost|cuMemHostAlloc).*(?:failed|out of memory)'
      - 'failed to alloc \d+ bytes on host'
      - 'could not allocate pinned host'
      - 'Failed to CUDA host alloc'
      - 'Failed to allocate .*(?:pinned host|host memory pinned)'
      - 'CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOC'
    examples:
      - 'failed to alloc 17179869184 bytes on host: CUDA_ERROR_OUT_OF_MEMORY: out of memory'
      - 'NCCL WARN Failed to CUDA host alloc 4096 bytes'
      - 'RESOURCE_EXHAUSTED: Failed to allocate a 4096-byte pinned host staging buffer'
    counterexamples: ['pin_memory=True']

  - id: cuda-oom
    cause: device_oom
    match:
      - '[\w)\]]: +CUDA out of memory'
      - 'CUDA out of memory\.(?: Tried| *$)'
      - '(?-i:^[ \t]*CUDA out of memory)'
      - 'torch\.(?:cuda\.)?OutOfMemoryError\)?(?:: (?:CUDA|Allocation)|:? *$)'
      - 'CUDA (?:runtime |driver )?(?:error|failure)\W*(?:\d+\W*)?out of memory'
      - '(?:\[CUDA\]:?|\.cuh?: ?\d+:) out of memory'
      - 'cudaErrorMemoryAllocation'
      - 'CUDA_ERROR_OUT_OF_MEMORY'
      - 'CU[A-Z]+_STATUS_(?:ALLOC(?:ATION)?_FAILED|INTERNAL_ERROR_DEVICE_ALLOC)'
      - 'CUFFT_ALLOC_FAILED'
      - 'cupy\.cuda\.memory\.OutOfMemoryError'
      - 'Failed to CUDA (?:c|m)alloc'
      - 'bad_alloc: out_of_memory'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:2)(?:\)| *:| at | ''|\.? *$)'
      - 'Tried to allocate [\d.]+ [KMG]iB[ .(]+GPU'
      - 'GPU \d+ has a total capac\w+ of \S+ \w+ of which'
      - 'Out of memory allocating [\d,]+ bytes \(allocated so far'
      - '\[CUDA\S* ERROR\].*out of memory'
      - 'cuMem\w+ failed: out of memory'
      - 'Error 2: out of memory'
      - '(?:GPU:\d+ failed\. Status|CUDA\w* error.*|StreamExecutor.*): out of memory'
      - 'Error: .*(?:not enough|insufficient|out of) (?:free )?(?:GPU|device|CUDA|video) memory'
      - 'Error: Allocation on device'
      - 'Out of memory error on GPU'
      - 'cuda\w* (?:failed|error)\W.{0,60}\bout of memory'
      - '(?:CUresult error|Cuda Runtime)[ :\d]*\(out of memory'
      - 'Error out of memory at line \d+ in file'
      - 'Memory allocation error on worker \d'
      - 'Error: Out of memory while warming up'
      - 'Error: .*exceed the desired GPU memory'
      - 'Underlying backend ran out of memory trying to instantiate'
      - 'failed to cudaMalloc .*out of memory'
      - 'Error: .*Make sure you have enough GPU RAM'
      - 'cublas (?:handle|runtime error) ?: (?:the )?resource allocation failed'
    unless:
      - 'bytes on host|pinned host|host memory pinned|cudaHostAlloc|cudaMallocHost|cuMemHostAlloc'
      - 'failed to allocate [\d.]+[KMG]?i?B? \(\d+ bytes\)'
      - 'Plan failed with'
    examples:
      - 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 1 has'
      - 'NCCL WARN Cuda failure 2 ''out of memory'''
      - 'CUresult error: 2 (out of memory)'
      - 'XGBoostError: Memory allocation error on worker 0: Caching allocator'
      - 'LightGBMError: [CUDA] out of memory'
    counterexamples:
      - '    raise RuntimeError("CUDA out of memory. Tried to allocate")'
      - 'Lower the batch size if you get CUDA out of memory'
      - 'GPU 0 has a total capacity of 80 GiB'
      - 'UserWarning: Plan failed with an OutOfMemoryError: CUDA out of memory. Tried to allocate'

  - id: cuda-assert
    cause: device_kernel_fault
    summary: A CUDA kernel failed an assertion, most often on an index out of range.
    advice: Check labels against the number of classes and token ids against the embedding's size. The same step on the CPU, or with CUDA_LAUNCH_BLOCKING=1, shows the line.
    match:
      - 'device-side assert triggered'
      - 'cudaErrorAssert'
      - 'CUDA_ERROR_ASSERT'
      - 'thread: \[\d+, ?\d+, ?\d+\] Assertion'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:59|710)(?:\)| *:| at | ''|\.? *$)'
    unless: ['HIP error']
    examples: ['RuntimeError: CUDA error: device-side assert triggered']
    counterexamples: ['Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.']

  - id: cuda-kernel-fault
    cause: device_kernel_fault
    match:
      - 'illegal (?:memory access was|instruction was encountered)'
      - 'unspecified launch failure'
      - 'launch timed out and was terminated'
      - 'too many resources requested for launch'
      - 'CUDA (?:error|failure)\W*(?:\d+\W*)?(?:misaligned address|invalid configuration argument|hardware stack error|invalid program counter|operation not supported on global)'
      - 'cudaError(?:Illegal(?:Address|Instruction)|Launch(?:Failure|Timeout|OutOfResources)|MisalignedAddress|HardwareStackError|InvalidPc)'
      - 'CUDA_ERROR_(?:ILLEGAL_(?:ADDRESS|INSTRUCTION)|LAUNCH_(?:FAILED|TIMEOUT|OUT_OF)|MISALIGNED_ADDRESS|HARDWARE_STACK|INVALID_PC)'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:77|70[012]|71[4-9])(?:\)| *:| at | ''|\.? *$)'
      - 'Warp (?:Illegal|Out of Range|Misaligned)'
      - '\[CUDA\]: (?:misaligned address|an illegal)'
      - '(?:cudaError|CUDA_ERROR_)(?:Invalid_?Address_?Space|Cooperative_?Launch_?Too|Invalid_?Cluster_?Size|Tensor_?Memory_?Leak|InvalidConfiguration)'
      - 'too many blocks in cooperative launch|kernel launch error has occurred|tensor memory not completely freed'
      - 'CUDA(?: kernel)? (?:error|failed|failure)\W.{0,60}(?:misaligned address|illegal (?:memory|instruction|address))'
      - 'Error (?:invalid configuration argument|misaligned address) at line \d+ in file'
    unless: ['HIP error']
    examples:
      - 'NCCL watchdog thread terminated with exception: CUDA error: an illegal memory access was encountered'
      - 'CUDA error: too many blocks in cooperative launch'
    counterexamples: ['CUDA kernel errors might be asynchronously reported at some other API call']

  - id: cuda-fabric-not-ready
    cause: device_init_failed
    summary: CUDA cannot start because the NVSwitch fabric is not up.
    advice: Start nvidia-fabricmanager on that node, in the same version as the driver. Drain the node until then.
    stands_alone: true
    match:
      - '\W system not yet initialized'
      - '.system not yet initialized.$'
      - 'cudaErrorSystemNotReady'
      - 'CUDA_ERROR_SYSTEM_NOT_READY'
    examples: ['Error 802: system not yet initialized']
    counterexamples: ['Ray is not yet initialized']

  - id: cuda-init-warning
    cause: device_init_failed
    summary: CUDA would not initialise, so the process sees no GPU.
    stands_alone: true
    match:
      - 'CUDA initialization: (?:CUDA unknown error|Unexpected error from cudaGetDeviceCount|CUDA driver initialization failed)'
      - 'failed call to cuInit: CUDA_ERROR_(?:UNKNOWN|NOT_INITIALIZED)'
      - 'Failed call to cuInit: (?:UNKNOWN ERROR \((?:999|3)\))'
    unless: ['Error (?:2|34|46|100|101):']
    examples:
      - 'UserWarning: CUDA initialization: CUDA unknown error - this may be due to an incorrectly set up environment'
      - 'failed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error'
    counterexamples:
      - 'UserWarning: CUDA initialization: Found no NVIDIA driver on your system.'
      - 'failed call to cuInit: UNKNOWN ERROR (303)'

  - id: cuda-init
    cause: device_init_failed
    summary: CUDA would not initialise.
    match:
      - 'CUDA unknown error'
      - 'CUDA driver initialization failed'
      - 'Unexpected error from cudaGetDeviceCount'
      - 'cudaError(?:InitializationError|StartupFailure|OperatingSystem|MpsConnectionFailed)'
      - 'CUDA_ERROR_(?:OPERATING_SYSTEM|MPS_CONNECTION_FAILED|DEVICE_NOT_LICENSED)'
      - 'CUDA (?:driver |runtime )?(?:error|failure)\W*(?:\d+\W*)?(?:initialization error|OS call failed|MPS client failed)'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:3|304|802)(?:\)| *:| at | ''|\.? *$)'
      - 'have valid Grid license|cudaErrorDeviceNotLicensed|startup failure in cuda runtime'
      - '(?:cudaError|CUDA_ERROR_)Mps_?(?:Rpc|Server_?Not)|MPS server is not ready|between the MPS server and the MPS client failed'
      - '(?:Status|CUDA): initialization error'
      - 'CUDA failed to initialize'
      - '(?:Error|Exception): (?:Failed|Unable) to initiali[sz]e (?:the )?(?:CUDA|GPU)'
    unless: ['Error (?:34|100|101):']
    examples:
      - 'RuntimeError: CUDA error: initialization error'
      - 'CUDA error: MPS server is not ready to accept new MPS client requests'
    counterexamples: ['CUDA initialization took 2 s']

  - id: cuda-wrong-index
    cause: device_not_visible
    summary: The code asked for a GPU index that this process cannot see.
    advice: Ray sets CUDA_VISIBLE_DEVICES for each worker, so its GPUs count from 0. Use "cuda" or ray.train.torch.get_device(), not the node's index, and ask for enough num_gpus.
    match:
      - 'invalid device ordinal'
      - 'cudaErrorInvalidDevice\b'
      - 'CUDA_ERROR_INVALID_DEVICE\b'
      - 'device >= 0 && device < num_gpus'
      - 'on CUDA device \d+ but torch\.cuda\.device_count\(\) is'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:101)(?:\)| *:| at | ''|\.? *$)'
      - 'Invalid (?:CUDA )?device (?:id|index)\W*$'
      - 'Error: Invalid device (?:id|argument)'
      - 'CUDA_VISIBLE_DEVICES set incorrectly'
      - 'visible_device_list. listed an invalid'
      - 'local_gpu_idx \d+ is not a valid GPU'
      - 'Error: .*(?:not a valid (?:GPU|CUDA device)|(?:GPU|device) (?:id|index|ordinal) \S+ (?:is )?out of (?:range|bounds))'
      - '(?:Error|Exception): Error setting \w+_VISIBLE_DEVICES'
      - 'Error: .*number of required (?:GPU|NPU|device)s exceeds'
      - 'Error: .*(?:World size|tensor.parallel.size).{0,30} (?:larger|greater) than the number of available GPUs'
      - 'Error: Invalid CUDA .?(?:--)?device'
      - 'Error: .*local.rank \d+ is out of bounds'
    unless:
      - 'HIP error'
      - '\[Error\]: Invalid device ID'
    examples:
      - 'RuntimeError: CUDA error: invalid device ordinal'
      - 'AssertionError: local_gpu_idx 0 is not a valid GPU id or is not available.'
    counterexamples: ['CUDA_VISIBLE_DEVICES=0,1']

  - id: torch-without-cuda
    cause: device_not_visible
    summary: This build of torch has no CUDA support.
    advice: Install a CUDA build of torch on every node (torch.version.cuda must not be None), or run on the CPU with use_gpu=False.
    match:
      - 'Torch not compiled with CUDA enabled'
      - 'PyTorch is not linked with support for cuda'
      - 'Cannot (?:initialize|get \w+ \w+ for) CUDA without ATen_cuda'
      - 'module .torch\._C. has no attribute ._cuda_\w+'
      - 'Cannot access accelerator device when none is available'
    examples: ['AssertionError: Torch not compiled with CUDA enabled']
    counterexamples: ['    raise AssertionError("Torch not compiled with CUDA enabled")']

  - id: library-without-gpu
    cause: device_not_visible
    summary: A library was built without GPU support.
    advice: Install its GPU build on every node, or rebuild it where CUDA is installed.
    match:
      - 'Error: .*not (?:compiled|built) with (?:GPU|CUDA) support'
      - 'Error: .*(?:GPU|CUDA) Tree Learner was not enabled'
      - 'Error: .*not available in CPU-only version'
    unless: ['(?-i:^[^"]*(?:\bINFO\b|WARNING|Warning:)[^"]*$)']
    examples: ['XGBoostError: XGBoost version not compiled with GPU support.']
    counterexamples: ['WARNING: XGBoost is not compiled with CUDA support.']

  - id: cuda-probe-found-nothing
    cause: device_not_visible
    summary: The process found no GPU.
    only_with: [device_not_visible, device_init_failed]
    match:
      - 'failed call to cuInit: (?:\w+: )*(?:CUDA error: Failed call to cuInit: )?CUDA_ERROR_NO_DEVICE'
      - 'CUDA initialization: Found no NVIDIA driver'
    examples:
      - 'E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected'
    counterexamples: ['Created device /job:localhost/replica:0/task:0/device:GPU:0']

  - id: cuda-no-device
    cause: device_not_visible
    summary: The process sees no GPU.
    match:
      - 'No CUDA GPUs are available'
      - 'no CUDA-capable device is detected'
      - 'cudaError(?:NoDevice|StubLibrary)'
      - 'CUDA_ERROR_(?:NO_DEVICE|STUB_LIBRARY)'
      - 'Found no NVIDIA driver'
      - 'CUDA driver is a stub library'
      - 'deserialize object on a CUDA device but torch\.cuda\.is_available\(\) is False'
      - 'ProcessGroupNCCL is only supported with GPUs'
      - 'No supported gpu backend found'
      - 'But your machine only has: \['
      - 'Error: libcuda\.so(?:\.1)?: cannot open shared'
      - 'Failed to infer device type'
      - 'Found \d+ GPUs on your machine'
      - '(?:CUDA|GPU)Accelerator.? can ?not run on your system'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:38|100)(?:\)| *:| at | ''|\.? *$)'
      - '(?:Error|Exception): No (?:CUDA |NVIDIA )?(?:GPUs?|CUDA devices?) (?:is |are |was |were )?(?:found|available|detected)'
      - 'Error: .*torch\.cuda\.is_available\(\) (?:is|should be True but is) False'
      - 'You requested gpus?: \['
      - 'CUDA_VISIBLE_DEVICES is set to (?:an )?empty string'
      - '(?:Error|Exception): .*(?:has|have|found|with) no (?:CUDA |NVIDIA )?GPUs?\b'
      - '(?:Error|Exception): .*\b(?:CUDA|GPUs?) (?:is |are )?(?:not |un)(?:available|found|detected)'
      - '(?:Error|Exception): .*(?:cannot|could not|couldn.t|unable to) (?:find|detect) (?:a |any )?(?:valid |available )?(?:CUDA|GPU)s?(?: device|[.,]|$)'
      - 'Error: (?:0 active drivers|Torch is not able to use GPU)'
      - 'Error: .*libcuda\.so(?:\.1)? cannot (?:be )?found'
      - 'reports GPU acceleration is disabled'
      - 'Check failed: .*(?:No visible GPU|Must have at least one device)'
      - 'Error: (?:An? )?(?:CUDA|GPU) is required'
      - 'Error: .*Flash Attention \d is not available on CPU'
      - 'CUDA driver library cannot be found'
      - 'Error: Ray does not allocate any GPUs'
    unless:
      - 'failed call to cuInit|Warning:|Could not load dynamic library|WARNING.*Failed to import'
    examples:
      - 'RuntimeError: No CUDA GPUs are available'
      - 'ValueError: Current node has no GPU available'
      - 'XGBoostError: Check failed: gpu_id >= 0 (-1 vs. 0) : Must have at least one device'
    counterexamples:
      - 'failed call to cuInit: CUDA_ERROR_NO_DEVICE'
      - 'GPU available: False, used: False'

  - id: cuda-unknown-error
    cause: device_init_failed
    summary: CUDA failed with an error that it cannot name, as it does when the driver is in a bad state.
    vague: true
    match:
      - 'CUDA (?:driver |runtime )?(?:error|failure)\W*(?:\d+\W*)?unknown error'
      - 'cudaErrorUnknown'
      - 'CUDA_ERROR_(?:UNKNOWN|NOT_INITIALIZED)'
      - 'CUDA call failed lazily at initialization'
      - 'cudaGetDevice(?:Count)?\(\) failed'
      - 'cuda(?: runtime)? (?:failure|error)(?: code)?[ :=(]+(?:30|999)(?:\)| *:| at | ''|\.? *$)'
      - 'cuInit(?:\(0\))? (?:failed|returned)'
      - 'CUDA (?:runtime )?implicit initialization on GPU:\d+ failed'
      - 'failed initializing StreamExecutor'
      - 'Error: .*Error at driver init'
      - 'NVML_SUCCESS == \w+ INTERNAL ASSERT'
    unless: ['unable to create StreamExecutor']
    examples: ['RuntimeError: CUDA error: unknown error']
    counterexamples:
      - 'unknown error in the config file'
      - 'unable to create StreamExecutor for CUDA:1: failed initializing StreamExecutor'

  - id: cuda-library-init
    cause: device_init_failed
    summary: A CUDA library would not initialise.
    advice: This is often a full GPU or a wrong library version. Check free memory with nvidia-smi, and the cuBLAS and cuDNN that LD_LIBRARY_PATH leads to.
    vague: true
    match:
      - 'CU[A-Z]+_STATUS_(?:NOT_INITIALIZED|INITIALIZATION_FAILED)|CUFFT_SETUP_FAILED'
      - 'Could not create cudnn handle'
      - 'DNN library initialization failed'
      - 'cuDNN failed to initialize'
      - 'error before creating cudnn handle'
      - 'RET_CHECK failure.*(?:dnn|blas) != nullptr'
      - 'failed to create cu(?:blas|dnn|solver)\w* handle'
      - '(?:gpu|cu)solverDnCreate\(.*failed'
      - 'Attempting to perform BLAS operation using StreamExecutor without|No BLAS support for stream'
      - 'DNN library is not found'
      - 'CUDNN_STATUS_(?:SUBLIBRARY_LOADING_FAILED|NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE)'
      - 'Could not load library libcudnn|Unable to load any of \{libcudnn|Could not locate cudnn\w+\.dll'
      - 'Blas \w?GEM[MV]\w* launch failed'
      - 'Failed to get convolution algorithm'
      - '_ERROR,? when calling .cu(?:blas|solver|sparse)\w*Create\('
      - 'Failed to initialize (?:BLAS|BLASLT|DNN) support'
      - 'cudnn library could not create a handle'
      - 'cublas runtime error ?: library not initialized'
    unless: ['Will attempt to recover']
    examples:
      - 'CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`'
      - 'XlaRuntimeError: INTERNAL: RET_CHECK failure (gpu_compiler.cc:641) dnn != nullptr'
      - 'cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`'
    counterexamples:
      - 'Unable to register cuDNN factory'
      - 'UserWarning: CUBLAS_STATUS_NOT_INITIALIZED when calling cublasLtMatmul. Will attempt to recover'

  - id: cuda-library-missing
    cause: device_init_failed
    summary: A CUDA library that a package needs could not be loaded.
    advice: Install the package's build for the CUDA version that this node has, or put the missing library in LD_LIBRARY_PATH before ray start.
    match:
      - '(?:Import|OS|Runtime)Error: .*lib(?:cudart|cudnn|cublas|cufft|curand|cusolver|cusparse|nvrtc)\w*\.so[.\d]*(?:: cannot open| is not found)'
      - 'CUDA Setup failed despite \w+ being available'
      - 'failed: cudaGetErrorString symbol not found'
      - 'Error: libNVVM cannot be found'
    unless: ['(?-i:^[^"]*(?:\bINFO\b|WARNING|Warning:)[^"]*$)']
    examples: ['ImportError: libcudart.so.12: cannot open shared object file: No such file or directory']
    counterexamples: ['dlerror: libcudart.so.11.0: cannot open shared object file: No such file or directory']

  - id: cuda-library-failed
    cause: device_kernel_fault
    summary: A CUDA library's kernel failed.
    vague: true
    match:
      - 'CU[A-Z]+_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR|MAPPING_ERROR|LAUNCH_FAILURE)'
      - 'CUFFT_(?:EXEC_FAILED|INTERNAL_ERROR)'
      - 'GPU sync failed|cuDNN launch failure'
      - 'gpu_event_mgr\.cc:\d+\] Unexpected Event status'
      - 'cublas runtime error ?: (?:the GPU program failed|an internal operation|an access to GPU memory)'
    unless: ['Warning|Could not create|Create\(']
    examples:
      - 'CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`'
      - 'InternalError: GPU sync failed'
      - 'RuntimeError: cublas runtime error : the GPU program failed to execute'
    counterexamples: ['UserWarning: Plan failed with a cudnnException: CUDNN_STATUS_NOT_SUPPORTED']
