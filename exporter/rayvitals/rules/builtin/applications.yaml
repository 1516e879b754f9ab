# What people run on Ray: vLLM, SGLang, verl, OpenRLHF, slime and NeMo-RL.
# This file is loaded first, so its advice wins over that of a library's rule for the same line and cause.
rules:
  - id: vllm-kv-cache
    cause: device_oom
    summary: The model's weights leave vLLM too little GPU memory for its KV cache.
    advice: Raise gpu_memory_utilization, lower max_model_len, or spread the model over more GPUs with tensor_parallel_size. If a trainer shares the GPU, offload its weights and optimizer.
    match:
      - 'No available memory for the cache blocks'
      - '(?:larger than|exceeds) the (?:available KV cache memory|maximum number of tokens that can be stored in KV cache)'
    examples:
      - 'ValueError: No available memory for the cache blocks.'
      - 'ValueError: 4 GiB KV cache is needed, which is larger than the available KV cache memory (3 GiB).'
    counterexamples: ['Available KV cache memory: 3.00 GiB']

  - id: vllm-memory-taken
    cause: device_oom
    summary: vLLM asks for more GPU memory than other processes have left free.
    advice: Lower gpu_memory_utilization, or end what else holds that GPU (nvidia-smi). If a trainer shares the GPU, offload its weights and optimizer.
    match:
      - 'Free memory on device .* is less than'
      - 'cumem_allocator.*out of memory|out of memory at \S*cumem_allocator'
    examples:
      - 'ValueError: Free memory on device (9/79 GiB) on startup is less than desired GPU memory utilization'
      - 'CUDA Error: out of memory at /workspace/csrc/cumem_allocator.cpp:62'
    counterexamples: ['Free memory on device (78/79 GiB) on startup. Desired GPU memory utilization is 0.9']

  - id: vllm-warm-up
    cause: device_oom
    summary: vLLM ran out of GPU memory as it warmed up.
    advice: Lower max_num_seqs or gpu_memory_utilization.
    match: ['out of memory occurred when warming up']
    examples: ['RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests.']
    counterexamples: ['Warming up model for the compile_sizes']

  - id: sglang-kv-cache
    cause: device_oom
    summary: The model's weights leave SGLang too little GPU memory for its KV cache.
    advice: Raise --mem-fraction-static, spread the model over more GPUs, or end what else holds them (nvidia-smi).
    match:
      - 'Error: Not enough memory\. Please try to increase --mem-fraction'
      - 'Error: .*leave no GPU memory'
    examples: ['RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.']
    counterexamples: ['KV Cache is allocated. #tokens: 4096']

  - id: sglang-pool-full
    cause: device_oom
    summary: SGLang's KV cache had no room for a batch.
    advice: Lower --max-running-requests or --chunked-prefill-size, or give the cache more memory with --mem-fraction-static.
    match: ['Error: (?:Prefill|Decode) out of memory']
    examples: ['RuntimeError: Prefill out of memory. Try to lower your batch size.']
    counterexamples: ['Decode out of memory happened. #retracted_reqs: 1']

  - id: sglang-memory-shared
    cause: device_oom
    summary: GPU memory that was given up for the other phase of training could not be taken back.
    advice: The trainer and the engine do not fit on one GPU. Lower SGLang's --mem-fraction-static (in verl, rollout.gpu_memory_utilization), or offload more of the trainer.
    fatal: true
    match: ['CUresult error: 2 \(out of memory\) .*func=cu_mem_create']
    examples: ['[torch_memory_saver.cpp] CUresult error: 2 (out of memory) file=csrc/utils.h func=cu_mem_create line=1']
    counterexamples: ['[torch_memory_saver.cpp] TorchMemorySaver.resume ptr=0x7f00']

  - id: sglang-memory-unbalanced
    cause: device_busy
    summary: SGLang found much less free memory on one of its GPUs than on the others.
    advice: End what else holds that GPU (nvidia-smi), or give the engine GPUs of one size.
    match: ['Error: The memory capacity is unbalanced']
    examples: ['ValueError: The memory capacity is unbalanced. Some GPUs may be occupied by other processes.']
    counterexamples: ['WARNING The memory capacity is unbalanced.']

  - id: engine-stalled
    cause: worker_stalled
    summary: An inference engine's worker did not finish a step in time.
    advice: Look at where the engine's workers are (rayvitals stacks). If the step is only slow, as while kernels compile, raise the timeout that the message names.
    match:
      - 'Watchdog timeout \(self\.watchdog_timeout'
      - 'Engine iteration timed out'
      - 'TimeoutError: RPC call to \w+ timed out'
      - 'TRT-LLM async generation timed out after'
      - 'ZMQ communication timeout after \d+ ?ms in policy worker'
    unless: ['soft=True']
    examples:
      - 'Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=False)'
      - 'TimeoutError: RPC call to execute_model timed out.'
    counterexamples: ['Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=True)']

  - id: too-few-devices
    cause: unschedulable
    summary: The job asks for more than the cluster has.
    advice: Check with ray status that every node has joined and shows its GPUs. Otherwise ask for fewer nodes or GPUs, or a smaller tensor-parallel size.
    match:
      - 'Error: Total available \w+ [\d.]+ is less than total desired'
      - 'Error: Resource pool .* cannot be satisfied'
      - 'Error: (?:The number of required \w+ exceeds the total|Cannot provide a placement group)'
      - 'Error: Not enough (?:[CG]PUs available\. Requested|alive Ray nodes for)'
      - 'Error: Timed out waiting for placement groups to be ready'
      - 'Error: Maximum number of retries reached \(\d+\)\. Cluster resources may be insufficient'
      - 'Error: ActorPool is empty\. Stopping Simulation'
    examples:
      - 'ValueError: Total available GPUs 8.0 is less than total desired GPUs 16'
      - 'ResourceInsufficientError: Not enough GPUs available. Requested 16 GPUs, but only 8 are available in the cluster.'
    counterexamples: ['WARNING The number of required GPUs exceeds the total number of available GPUs']

  - id: placement-group-pending
    cause: unschedulable
    summary: The job kept waiting for its placement group.
    advice: Compare the bundles with the output of ray status. If one names a node's address, vLLM's VLLM_HOST_IP must be the address by which Ray knows that node.
    waiting: true
    vague: true
    match:
      - 'Waiting for creating a placement group of specs for \d+ seconds'
      - 'Waiting for placement group of \d+ GPUs \(elapsed'
    examples: ['Waiting for creating a placement group of specs for 70 seconds.']
    counterexamples: ['Creating placement group with 8 GPUs...']

  - id: visible-devices-disagree
    cause: device_not_visible
    summary: The shell's list of visible devices disagrees with the one that Ray sets for each worker.
    advice: Unset HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES before Ray starts, and let Ray assign the devices.
    match:
      - 'Error: Please use the same HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES'
      - 'Error: Please don.t set ROCR_VISIBLE_DEVICES when'
    examples: ['ValueError: Please don''t set ROCR_VISIBLE_DEVICES when HIP/CUDA_VISIBLE_DEVICES is set.']
    counterexamples: ['HIP_VISIBLE_DEVICES=0,1']

  - id: engine-gone
    cause: unknown
    summary: An inference engine's process ended, and the log does not say why.
    vague: true
    match:
      - 'Exception: Server process terminated unexpectedly|Error: Server process terminated unexpectedly during'
      - 'Received sigquit from a child process|SIGQUIT received\..*one child failed'
      - 'Rank \d+ scheduler is dead'
    examples: ['Exception: Server process terminated unexpectedly.']
    counterexamples: ['The server is fired up and ready to roll!']
