# Panels that appear on more than one board.

- name: health
  panels:
    - number:
        title: Nodes with incidents
        description: Nodes that had a root incident in this time range.
        alarm: red
        query: count(group by (<<target>>) (<<in_range(last_incident(chosen))>>)) or <<zero()>>
    - number:
        title: Latest incident
        description: When the newest root incident in this time range happened.
        alarm: red
        unit: dateTimeAsIsoNoDateIfToday
        zero: None
        query: 1000 * max(<<in_range(last_incident(chosen))>>) or <<zero()>>
    - number:
        title: Nodes lost
        description: Nodes that the head marked dead in this time range, scale-downs aside.
        alarm: red
        query: >-
          count(group by (<<session>>, lost_ip) (
            <<in_range("rayvitals_node_lost_timestamp_seconds{" ~ in_session ~ ', lost_ip=~"$Node"}')>>))
          or <<zero()>>
    - groups-waiting
    - bad-devices
    - agents-down

- name: groups-waiting
  panels:
    - number:
        title: Groups waiting
        description: Collective groups in which a rank has now been in setup, or blocked, for over 10 seconds.
        alarm: orange
        query: >-
          count(group by (<<group>>) (rayvitals_collective_waiting_since_timestamp_seconds{<<chosen>>} < time() - 10
            or <<blocked_since(chosen)>> < time() - 10))
          or <<zero()>>

- name: bad-devices
  panels:
    - number:
        title: Faulty devices
        description: Devices that are unhealthy or missing now.
        alarm: red
        query: sum(rayvitals_devices{state!="healthy", <<chosen>>}) or <<zero()>>

- name: agents-down
  panels:
    - number:
        title: Agents down
        description: Nodes whose rayvitals agent has stopped reporting, so that their failures go unseen.
        alarm: orange
        query: count(rayvitals_up{<<chosen>>} == 0) or <<zero()>>

- name: recent-incidents
  panels:
    - listing:
        title: Recent incidents
        description: The 50 newest root incidents of each state in this time range; only a failure can alert.
        size: [24, 9]
        labels: [ray_job, cause, state, workload, where, host, ip, incident]
        values:
          Latest:
            unit: dateTimeFromNow
            query: 1000 * <<incident_rows(newest_incidents)>>
          Count:
            query: <<incident_rows(times(newest_incidents, chosen, "$__range"))>>

- name: unschedulable-work
  panels:
    - listing:
        title: Unschedulable work
        description: Tasks, actors and placement groups that are waiting now and do not fit, and why.
        size: [24, 5]
        labels: [ray_job, reason, workload, incident]
        values:
          Waited:
            unit: s
            query: >-
              time() - min by (ray_io_cluster, node_id, incident, ray_job, reason, workload) (
                rayvitals_pending_since_timestamp_seconds{<<in_session>>})

- name: root-incidents
  panels:
    - listing:
        title: Root causes
        description: Each root cause in this time range, when it was first seen, and on how many nodes.
        size: [9, 8]
        labels: [cause]
        values:
          Since:
            unit: dateTimeAsIsoNoDateIfToday
            query: >-
              1000 * min by (cause) (
                min_over_time(<<last_incident(chosen)>>[$__range]) and <<in_range(last_incident(chosen))>>)
          Nodes:
            query: count by (cause) (<<in_range(last_incident(chosen))>>)
    - listing:
        title: Root causes by node
        description: The 100 newest by node, with the session's count while the node lives; stalls and lost nodes, which other nodes report, are listed apart.
        size: [15, 8]
        labels: [cause, host, ip]
        values:
          Latest:
            unit: dateTimeFromNow
            query: 1000 * max by (cause, host, ip) (<<with_host(newest_culprits)>>)
          Count:
            query: >-
              sum by (cause, host, ip) (<<with_host(
                '(rayvitals_incidents_total{role="root", ' ~ chosen ~ "} > 0 and " ~ newest_culprits ~ ")")>>)

- name: incidents-over-time
  panels:
    - chart:
        title: Nodes hit, by root cause
        description: How many nodes had a root incident of each cause in each interval.
        style: bars
        quiet: true
        series:
          # A new value of the timestamp; at a series' birth, only one that is itself new.
          "{{cause}}": >-
            count by (cause) (
              (max_over_time(<<last_incident(chosen)>><<step_ahead>>) > time() - 120)
              unless max_over_time(<<last_incident(chosen)>><<step_ahead>>)
                == last_over_time(<<last_incident(chosen)>>[5m]))

- name: missing-ranks
  panels:
    - listing:
        title: Missing ranks
        description: Members of a group that are not in setup while other ranks wait for them there.
        labels: [group, rank, host, ip]
        values:
          Waited:
            unit: s
            query: >-
              topk(100, max by (group, rank, host, ip) (<<with_host(missing_ranks(in_session), in_session)>>
                * on (<<group>>) group_left () (time() - min by (<<group>>) (
                  rayvitals_collective_waiting_since_timestamp_seconds{<<in_session>>}))))

- name: awaited-ranks
  panels:
    - listing:
        title: Ranks that others wait for
        description: Members of a blocked group that are not in its collective, whether they are stuck or at work.
        labels: [group, rank, host, ip]
        values:
          Waited:
            unit: s
            query: >-
              {% set awaited = "(rayvitals_collective_member{" ~ in_session ~ "} unless on (" ~ group ~ ", rank) "
                ~ blocked_since(in_session) ~ ")" %}
              topk(100, max by (group, rank, host, ip) (<<with_host(awaited, in_session)>>
                * on (<<group>>) group_left () (time() - min by (<<group>>) (<<blocked_since(in_session)>>))))

- name: failed-exits
  panels:
    - chart:
        title: Failed worker exits
        description: Workers that failed in each interval, by cause.
        style: bars
        quiet: true
        series:
          "{{reason}}": sum by (reason) (<<step_growth('rayvitals_worker_exits_total{outcome="failed", ' ~ chosen ~ "}")>>) > 0

- name: churn
  panels:
    - chart:
        title: Live workers
        description: Worker processes alive.
        series:
          workers: sum(rayvitals_workers{<<chosen>>})
    - chart:
        title: Spawns and routine exits
        description: Workers started, and workers that ended with nothing wrong, by reason.
        unit: "suffix:/min"
        # Every node has several of these series, so more steps would be slow.
        steps: 24
        series:
          spawned: sum(<<step_growth("rayvitals_worker_spawns_total{" ~ chosen ~ "}")>>) * <<per_minute>>
          "{{reason}}": >-
            sum by (reason) (<<step_growth('rayvitals_worker_exits_total{outcome="routine", ' ~ chosen ~ "}")>>)
            * <<per_minute>>
