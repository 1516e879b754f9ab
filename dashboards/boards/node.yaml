- name: rayvitals-node
  board:
    title: rayvitals / Node
    description: Workers, signals and daemons on the chosen nodes, and what rayvitals can see there.
    panels:
      - number:
          title: Failed exits
          description: Workers that failed in this time range.
          alarm: red
          query: sum(<<range_growth('rayvitals_worker_exits_total{outcome="failed", ' ~ chosen ~ "}")>>) or <<zero()>>
      - number:
          title: Outside signals
          description: Signals to stop in this time range that neither Ray nor the process itself sent.
          alarm: orange
          query: >-
            sum(<<range_growth('rayvitals_signals_received_total{signal=~"SIG(INT|TERM|HUP|KILL)", sender!~"ray|self", ' ~ chosen ~ "}")>>) or <<zero()>>
      - number:
          title: Daemon failures
          description: Kinds of Ray daemon that failed in this time range, counted once a node.
          alarm: red
          query: count(<<in_range(last_incident('cause=~"node_lost|' ~ daemon_causes ~ '", ' ~ chosen))>>) or <<zero()>>
      - number:
          title: Broken sources
          description: Sources of evidence that should work here and do not.
          alarm: orange
          query: sum(rayvitals_source_state{state="broken", <<chosen>>}) or <<zero()>>
      - agents-down
      - number:
          title: Nodes shown
          description: Nodes that match the variables above and report now.
          query: count(rayvitals_up{<<chosen>>})
      - root-incidents
      - section: Workers
      - failed-exits
      - chart:
          title: Worker start time
          description: Mean time from a worker's launch until it registers with its raylet.
          unit: s
          style: points
          quiet: true
          series:
            mean: <<step_mean("rayvitals_worker_start_seconds", "", chosen)>>
      - churn
      - section: Memory
      - chart:
          title: Time until memory runs out
          description: Shown only while a node's memory grows steadily towards its limit, by what grows most.
          unit: s
          series:
            "{{grower}} on {{ip}}": >-
              bottomk(10, min by (grower, ip) (
                min_over_time(rayvitals_memory_exhaustion_seconds{<<chosen>>}<<step_ahead>>)))
      - listing:
          title: What grew
          description: What grew steadily in this time range, the limit that it was heading for, and the least time that was left.
          ascending: true
          labels: [grower, ray_job, memory_limit, ip]
          values:
            Time left:
              unit: s
              query: >-
                bottomk(100, min by (grower, ray_job, memory_limit, ip) (
                  min_over_time(rayvitals_memory_exhaustion_seconds{<<chosen>>}[$__range])))
      - section: Signals and daemons
      - listing:
          title: Signals and their senders
          description: Signals in this time range by kind of sender; `rayvitals explain` names the process.
          labels: [signal, component, sender]
          values:
            Count:
              query: >-
                sum by (signal, component, sender) (<<range_growth("rayvitals_signals_received_total{" ~ chosen ~ "}")>>) > 0
      - listing:
          title: Daemons
          description: Failures of the raylet, the GCS, Ray's agents, its log monitor and its dashboard, by the node that reported them.
          labels: [cause, role, ip]
          values:
            Latest:
              unit: dateTimeFromNow
              query: >-
                topk(100, 1000 * max by (cause, role, ip) (<<in_range(
                  'rayvitals_last_incident_timestamp_seconds{cause=~"node_lost|' ~ daemon_causes ~ '", ' ~ chosen ~ "}")>>))
      - section: rayvitals itself
      - listing:
          title: Sources
          description: How many nodes have each source ok, unavailable (not on offer there) or broken.
          ascending: true
          labels: [source, state]
          values:
            Nodes:
              query: sum by (source, state) (rayvitals_source_state{<<chosen>>}) > 0
      - chart:
          title: Records dropped
          description: What rayvitals discarded in each interval to stay within its limits.
          style: bars
          quiet: true
          series:
            "{{kind}}": sum by (kind) (<<step_growth("rayvitals_dropped_total{" ~ chosen ~ "}")>>) > 0
