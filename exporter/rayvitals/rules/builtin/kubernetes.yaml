# Kubernetes' pod states and events, and Docker's.
rules:
  - id: pod-oom-killed
    cause: kernel_oom_kill
    summary: The container went over its memory limit.
    advice: Raise the container's memory limit, or use less. The object store counts towards the limit.
    match:
      - '(?-i:(?:[Rr]eason\W+|\d/\d+ +|[(:] ?)OOMKilled\b|OOMKilled": ?true)'
      - 'Warning +(?:System)?OOM(?:Killing)?\b'
      - '(?-i:\b(?:was|been|got) OOMKilled)'
      - 'Container killed (?:by YARN )?(?:due to|for exceeding) (?:physical )?memory'
    unless: ['OOMKilled\W+false']
    examples: ['      Reason:       OOMKilled']
    counterexamples: ['"OOMKilled": false,']

  - id: pod-storage
    cause: disk_full
    summary: The pod was evicted for its use of disk.
    advice: Raise the ephemeral-storage limit, or mount a volume at /tmp/ray, where logs and spilled objects go.
    match:
      - 'low on resource: \[?(?:ephemeral-storage|inodes|nodefs|imagefs|DiskPressure)'
      - 'ephemeral local storage usage exceeds'
      - 'exceeded its local ephemeral storage limit'
      - 'Usage of EmptyDir volume .* exceeds the limit'
      - 'node had condition: \[DiskPressure'
    examples: ['The node was low on resource: ephemeral-storage.']
    counterexamples: ['NodeHasNoDiskPressure']

  - id: pod-pids
    cause: resource_limit
    summary: The pod was evicted because its node ran out of pids.
    match: ['low on resource: pids|node had condition: \[PIDPressure']
    examples: ['The node was low on resource: pids.']
    counterexamples: ['NodeHasSufficientPID']

  - id: pod-evicted
    cause: terminated
    summary: Kubernetes evicted or preempted the pod.
    advice: kubectl describe pod gives the reason. Set requests equal to limits, give the pod a priority class, and checkpoint.
    match:
      - 'The node (?:was low on resource|had condition: \[)'
      - 'reason\W+(?:Evicted|Preempt(?:ed|ing|ionBy)|DeadlineExceeded|DeletionBy|TerminationByKubelet|EvictionByEvictionAPI)'
      - '\d/\d+ +Evicted'
      - 'Preempted by (?:a )?pod'
      - 'terminated in response to imminent node shutdown'
      - 'TaintManagerEviction'
      - 'active on the node longer than the specified deadline'
    examples: ['Reason: Evicted', 'reason: DeletionByTaintManager']
    counterexamples: ['preemption: 0/3 nodes are available']

  - id: pod-probe-failed
    cause: terminated
    summary: Kubernetes stopped the container because its probe failed.
    advice: Find why the raylet or GCS did not answer, or give the probe a longer timeout and a higher failureThreshold.
    match: ['failed (?:liveness|startup) probe, will be restarted']
    examples: ['Container ray-worker failed liveness probe, will be restarted']
    counterexamples: ['Readiness probe failed: success']

  - id: pod-node-not-ready
    cause: node_lost
    summary: Kubernetes lost the pod's node.
    vague: true
    match: ['Warning +NodeNotReady\b|status is now: NodeNotReady']
    examples: ['Warning  NodeNotReady  2m  node-controller  Node is not ready']
    counterexamples: ['Node n1 status is now: NodeReady']
