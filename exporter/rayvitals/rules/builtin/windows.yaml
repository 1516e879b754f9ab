# Windows error and status codes.
rules:
  - id: windows-log-monitor-kill
    cause: interrupted
    summary: The SIGINT came from Ray's log monitor, whose check on a process sends Ctrl-C to the whole console on Windows.
    advice: Upgrade Ray; newer log monitors do not call os.kill(pid, 0). Until then, reuse actors, since the check starts once many log files are open, or pass log_to_driver=False.
    only_with: [log_monitor_failed, interrupted]
    sent_by: log_monitor
    match:
      - '<built-in function kill> returned a result with an (?:error|exception) set'
      - '\\log_monitor\.py", line \d+, in _?close_all_files'
    examples: ['SystemError: <built-in function kill> returned a result with an error set']
    counterexamples: ['File "/ray/log_monitor.py", line 9, in close_all_files']

  - id: windows-paging-file
    cause: host_alloc_failed
    summary: Windows has no more memory to commit.
    advice: Enlarge the paging file, or start fewer workers. Each one that imports a CUDA build of torch commits gigabytes.
    match:
      - 'paging file is too small'
      - '(?:WinError|os error) 145[0345]\b|WinError (?:8|14)\b'
      - '\b0xC0000(?:017|12D)\b|code[ :=]+(?:3221225495|3221225773|-1073741801|-1073741523)\b'
      - 'CreateFileMapping\(\) failed\. GetLastError\(\) = 14'
      - 'Not enough memory resources are available'
      - 'error code: <1455>'
      - 'GetLastError\(\) = 1455'
    examples:
      - 'OSError: [WinError 1455] The paging file is too small for this operation to complete.'
    counterexamples: ['OSError: [WinError 87] The parameter is incorrect', 'Bad address (os error 14)']

  - id: windows-sockets
    cause: resource_limit
    advice: Start fewer workers with num_cpus, and close sockets that are no longer needed.
    match:
      - 'WinError (?:4|89|164|10055|10024)\b'
      - 'too many file descriptors in select'
    examples: ['OSError: [WinError 10055] An operation on a socket could not be performed']
    counterexamples: ['WinError 10054']

  - id: windows-crash
    cause: native_crash
    summary: A process crashed with an access violation or a like fault.
    match:
      - 'exception: access violation (?:reading|writing)'
      - '\b0xC0000(?:00[56]|409|374|0FD|01D|09[46]|602)\b'
      - 'code[ :=]+(?:322122(?:5477|5501|5620|5725|6356|6505)|-107374(?:1819|1795|1676|1571|0940|0791))\b'
    examples: ['Process finished with exit code -1073741819 (0xC0000005)', 'exit code 3221226356']
    counterexamples: ['Windows fatal exception: code 0x8001010d']
