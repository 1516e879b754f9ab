# Recording and alert rules. dashboards/build.py expands the names from promql.j2, and adds each
# alert's links from `board`. In an alert's `expr`, incident(alert) selects the causes whose rows in
# causes.py name that alert. `about` says how to find the incident that the summary ends with and the
# report link opens. The rules form one group, so an alert sees this evaluation's records.

records:
  target:rayvitals_host:info: <<hosts("", "30m")>>

  # The last branch keeps an incident whose host is not known.
  node_cause:rayvitals_root_incident:timestamp: >-
    max by (<<node>>, host, cause) (
      <<recent('rayvitals_last_incident_timestamp_seconds{role="root"}', "10m", 600)>>
        * on (<<target>>) group_left (host) target:rayvitals_host:info
      or on (<<target>>, cause) <<recent('rayvitals_last_incident_timestamp_seconds{role="root"}', "10m", 600)>>)

  incident:rayvitals_recent:timestamp: <<incidents("", "10m", 600)>>

  incident:rayvitals_failure:timestamp: <<at_origin('incident:rayvitals_recent:timestamp{role="root", state="failure"}')>>

  incident:rayvitals_failure:times: <<times("incident:rayvitals_failure:timestamp", "", "10m")>>

  # What the alerts about incidents fire on: one series for each job, node and cause. The last branch
  # keeps a cause that has no series of its own, because the agent is older or had to drop it.
  job_cause:rayvitals_root_incident:timestamp: >-
    <<named("max without (workload, " ~ details ~ ") (incident:rayvitals_failure:timestamp)")>>
    or on (<<node>>, cause) (node_cause:rayvitals_root_incident:timestamp
      unless node_cause:rayvitals_root_incident:timestamp <= on (<<node>>, cause) group_left ()
        max by (<<node>>, cause) (max_over_time(rayvitals_incident_timestamp_seconds{role="root", state!="may_be_handled"}[10m])))

  # Every cause starts at zero on every node. Dropping the zeros makes looking back cheap.
  node_cause:rayvitals_root_incidents:total: >-
    sum by (<<node>>, cause) (rayvitals_incidents_total{role="root"} > 0 or -rayvitals_quiet_incidents_total)

  # Many workers that die at one moment are no loop, so the count must have risen more than once.
  node_cause:rayvitals_crash_loop:increase10m: >-
    (<<growth('node_cause:rayvitals_root_incidents:total{cause!~"' ~ never_a_loop ~ '"}', "10m")>> >= 5
      and changes(node_cause:rayvitals_root_incidents:total[10m]) >= 2)
    * on (<<node>>, cause) group_right () (node_cause:rayvitals_root_incident:timestamp > bool 0)

  session_host:rayvitals_device_init_failures:increase30m: >-
    sum by (<<session>>, host) (
      <<init_failures('cause=~"' ~ host_init_causes ~ '"', "30m", 1800)>>
      * on (<<target>>) group_left (host) target:rayvitals_host:info)

  session_host:rayvitals_device_inits:increase30m: >-
    sum by (<<session>>, host) (
      <<growth('rayvitals_device_init_seconds_count{outcome="ok"}', "30m")>>
        * on (<<target>>) group_left (host) target:rayvitals_host:info
      or session_host:rayvitals_device_init_failures:increase30m)

  # The bad node, as diagnosis/cluster/bad_node.py finds it. A host's peers are the session's other
  # hosts, which run the same image and job.
  session_host:rayvitals_device_peer_inits:increase30m: >-
    sum by (<<session>>) (session_host:rayvitals_device_inits:increase30m)
      - on (<<session>>) group_right () session_host:rayvitals_device_inits:increase30m >= <<bad_node.MIN_PEER_INITS>>

  session_host:rayvitals_device_init_peer_failures:ratio30m: >-
    (sum by (<<session>>) (session_host:rayvitals_device_init_failures:increase30m)
      - on (<<session>>) group_right () (session_host:rayvitals_device_init_failures:increase30m
        or 0 * session_host:rayvitals_device_inits:increase30m))
    / session_host:rayvitals_device_peer_inits:increase30m

  host:rayvitals_device_init_failures:expected30m: >-
    sum by (ray_io_cluster, host) (
      session_host:rayvitals_device_inits:increase30m * session_host:rayvitals_device_init_peer_failures:ratio30m)

  host:rayvitals_device_inits:compared30m: >-
    sum by (ray_io_cluster, host) (session_host:rayvitals_device_inits:increase30m
      and session_host:rayvitals_device_peer_inits:increase30m) > 0

  host:rayvitals_device_init_failures:compared30m: >-
    sum by (ray_io_cluster, host) (session_host:rayvitals_device_init_failures:increase30m
      and session_host:rayvitals_device_peer_inits:increase30m)

  # With one session this is the peers' inits. With several, each weighs as much as the host's work there.
  host:rayvitals_device_peer_inits:weighted30m: >-
    host:rayvitals_device_inits:compared30m ^ 2 / sum by (ray_io_cluster, host) (
      session_host:rayvitals_device_inits:increase30m ^ 2 / session_host:rayvitals_device_peer_inits:increase30m)

  # The value is the host's failure rate.
  host:rayvitals_bad_node:ratio30m: >-
    {% set tried = "host:rayvitals_device_inits:compared30m" %}
    {% set failed = "host:rayvitals_device_init_failures:compared30m" %}
    {% set peers = "host:rayvitals_device_peer_inits:weighted30m" %}
    {% set rate = "(%s / %s)" % (failed, tried) %}
    {% set peer_rate = "(host:rayvitals_device_init_failures:expected30m / %s)" % tried %}
    {% set both = "(%s + %s)" % (tried, peers) %}
    {% set shared_rate = "((%s + %s * %s) / %s)" % (failed, peers, peer_rate, both) %}
    (<<failed>> >= <<bad_node.MIN_FAILURES>>) / <<tried>>
      >= <<bad_node.MIN_RATE>> > <<bad_node.RATE_FACTOR>> * <<peer_rate>>
    and (<<log_likelihood(tried, rate)>> + <<log_likelihood(peers, peer_rate)>> - <<log_likelihood(both, shared_rate)>>
      > on (ray_io_cluster) group_left () ln(<<bad_node.ODDS_PER_HOST>> * count by (ray_io_cluster) (<<tried>>)))

  rank:rayvitals_collective_missing:info: >-
    group without (<<scrape_labels>>) (
      <<missing_ranks()>> * on (<<target>>) group_left (host) target:rayvitals_host:info
      or on (<<group>>, rank) <<missing_ranks()>>)

  # The agent applies RAYVITALS_STALL_SECONDS, so a wait is a stall once its node has reported one.
  group:rayvitals_collective_stalled:seconds: >-
    time() - min by (<<group>>) (
      rayvitals_collective_waiting_since_timestamp_seconds
      <= on (<<target>>) group_left () max by (<<target>>) (<<last_incident('cause="collective_stalled"')>>))

  rank:rayvitals_collective_late:info: >-
    {% set late = "group without (group, state, peer) (" ~ late_ranks ~ ")" %}
    group without (world, world_rank, <<scrape_labels>>) (<<named(in_world(late))>>)

  group:rayvitals_collective_all_blocked:info: >-
    {% set blocked = "group without (group, ip, world_rank, state, peer, where, " ~ scrape_labels ~ ")" %}
    group without (world) (<<in_world(blocked ~ "(" ~ calls("blocked") ~ " and on (" ~ world ~ ") " ~ all_blocked ~ ")")>>)
    unless on (<<group>>) rank:rayvitals_collective_late:info

  group:rayvitals_collective_blocked:seconds: max by (<<group>>) (<<hung_worlds>>)

  node_phase:rayvitals_collective_setup_seconds:mean10m: >-
    sum by (<<node>>, backend, phase) (<<growth('rayvitals_collective_setup_seconds_sum{outcome="ok"}', "10m")>>)
    / (sum by (<<node>>, backend, phase) (<<growth('rayvitals_collective_setup_seconds_count{outcome="ok"}', "10m")>>) > 0)

  node_signal:rayvitals_signals_received:increase10m: >-
    sum by (<<node>>, signal, sender) (<<growth("rayvitals_signals_received_total", "10m")>>) > 0

  # The head reports other nodes under its own address, so its node_lost incidents name nobody.
  node:rayvitals_lost:timestamp: >-
    max by (<<node>>) (
      label_replace(<<recent("rayvitals_node_lost_timestamp_seconds", "10m", 600)>>, "ip", "$1", "lost_ip", "(.*)")
      or (node_cause:rayvitals_root_incident:timestamp{cause="node_lost"}
        unless on (<<node>>) <<recent("rayvitals_node_lost_timestamp_seconds", "10m", 600)>>))

  node_library:rayvitals_version:info: <<versions()>>

