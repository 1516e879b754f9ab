# The Linux kernel's log, with the NVIDIA driver's Xid codes.
rules:
  - id: xid-hardware
    cause: device_hardware_fault
    vendor: nvidia
    summary: The NVIDIA driver reported a hardware fault.
    stands_alone: true
    match:
      - 'Xid \([^)]*\): (?:48|6[124]|74|79|9[45]|119|120|14[03])\b'
      - 'GPU has fallen off the bus'
      - 'SXid .*\d, Fatal'
      - 'GPU recovery action changed .*(?:Reset|Reboot) Required'
      - 'Xid \([^)]*\): 1(?:4[4-9]|50),.* Fatal\b'
      - 'caused by previous Xid (?:48|6[124]|74|79|9[45]|119|120|14[03-9]|150)\b'
    examples:
      - 'NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.'
      - 'NVRM: Xid (PCI:0000:3b:00): 145, RLW_SRC_TRACK Fatal XC0 i0 Link 13'
    counterexamples:
      - 'NVRM: Xid (PCI:0000:3b:00): 45, pid=12, Ch 00000008'
      - 'NVRM: Xid (PCI:0000:3b:00): 149, NETIR_LINK_EVT Nonfatal XC0 i0 Link 00'

  - id: xid-application
    cause: device_kernel_fault
    vendor: nvidia
    summary: The NVIDIA driver reported a fault in a program's kernel.
    match: ['Xid \([^)]*\): (?:8|13|31|43|109)\b']
    examples: ['NVRM: Xid (PCI:0000:3b:00): 31, pid=12, name=python, MMU Fault']
    counterexamples: ['NVRM: loading NVIDIA UNIX x86_64 Kernel Module']

  - id: kernel-oom-kill
    cause: kernel_oom_kill
    summary: The kernel sent SIGKILL to a process because memory ran out.
    match:
      - 'out of memory(?: \(oom_kill_allocating_task\))?: Kill(?:ed)? process \d+'
      - 'Out of memory and no killable processes'
      - 'Killed process \d+ \(.*total-vm'
      - 'oom-kill:constraint='
      - 'oom_reaper: reaped process'
      - 'killed by the (?:kernel(?:.s)? )?OOM killer(?:\.|$)'
      - 'Failed with result .oom-kill'
      - '(?:earlyoom|systemd-oomd).*(?:sending SIG|Killed /)'
      - 'Memory cgroup out of memory'
      - 'oom_kill_process\+0x'
    unless: ['\b(?:may|might|could|possibly|likely|if)\b']
    examples:
      - 'Memory cgroup out of memory: Killed process 4242 (ray::Trainer) total-vm:100kB'
      - 'Out of memory (oom_kill_allocating_task): Kill process 4242 (python) score 0'
    counterexamples: ['The process is killed by SIGKILL by OOM killer due to high memory usage.']

  - id: kernel-oom-invoked
    cause: kernel_oom_kill
    vague: true
    match: ['invoked oom-killer: gfp_mask|Tasks state \(memory values in pages']
    examples: ['python invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0']
    counterexamples: ['dmesg | grep oom-killer']

  - id: kernel-collective-segfault
    cause: collective_crash
    summary: A process crashed with SIGSEGV in a collective library.
    match: ['segfault at \w+ ip .* in lib(?:[nrh]ccl|gloo)']
    examples: ['python[12]: segfault at 0 ip 00007f00 sp 00007ffc error 4 in libnccl.so.2[7f00+1000]']
    counterexamples: ['loaded libnccl.so.2']

  - id: kernel-segfault
    cause: native_crash
    summary: The kernel saw a process crash.
    match:
      - '\]: segfault at \w+ ip'
      - 'traps: .*(?:general protection|trap invalid opcode|trap divide error)'
      - '\]: unhandled (?:exception: |level \d \w+ fault)|potentially unexpected fatal signal (?:[478]|11)\b'
    examples: ['ray::Actor[12]: segfault at 0 ip 00007f00 sp 00007ffc error 4 in libfoo.so']
    counterexamples: ['no segfault at all']

  - id: kernel-file-table
    cause: resource_limit
    summary: The node ran out of file handles.
    advice: Raise fs.file-max, and look for files or sockets that are never closed.
    match: ['VFS: file-max limit \d+ reached']
    examples: ['VFS: file-max limit 65536 reached']
    counterexamples: ['fs.file-max = 65536']
