# Python, libc, the C++ runtime, thread pools, shells and launchers.
rules:
  - id: shm-no-space
    cause: shm_exhausted
    match:
      - '/dev/shm.*No space left on device'
      - 'No space left on device.*(?:/dev/shm|/psm_|shared memory)'
      - '(?:shm_open|sem_open|SemLock).*No space left'
      - '(?:Insufficient|Not enough) (?:free )?(?:space|memory) (?:in|on) /dev/shm'
      - 'Unexpected bus error encountered in worker'
      - 'DataLoader worker \(pid \d+\) is killed by signal: Bus error'
      - 'unable to (?:write to|resize) file </torch_'
      - 'unable to allocate shared memory'
      - 'insufficient shared memory \(shm\)'
      - 'Couldn.t allocate shared memory segment'
      - 'workers are out of shared memory'
      - 'configured object store size .*exceeds (?:the capacity of )?/dev/shm'
    examples:
      - 'OSError: [Errno 28] No space left on device: ''/dev/shm/batch'''
      - 'RuntimeError: unable to write to file </torch_1_2_0>: No space left on device (28)'
      - 'ValueError: The configured object store size (20 GB) exceeds /dev/shm size (0.06 GB).'
    counterexamples:
      - '/dev/shm has 64 MB'
      - 'torch.multiprocessing.set_sharing_strategy("file_system")'
      - 'psycopg2.errors.OutOfMemory: out of shared memory'
      - 'The object store is using /tmp instead of /dev/shm because /dev/shm has only 67108864 bytes available.'

  - id: inotify-limit
    cause: resource_limit
    advice: Raise fs.inotify.max_user_watches and fs.inotify.max_user_instances.
    match:
      - 'inotify (?:watch|instance) limit reached'
      - 'inotify_add_watch.*No space left'
    examples: ['OSError: [Errno 28] inotify watch limit reached']
    counterexamples: ['using inotify']

  - id: no-space
    cause: disk_full
    match:
      - 'No space left on device'
      - 'Disk quota exceeded'
      - 'database or disk is full'
      - 'OSError: Not enough (?:free )?disk space'
      - '(?-i:\bENOSPC\b)'
      - '\[Errno (?:28|122)\]'
      - 'WinError (?:112|39)\b'
      - 'There is not enough space on the disk'
    unless: ['/dev/shm|/psm_|shared memory|</torch_|inotify|shm_open|sem_open|NCCL WARN']
    examples:
      - 'OSError: [Errno 28] No space left on device'
      - 'OSError: [WinError 112] There is not enough space on the disk'
    counterexamples:
      - 'space left on device: 20 GB'
      - 'WinError 1120'

  - id: checkpoint-cut-short
    cause: disk_full
    summary: torch could not finish writing a file, as happens on a full disk.
    vague: true
    match:
      - 'PytorchStreamWriter failed writing file'
      - 'inline_container\.cc:\d+\] \. unexpected pos'
    examples: ['PytorchStreamWriter failed writing file data/2: file write failed']
    counterexamples: ['PytorchStreamReader failed reading zip archive']

  - id: thread-pool-failed
    cause: resource_limit
    summary: A library could not start its threads.
    advice: Raise ulimit -u or the cgroup's pids.max. Set OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1, and start fewer workers with --num-cpus.
    fatal: true
    match:
      - 'libgomp: Thread creation failed'
      - 'blas_thread_init: pthread_create'
      - 'OMP: Error #34'
      - 'Thread \S+ creation via pthread_create\(\) failed'
      - '(?:what\(\)|Check failed|Unhandled exception).*(?:Resource temporarily unavailable)'
      - '\bthread: Resource temporarily unavailable'
      - 'OMP: System error #11'
    examples: ['libgomp: Thread creation failed: Resource temporarily unavailable']
    counterexamples: ['OMP: Info #276: omp_set_nested routine deprecated']

  - id: no-more-threads
    cause: resource_limit
    summary: A process could not start a thread or a child.
    match:
      - 'can.t start new thread'
      - 'pthread_create(?:\(\))? (?:has )?failed'
      - 'fork: (?:retry: )?Resource temporarily unavailable'
      - 'fork rejected by pids controller'
      - '(?:failed to|could not|unable to|cannot) (?:spawn|create|start|launch)(?: a| new| native| worker)* thread'
      - 'Failed to start worker.*Resource temporarily'
      - 'RuntimeError: Resource temporarily unavailable'
      - 'thread constructor failed'
      - 'std::system_error.*Resource temporarily'
      - 'pthread_create.*(?:EAGAIN|Resource temporarily|error 11)'
      - '(?:Cannot|Failed to) fork'
      - 'fork\(\) failed'
      - 'RLIMIT_NPROC \d+ current'
      - 'can.t allocate lock'
      - 'fork: retry: No child'
      - 'thread creation failed'
      - 'ThreadPoolBuildError|Thread creation via .* failed'
    unless: ['interpreter shutdown']
    examples:
      - 'RuntimeError: can''t start new thread'
      - '<jemalloc>: arena 0 background thread creation failed (11)'
    counterexamples: ['RuntimeError: can''t create new thread at interpreter shutdown']

  - id: try-again-error
    cause: resource_limit
    summary: A system call was refused for lack of resources, as fork is at the pid limit.
    vague: true
    match: ['BlockingIOError: \[Errno 11\] Resource temporarily unavailable']
    examples: ['BlockingIOError: [Errno 11] Resource temporarily unavailable']
    counterexamples: ['BlockingIOError: [Errno 11] write could not complete without blocking']

  - id: no-more-files
    cause: resource_limit
    summary: A process ran out of file descriptors.
    advice: Run ulimit -n 65536 before ray start, and look for files or sockets that are never closed.
    match:
      - 'Too many open files'
      - 'filedescriptor out of range in select'
      - 'Error: too many fds'
      - 'max number of clients reached'
    examples: ['OSError: [Errno 24] Too many open files: ''a''']
    counterexamples: ['Raise the limit to avoid Too many open files']

  - id: allocator-gave-up
    cause: host_alloc_failed
    fatal: true
    match:
      - '(?:instance of .|what\(\): +)std::bad_alloc'
      - 'memory allocation of \d+ bytes failed'
      - 'OpenBLAS.*Memory allocation still failed'
      - 'cannot allocate memory for thread-local data'
      - 'LLVM ERROR: out of memory'
    unless: ['out_of_memory|CUDA']
    examples: ['terminate called after throwing an instance of ''std::bad_alloc''']
    counterexamples: ['catch (std::bad_alloc&)']

  - id: memory-error
    cause: host_alloc_failed
    match:
      - '(?-i:(?:^|[ .(])(?:_Array|Arrow)?MemoryError(?::|\r?$)|[.(](?:_Array|Arrow)?MemoryError\))'
      - 'Unable to allocate [\d.]+ [KMGTPE]iB for an array'
      - 'Error: bad allocation'
      - '(?-i:Cannot allocate memory)'
      - '(?:m|re)alloc of size \d+ failed'
      - 'std::bad_alloc\b'
      - '(?-i:\bENOMEM\b.*(?:mmap|fork)|mmap failed)'
      - 'java\.lang\.OutOfMemoryError: Java heap'
      - 'C error: out of memory'
      - '\(-4:Insufficient memory\)'
      - 'amount of memory on this node available for tasks and actors'
      - 'requested object store memory size is greater than the total available'
      - 'Out of Memory Error: (?:failed to|could not) allocate'
    unless:
      - 'static TLS|ibv_|out_of_memory|CUDA|NCCL'
      - 'catch ?\('
    examples:
      - 'MemoryError'
      - 'OSError: [Errno 12] Cannot allocate memory'
    counterexamples:
      - 'except MemoryError:'
      - '(or else a MemoryError)'
      - 'ImportError: libgomp.so.1: cannot allocate memory in static TLS block'

  - id: heap-corrupted
    cause: native_crash
    summary: The C library found its heap or stack corrupted, and aborted.
    fatal: true
    match:
      - 'double free or corruption'
      - '(?:free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): (?:invalid|corrupted|double free|unaligned|memory corruption)'
      - 'corrupted (?:size vs|double-linked)'
      - '\*\*\* (?:stack smashing|buffer overflow) detected'
    examples: ['free(): invalid pointer']
    counterexamples: ['free(): 20 GB']

  - id: reported-illegal-instruction
    cause: native_crash
    summary: A process died of SIGILL, as when a package was built for a newer CPU.
    advice: Compare the node's CPU flags (AVX, AVX2, AVX-512) with what the package needs, and install a build for this CPU.
    match:
      - 'Illegal instruction(?: +\(core dumped\)|: 4|$)'
      - 'Signal 4 \(SIGILL\)'
      - 'illegal hardware instruction'
      - 'line \d+: +\d+ Illegal instruction'
    unless: ['Fatal Python error']
    examples: ['Illegal instruction (core dumped)']
    counterexamples: ['an illegal instruction set']

  - id: reported-crash
    cause: native_crash
    summary: A shell or launcher saw a process crash.
    match:
      - '(?:Segmentation fault|Bus error|Floating point exception)(?: +\(core dumped\)|: 1[01])'
      - '(?-i:(?:^|\d +|: )(?:Segmentation fault|Bus error)$)'
      - 'Unexpected segmentation fault encountered'
      - '(?:with|by|due to) signal:? (?:SIG(?:SEGV|BUS|FPE|ILL)|Segmentation fault|11\b)'
      - 'Signal \d+ \(SIG(?:SEGV|BUS|FPE)\)'
      - 'died with <Signals\.SIG(?:SEGV|BUS|FPE|ILL)'
      - '(?:(?:exit|return) ?(?:code|status)|success status|exited with(?: code| status)?)[ :=]+(?:-11|139|-7|135|-4|132|-8|136)\b'
      - '(?-i:(?:line \d+: +\d+|tasks? [\d,-]+:) (?:Segmentation fault|Bus error|Floating point exception))'
      - 'segmentation fault +python'
      - 'exited on signal (?:11|7|8|4)\b'
      - '!!!!!!! Segfault encountered|Caught SIGSEGV'
      - 'exit codes of the workers are \{SIGSEGV'
      - '(?-i:(?:^zsh:|\] +\d+) (?:segmentation fault|bus error))'
      - 'fatal error has been detected by the Java Runtime'
      - 'code=(?:killed|dumped), status=(?:11/SEGV|7/BUS|4/ILL|8/FPE)'
    unless:
      - 'Fatal Python error'
      - '\w \[exit code=|Failed to start the dashboard|agent_manager\.cc'
    examples:
      - 'run.sh: line 3: 41 Segmentation fault (core dumped) python train.py'
      - 'run.sh: line 3: 41 Segmentation fault      python train.py'
    counterexamples: ['(3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.']

  - id: reported-abort
    cause: native_crash
    summary: A process aborted with SIGABRT.
    vague: true
    match:
      - 'Aborted +\(core dumped\)'
      - 'terminate called (?:after throwing|without an active|recursively)'
      - 'Signal 6 \(SIGABRT\)'
      - '(?:with|by) signal:? (?:SIGABRT|Aborted)'
      - '(?:(?:exit|return) ?(?:code|status)|success status|exited with(?: code| status)?)[ :=]+(?:-6|134)\b'
      - '^F\d{4} .*Check failed'
      - ': F \S+\] Check failed'
      - 'Fatal Python error: (?:\w+: |Py|Cannot recover|This thread|GC object|deallocating|could not acquire)'
      - 'Assertion .* failed\.$'
      - 'terminating (?:with|due to) uncaught exception'
      - 'Abort trap: 6'
      - '(?-i:^Aborted\r?$|line \d+: +\d+ Aborted|task \d+: Aborted)'
      - 'died with <Signals\.SIGABRT|on signal 6\b'
      - '(?-i:\d: F \S+\.cc:\d+\] )'
      - '(?-i:^zsh: abort )'
      - 'Unhandled exception: .*what\(\):'
      - '\*\*\* Check failure stack trace'
      - '__cxxabiv1::__terminate\(|ray::TerminateHandler\('
      - 'code=(?:killed|dumped), status=6/ABRT'
    unless:
      - '\w \[exit code=|Failed to start the dashboard|agent_manager\.cc'
      - 'thread: \['
    examples:
      - 'Aborted (core dumped)'
      - 'run.sh: line 7:  4663 Aborted                 python a.py'
      - '[2025-01-01 10:00:00,000 E 10 10] logging.cc:108: Unhandled exception: St12out_of_range. what(): map::at'
    counterexamples: ['Transaction aborted']

  # What is left of a crash report whose banner was cut off.
  - id: collective-crash-tail
    cause: collective_crash
    vague: true
    cancelled_by: &banner 'received (?:at time|by PID)|Fatal Python error: |fatal exception: |Caught signal \d'
    match: 'PC: @.*(?:[nrh]ccl|gloo)'
    examples: ['PC: @ 0x7f00 (unknown) ncclTopoCompute()']
    counterexamples: ['PC: @ 0x7f00 (unknown) decode()']

  - id: crash-tail
    cause: native_crash
    vague: true
    cancelled_by: *banner
    match: '(?-i:PC: @|Extension modules: \w+[.,]|\w\._\w+ \(total: \d+\))'
    examples: ['Extension modules: numpy._core, yaml._yaml (total: 2)']
    counterexamples: ['Building extension modules: 2']

  - id: keyboard-interrupt
    cause: interrupted
    vague: true
    match:
      - '(?-i:^(?:\^C)*KeyboardInterrupt(?::|\r?$))'
      - 'Received (?:Signals\.SIGINT|2) death signal'
      - 'got signal: 2\b'
      - '(?-i:(?:^|\s)\^C(?:\^C)*(?:$|[\d\[(A-Z]| ))'
      - '(?:(?:exit|return) ?(?:code|status)|success status|exited with(?: code| status)?)[ :=]+130\b'
      - '(?:received|caught|got) (?:signal )?SIGINT\b'
      - '(?-i:\bKeyboardInterrupt\)?: )'
      - '(?:Detected|Received|Caught) KeyboardInterrupt'
      - 'srun: sending Ctrl-C|SIGINT (?:\(@0x[0-9a-f]+\) )?received (?:at time|by PID)'
      - '(?:with|by) signal:? (?:SIGINT|2\b)'
      - 'Stop signal received \(e\.g\. via SIGINT'
      - 'SIGINT received \(e\.g\. via Ctrl'
      - 'Experiment has been interrupted'
      - '\b0xC000013A\b|code[ :=]+(?:3221225786|-1073741510)\b'
      - 'program aborting due to control-(?:C|BREAK) event'
    examples:
      - 'KeyboardInterrupt'
      - '^C2025-01-01 10:00:00,000 ERROR worker.py:1 -- connection closed'
      - 'Stop signal received (e.g. via SIGINT/Ctrl+C), ending Ray Tune run.'
      - 'forrtl: error (200): program aborting due to control-C event'
    counterexamples:
      - 'except KeyboardInterrupt:'
      - 'Press Ctrl+C to stop'
      - 'Press control-C to quit'

  - id: reported-sigkill
    cause: killed
    summary: A process was ended by SIGKILL, and the log shows no sign that memory ran out.
    vague: true
    aftermath_of: [slurm-node-failure]
    match:
      - '(?-i:^Killed(?:: 9)?\r?$|line \d+: +\d+ Killed|tasks? [\d,-]+: Killed|\]\+? +Killed )'
      - '(?:with|by|on) signal:? (?:SIGKILL|Killed|9\b)'
      - 'Signal 9 \(SIGKILL\)'
      - 'died with <Signals\.SIGKILL'
      - '(?:(?:exit|return) ?(?:code|status)|success status|exited with(?: code| status)?)[ :=]+(?:-9|137)\b'
      - 'exit codes of the workers are \{SIGKILL'
      - '(?-i:^zsh: killed |\] +\d+ killed )'
      - 'code=killed, status=9/KILL|WTERMSIG 9\b'
    unless: ['\w \[exit code=|Failed to start the dashboard|agent_manager\.cc']
    examples: ['DataLoader worker (pid 7) is killed by signal: Killed.']
    counterexamples: ['The process is killed by SIGKILL by OOM killer due to high memory usage.']

  - id: launcher-signalled
    cause: terminated
    summary: A process was told to stop by SIGTERM or SIGHUP.
    vague: true
    aftermath_of: [launcher-saw-exit, slurm-node-failure]
    match:
      - 'Received (?:Signals\.SIG(?:TERM|HUP)|1|15) death signal'
      - 'got signal: (?:1|15)\b'
      - 'Signal 15 \(SIGTERM\)|SIGHUP (?:\(@0x[0-9a-f]+\) )?received (?:at time|by PID)'
      - '(?:with|by) signal:? (?:SIGTERM|Terminated|SIGHUP)'
      - '(?-i:^(?:Terminated|Hangup)\r?$)'
      - '(?:(?:exit|return) ?(?:code|status)|success status|exited with(?: code| status)?)[ :=]+(?:-15|143)\b'
      - '(?:received|caught|got) (?:signal )?SIG(?:TERM|HUP)\b(?:[,.!]? (?:exiting|shutting|terminating)|[.!]?$)'
      - 'SystemExit: 15\b'
      - '(?-i:line \d+: +\d+ (?:Terminated|Hangup))'
      - 'died with <Signals\.SIG(?:TERM|HUP)'
    unless:
      - '\w \[exit code=|Failed to start the dashboard|agent_manager\.cc'
      - 'reason message|Raylet received'
      - 'GCS server received'
    examples: ['SignalException: Process 12 got signal: 15']
    counterexamples: ['Number of trials: 4/4 (4 TERMINATED)']

  - id: launcher-saw-exit
    cause: unknown
    summary: A process ended with an error, and the log does not say why.
    vague: true
    match: ['failed \(exitcode: \d+\)|tasks? [\d,-]+: Exited with exit code [1-9]']
    examples: ['failed (exitcode: 1) local_rank: 0 (pid: 12)']
    counterexamples: ['srun: n1: task 0: Completed']

  - id: exit-relayed
    cause: unknown
    summary: A process ended, and the log does not say why.
    vague: true
    match:
      - 'failed \(exitcode: -\d+\)'
      - '(?:exited|terminated|finished|failed|completed) with exit code -?[1-9]'
      - 'DataLoader worker \(pid\(s\) [\d, ]+\) exited unexpectedly'
      - 'died unexpectedly'
      - 'BrokenProcessPool'
      - 'kernel (?:for \S+ )?appears to have died|Kernel crashed while executing code'
      - '(?:exits|exited|failed) with (?:return code|code|status|exit status)[ =]+-?[1-9]'
      - '(?-i:CrashLoopBackOff)'
      - 'Exit Code: +[1-9]'
      - 'returned non-zero exit status'
      - 'errors\.ChildFailedError'
      - '\bexitcode +: -?[1-9]'
      - '(?-i: FAILED +\d+:\d+)'
      - '(?-i: \d/\d +(?:Error|ContainerStatusUnknown) +\d)|Back-off restarting failed container|BackoffLimitExceeded'
      - 'srun: Job step aborted|STEPD TERMINATED ON|ON \S+ (?:FAILED \(non-zero|UNCORRECTABLE MEMORY)'
      - 'srun: error: (?:Task|Application) launch .*failed|slurmstepd: error: execve\('
    examples:
      - '  exitcode  : 6 (pid: 12)'
      - 'ray-worker-a   0/1   Error   0   4m'
      - 'srun: Job step aborted: Waiting up to 32 seconds for job step to finish.'
    counterexamples:
      - 'Process finished with exit code 0'
      - 'ray-worker-a   0/1   Completed   0   4m'
      - 'salloc: Job allocation 12 has been revoked.'

  # A script can fail before Python has a traceback to show.
  - id: script-missing
    cause: application_error
    summary: Python could not open the script.
    advice: Check the script's path from the folder in which the job starts, and that working_dir holds it.
    match: ['python[\d.]*(?:\.exe)?: can.t open file ']
    unless: ['(?:default|setup)_worker\.py']
    examples: ['python: can''t open file ''/app/a.py'': [Errno 2] No such file or directory']
    counterexamples: ['cannot open file list']

  - id: arguments-refused
    cause: application_error
    summary: The script refused its arguments.
    advice: Correct the argument or the override that the message names.
    match:
      - '\.py: error: (?:unrecognized arguments|the following arguments are required|argument \S+:|ambiguous option)'
      - '(?-i:Could not (?:override|append to config)[ .].*''|^Cannot find primary config )'
      - '(?-i:^(?:LexerNoViableAltException|Error parsing override ''))'
    examples: ['train.py: error: unrecognized arguments: --rl 3', 'Could not override ''trainer.epoch''.']
    counterexamples: ['usage: train.py [-h] --lr LR']

  - id: program-missing
    cause: dependency_broken
    summary: Ray, Python or the module to run is not installed where the job started.
    advice: Activate the right environment in the job's script, on every node.
    match:
      - '(?-i:: (?:ray|python[\d.]*): (?:command )?not found|execve\(\): (?:ray|python[\d.]*): No such file)'
      - 'python[\d.]*: (?:Error while finding module specification|No module named )'
    examples: ['start.sh: line 5: ray: command not found', '/env/bin/python3: No module named verl']
    counterexamples: ['start.sh: line 2: module: command not found']