alerts:
  RayBadNode:
    severity: critical
    board: devices
    about: cluster
    expr: host:rayvitals_bad_node:ratio30m
    summary: >-
      Device init fails on {{ $labels.host }} in {{ $value | humanizePercentage }} of attempts,
      far more than on other hosts. Drain it.

  RayDeviceHardwareFault:
    severity: critical
    board: devices
    cause: device_hardware_fault
    about: node
    expr: >-
      group by (<<node>>, host) (<<incident(alert)>>
        or (max_over_time(rayvitals_devices{state=~"unhealthy|missing"}[2m]) > 0)
          * on (<<target>>) group_left (host) target:rayvitals_host:info)
    summary: >-
      A device on <<where>> has a hardware fault or is missing.<<each(
        "topk(4, sum by (device, code) (last_over_time(rayvitals_device_errors_total{%s}[10m])) > 0)",
        " Device {{ .Labels.device }} logged {{ .Labels.code }}.", "device")>>

  # No rank seems to be missing while a late one arrives, or while its node's metrics lag behind. That
  # must not be a second page, so the alert that names no rank waits a minute longer.
  RayCollectiveStalled:
    severity: critical
    board: collectives
    cause: collective_stalled
    about: group
    expr: >-
      rank:rayvitals_collective_missing:info * on (<<group>>) group_left () group:rayvitals_collective_stalled:seconds
      or on (<<group>>) (group without (rank, ip, <<scrape_labels>>) (rayvitals_collective_member)
          * on (<<group>>) group_left () group:rayvitals_collective_stalled:seconds
        and on (<<group>>) group:rayvitals_collective_stalled:seconds offset 1m
        unless on (<<group>>) last_over_time(rank:rayvitals_collective_missing:info[2m]))
    summary: >-
      Group {{ $labels.group }} has waited {{ $value | humanizeDuration }}
      {{ if $labels.rank }}for rank {{ $labels.rank }} on <<where>>.{{ else }}and every known rank has
      arrived: a rank never started, or the ranks cannot reach each other.{{ end }}

  RayCollectiveHung:
    severity: critical
    board: collectives
    cause: collective_hang
    about: group
    expr: >-
      (rank:rayvitals_collective_late:info or group:rayvitals_collective_all_blocked:info)
      * on (<<group>>) group_left () group:rayvitals_collective_blocked:seconds
    summary: >-
      Group {{ $labels.group }} has been blocked for {{ $value | humanizeDuration }}
      {{- if $labels.rank }} on rank {{ $labels.rank }} on <<where>>, which is not working.
      {{- else }} with no rank missing: the ranks are in different collectives, or a link is down.{{ end }}

  RayCollectiveCrashed:
    severity: critical
    board: collectives
    about: job
    expr: <<incident(alert)>>
    summary: >-
      A rank on <<where>> crashed in the collective library or during its setup.<<each(
        "topk(8, group by (rank) (last_over_time(rayvitals_collective_member{%s}[10m])))",
        " Rank {{ .Labels.rank }} ran there.", "rank")>>

  # It is a job's loop if that job alone failed so often, and otherwise the node's.
  RayWorkerCrashLoop:
    severity: critical
    board: node
    about: job
    expr: >-
      (sum without (workload, <<details>>) (incident:rayvitals_failure:times{origin_ip=""}) >= 5 > bool 0)
        * on (<<node>>, cause) group_left (host) topk by (<<node>>, cause) (1, node_cause:rayvitals_crash_loop:increase10m)
      or on (<<node>>, cause) node_cause:rayvitals_crash_loop:increase10m
    summary: "Processes on <<where>> have failed with {{ $labels.cause }} {{ $value }} times in 10 minutes."

  RayNodeLost:
    severity: critical
    board: node
    cause: node_lost
    about: cluster
    expr: <<named("node:rayvitals_lost:timestamp")>>
    summary: Ray lost the node <<where>>.

  RayDeviceInitFailed:
    severity: warning
    board: devices
    about: job
    expr: <<incident(alert)>>
    summary: >-
      Device init failed on <<where>>: {{ $labels.cause }}.<<each(
        'topk(8, sum by (device) (last_over_time(rayvitals_device_init_failures_total{device!~"|unknown", %s}[10m])) > 0)',
        " Device {{ .Labels.device }}.", "device", same=["SessionName", "ip", "cause"])>>

  RayCollectiveMisconfigured:
    severity: warning
    board: collectives
    about: job
    expr: <<incident(alert)>>
    summary: "A collective group on <<where>> is misconfigured: {{ $labels.cause }}."

  RayCollectiveSetupFailed:
    severity: warning
    board: collectives
    about: job
    expr: <<incident(alert)>>
    summary: "A rank on <<where>> could not reach its group: {{ $labels.cause }}."

  RayCollectiveSetupSlow:
    severity: warning
    board: collectives
    expr: max by (<<session>>, backend, phase) (node_phase:rayvitals_collective_setup_seconds:mean10m) > 30
    summary: >-
      The {{ $labels.phase }} phase of {{ $labels.backend }} took {{ $value | humanizeDuration }}<<each(
        "topk(1, node_phase:rayvitals_collective_setup_seconds:mean10m{%s})",
        " on {{ .Labels.ip }}", "ip", same=["SessionName", "backend", "phase"])>>.

  RayWorkerCrashed:
    severity: warning
    board: node
    about: job
    expr: <<incident(alert)>>
    summary: "A process on <<where>> died: {{ $labels.cause }}."

  RayWorkerOutOfMemory:
    severity: warning
    board: node
    about: job
    expr: <<incident(alert)>>
    summary: "A process on <<where>> ran out of memory: {{ $labels.cause }}."

  # The agent exports the gauge only while the growth is steady, and names the grower.
  RayMemoryRunningOut:
    severity: warning
    board: node
    for: 30s
    expr: <<named("min without (" ~ scrape_labels ~ ") (rayvitals_memory_exhaustion_seconds < 1800)")>>
    summary: >-
      Memory on <<where>> will run out in {{ $value | humanizeDuration }}, because {{ $labels.grower }} keeps growing.
      {{- with $labels.ray_job }} Job {{ . }}.{{ end }}

  RayWorkerStartFailing:
    severity: warning
    board: node
    about: job
    expr: <<incident(alert)>>
    summary: "A worker could not start on <<where>>: {{ $labels.cause }}."

  # Someone who pressed Ctrl-C needs no alert about it. Ray sends signals of its own all the time, so the
  # summary lists only those that can have this cause and are known to come from elsewhere.
  RayUnexpectedSignal:
    severity: warning
    board: node
    about: job
    expr: >-
      <<incident(alert)>> unless on (<<node>>, cause) (
        node_cause:rayvitals_root_incident:timestamp{cause="interrupted"} and on (<<node>>) (
        node_signal:rayvitals_signals_received:increase10m{signal="SIGINT", sender="terminal"}
        unless on (<<node>>) node_signal:rayvitals_signals_received:increase10m{signal="SIGINT", sender="external"}))
    summary: >-
      A process on <<where>> was {{ $labels.cause }}.
      {%- for cause, signals in [("interrupted", "INT"), ("terminated", "TERM|HUP"), ("killed", "KILL")] -%}
        {{ if eq $labels.cause "<<cause>>" }}<<each(
          'node_signal:rayvitals_signals_received:increase10m{signal=~"SIG(' ~ signals ~ ')", sender!~"ray|self|unknown", %s}',
          " {{ .Labels.signal }}, sender: {{ .Labels.sender }}.", "signal")>>{{ end }}
      {%- endfor %}

  RayDaemonDied:
    severity: warning
    board: node
    about: job
    expr: <<incident(alert)>>
    summary: "A Ray daemon failed, as seen from <<where>>: {{ $labels.cause }}."

  RayResourceExhausted:
    severity: warning
    board: node
    about: job
    expr: <<incident(alert)>>
    summary: "A resource ran out on <<where>>: {{ $labels.cause }}."

  # It lasts as long as the wait does.
  RayWorkUnschedulable:
    severity: warning
    board: jobs
    cause: unschedulable
    about: request
    expr: time() - min without (ip, workload, <<details>>) (rayvitals_pending_since_timestamp_seconds)
    summary: "Work has waited {{ $value | humanizeDuration }} and cannot be placed: {{ $labels.reason }}."

  # A new replica may land on any node. The last branch stands in for series that an agent had to drop.
  RayReplicaUnhealthy:
    severity: warning
    board: jobs
    cause: <<unhealthy_replica>>
    about: deployment
    expr: >-
      sum without (ip, <<details>>) (incident:rayvitals_failure:times{cause="<<unhealthy_replica>>"}) >= 3
      or (sum by (<<session>>, cause) (<<growth('node_cause:rayvitals_root_incidents:total{cause="' ~ unhealthy_replica ~ '"}', "10m")>>) >= 3
        unless on (<<session>>, cause) incident:rayvitals_recent:timestamp)
    summary: Serve keeps replacing replicas whose health check fails or hangs, {{ $value }} times so far.

  RayVersionDrift:
    severity: warning
    board: devices
    for: 15m
    expr: >-
      count by (<<session>>, library) (group by (<<session>>, library, version) (node_library:rayvitals_version:info)) > 1
    summary: >-
      Nodes differ in their {{ $labels.library }} version.<<each(
        "topk by (version) (1, node_library:rayvitals_version:info{%s})",
        " {{ .Labels.host }} has {{ .Labels.version }}.", "version", same=["SessionName", "library"])>>

  # A node that is gone takes Ray's own series with it, so a scale-down is not an outage.
  RayvitalsDown:
    severity: warning
    board: node
    for: 5m
    expr: >-
      <<named("group by (" ~ node ~ ', source) (
        rayvitals_up == 0
        or rayvitals_source_state{state="broken"} == 1
        or (last_over_time(rayvitals_up[1h]) and on (SessionName, ip) ray_node_cpu_count
          unless on (SessionName, ip) rayvitals_up))')>>
    summary: >-
      {{ if $labels.source }}The {{ $labels.source }} source of rayvitals is broken{{ else }}rayvitals
      is not reporting{{ end }} on <<where>>, so failures there may go unseen.

  # Needs kube-state-metrics. When the kernel kills a whole container, the agent dies with it.
  RayContainerOOMKilled:
    severity: warning
    board: node
    cause: kernel_oom_kill
    about: cluster
    expr: >-
      group by (namespace, pod, container) (
        (max_over_time(kube_pod_container_status_terminated_reason{reason="OOMKilled"}[10m]) == 1
          unless kube_pod_container_status_terminated_reason{reason="OOMKilled"} offset 10m == 1)
        or (kube_pod_container_status_last_terminated_reason{reason="OOMKilled"} == 1
          and on (namespace, pod, container) changes(kube_pod_container_status_restarts_total[10m]) > 0))
      * on (namespace, pod) group_left (<<node>>, host) topk by (namespace, pod) (1,
        group by (namespace, pod, <<node>>, host) (last_over_time(rayvitals_node_info{pod!=""}[30m])))
    summary: The kernel killed the container {{ $labels.container }} of {{ $labels.pod }} on <<where>> for its memory use.
