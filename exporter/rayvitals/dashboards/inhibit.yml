# Add these to alertmanager.yml, so that one root cause is one page.
# One job's failure does not hide another's, unless their node is at fault.
# No warning hides a critical alert, and nothing hides the alert that says why a node was lost.
inhibit_rules:
  # Broken hardware explains whatever else fails on its host.
  - source_matchers: ['alertname="RayDeviceHardwareFault"', 'host!=""']
    target_matchers:
      - alertname=~"RayBadNode|RayDeviceInitFailed|RayCollectiveCrashed|RayWorkerCrashed|RayWorkerCrashLoop"
    equal: [ray_io_cluster, host]

  - source_matchers: ['alertname="RayBadNode"']
    target_matchers:
      - alertname=~"RayDeviceInitFailed|RayWorkerCrashLoop"
      - cause=~"device_(init_failed|driver_mismatch|not_visible|busy|arch_mismatch)"
    equal: [ray_io_cluster, host]

  # The crash has paged already; that it repeats is no news.
  - source_matchers: ['alertname="RayCollectiveCrashed"']
    target_matchers: ['alertname="RayWorkerCrashLoop"']
    equal: [ray_io_cluster, SessionName, cause, ray_job]

  - source_matchers: ['alertname="RayWorkerCrashLoop"']
    target_matchers: ['alertname=~"Ray.+"', 'severity="warning"']
    equal: [ray_io_cluster, SessionName, ip, cause, ray_job]

  - source_matchers: ['alertname="RayNodeLost"']
    target_matchers:
      - alertname=~"RayvitalsDown|RayDaemonDied|RayWorkerCrashed|RayWorkerStartFailing|RayCollective(Stalled|Hung)"
    equal: [ray_io_cluster, SessionName, ip]

  - source_matchers: ['alertname="RayContainerOOMKilled"']
    target_matchers: ['alertname=~"RayvitalsDown|RayDaemonDied|RayWorkerOutOfMemory|RayUnexpectedSignal"']
    equal: [ray_io_cluster, SessionName, ip]

  # The other ranks wait for the one that died.
  - source_matchers: ['alertname=~"RayCollectiveCrashed|RayWorkerCrashLoop"']
    target_matchers: ['alertname=~"RayCollectiveStalled|RayCollectiveHung"']
    equal: [ray_io_cluster, SessionName, ip, ray_job]

  - source_matchers: ['alertname=~"RayCollectiveCrashed|RayDeviceHardwareFault|RayWorkerCrashLoop"', 'ray_job=""']
    target_matchers: ['alertname=~"RayCollectiveStalled|RayCollectiveHung"']
    equal: [ray_io_cluster, SessionName, ip]

  # Then they give up, on whichever node they run.
  - source_matchers: ['alertname=~"RayCollectiveCrashed|RayCollectiveStalled|RayCollectiveHung"']
    target_matchers: ['alertname="RayCollectiveSetupFailed"']
    equal: [ray_io_cluster, SessionName, ray_job]

  # Where either alert names no job, the session is all that joins them.
  - source_matchers: ['alertname=~"RayCollectiveCrashed|RayCollectiveStalled|RayCollectiveHung|RayNodeLost"', 'ray_job=""']
    target_matchers: ['alertname=~"RayCollectiveSetupFailed|RayCollectiveSetupSlow"']
    equal: [ray_io_cluster, SessionName]

  - source_matchers: ['alertname=~"RayCollectiveCrashed|RayCollectiveStalled|RayCollectiveHung"']
    target_matchers: ['alertname=~"RayCollectiveSetupFailed|RayCollectiveSetupSlow"', 'ray_job=""']
    equal: [ray_io_cluster, SessionName]
