# Built from dashboards/rules.yaml by dashboards/build.py.
groups:
- name: rayvitals
  rules:
  - record: target:rayvitals_host:info
    expr: (topk by (ray_io_cluster, SessionName, ip, instance) (1, 2 * group by (ray_io_cluster, SessionName, ip,
      instance, host) (rayvitals_node_info) or group by (ray_io_cluster, SessionName, ip, instance, host) (last_over_time(rayvitals_node_info[30m])))
      > bool 0)
  - record: node_cause:rayvitals_root_incident:timestamp
    expr: max by (ray_io_cluster, SessionName, ip, host, cause) ((max_over_time(rayvitals_last_incident_timestamp_seconds{role="root"}[10m])
      > time() - 600) * on (ray_io_cluster, SessionName, ip, instance) group_left (host) target:rayvitals_host:info
      or on (ray_io_cluster, SessionName, ip, instance, cause) (max_over_time(rayvitals_last_incident_timestamp_seconds{role="root"}[10m])
      > time() - 600))
  - record: incident:rayvitals_recent:timestamp
    expr: topk by (ray_io_cluster, SessionName, incident) (1, (max_over_time(rayvitals_incident_timestamp_seconds[10m])
      > time() - 600))
  - record: incident:rayvitals_failure:timestamp
    expr: label_replace(incident:rayvitals_recent:timestamp{role="root", state="failure"}, "ip", "$1", "origin_ip",
      "(.+)")
  - record: incident:rayvitals_failure:times
    expr: (incident:rayvitals_failure:timestamp > bool 0) + on (ray_io_cluster, SessionName, incident) group_left
      () max by (ray_io_cluster, SessionName, incident) (max_over_time(rayvitals_incident_repeats[10m])) or on (ray_io_cluster,
      SessionName, incident) (incident:rayvitals_failure:timestamp > bool 0)
  - record: job_cause:rayvitals_root_incident:timestamp
    expr: max without (workload, incident, role, state, job_id, ended_job, rank, signal, where, origin_ip, node_id,
      job, instance, namespace, pod, container, endpoint, service) (incident:rayvitals_failure:timestamp) * on (ray_io_cluster,
      SessionName, ip) group_left (host) topk by (ray_io_cluster, SessionName, ip) (1, target:rayvitals_host:info)
      or on (ray_io_cluster, SessionName, ip) max without (workload, incident, role, state, job_id, ended_job, rank,
      signal, where, origin_ip, node_id, job, instance, namespace, pod, container, endpoint, service) (incident:rayvitals_failure:timestamp)
      or on (ray_io_cluster, SessionName, ip, cause) (node_cause:rayvitals_root_incident:timestamp unless node_cause:rayvitals_root_incident:timestamp
      <= on (ray_io_cluster, SessionName, ip, cause) group_left () max by (ray_io_cluster, SessionName, ip, cause)
      (max_over_time(rayvitals_incident_timestamp_seconds{role="root", state!="may_be_handled"}[10m])))
  - record: node_cause:rayvitals_root_incidents:total
    expr: sum by (ray_io_cluster, SessionName, ip, cause) (rayvitals_incidents_total{role="root"} > 0 or -rayvitals_quiet_incidents_total)
  - record: node_cause:rayvitals_crash_loop:increase10m
    expr: ((last_over_time(node_cause:rayvitals_root_incidents:total{cause!~"application_error|collective_peer_lost|collective_stalled|dependency_broken|device_held|health_check_failed|node_lost|object_lost|ray_start_failed|unschedulable|worker_stalled"}[10m])
      - last_over_time(node_cause:rayvitals_root_incidents:total{cause!~"application_error|collective_peer_lost|collective_stalled|dependency_broken|device_held|health_check_failed|node_lost|object_lost|ray_start_failed|unschedulable|worker_stalled"}[15m]
      offset 10m) >= 0 or last_over_time(node_cause:rayvitals_root_incidents:total{cause!~"application_error|collective_peer_lost|collective_stalled|dependency_broken|device_held|health_check_failed|node_lost|object_lost|ray_start_failed|unschedulable|worker_stalled"}[10m]))
      >= 5 and changes(node_cause:rayvitals_root_incidents:total[10m]) >= 2) * on (ray_io_cluster, SessionName,
      ip, cause) group_right () (node_cause:rayvitals_root_incident:timestamp > bool 0)
  - record: session_host:rayvitals_device_init_failures:increase30m
    expr: sum by (ray_io_cluster, SessionName, host) (((last_over_time(rayvitals_device_init_failures_total{cause=~"device_arch_mismatch|device_busy|device_driver_mismatch|device_init_failed|device_not_visible"}[30m])
      - last_over_time(rayvitals_device_init_failures_total{cause=~"device_arch_mismatch|device_busy|device_driver_mismatch|device_init_failed|device_not_visible"}[15m]
      offset 30m) >= 0 or last_over_time(rayvitals_device_init_failures_total{cause=~"device_arch_mismatch|device_busy|device_driver_mismatch|device_init_failed|device_not_visible"}[30m]))
      and on (ray_io_cluster, SessionName, ip, instance, cause) (max_over_time(rayvitals_last_incident_timestamp_seconds{role="root",
      cause=~"device_arch_mismatch|device_busy|device_driver_mismatch|device_init_failed|device_not_visible"}[30m])
      > time() - 1800)) * on (ray_io_cluster, SessionName, ip, instance) group_left (host) target:rayvitals_host:info)
  - record: session_host:rayvitals_device_inits:increase30m
    expr: sum by (ray_io_cluster, SessionName, host) ((last_over_time(rayvitals_device_init_seconds_count{outcome="ok"}[30m])
      - last_over_time(rayvitals_device_init_seconds_count{outcome="ok"}[15m] offset 30m) >= 0 or last_over_time(rayvitals_device_init_seconds_count{outcome="ok"}[30m]))
      * on (ray_io_cluster, SessionName, ip, instance) group_left (host) target:rayvitals_host:info or session_host:rayvitals_device_init_failures:increase30m)
  - record: session_host:rayvitals_device_peer_inits:increase30m
    expr: sum by (ray_io_cluster, SessionName) (session_host:rayvitals_device_inits:increase30m) - on (ray_io_cluster,
      SessionName) group_right () session_host:rayvitals_device_inits:increase30m >= 3
  - record: session_host:rayvitals_device_init_peer_failures:ratio30m
    expr: (sum by (ray_io_cluster, SessionName) (session_host:rayvitals_device_init_failures:increase30m) - on (ray_io_cluster,
      SessionName) group_right () (session_host:rayvitals_device_init_failures:increase30m or 0 * session_host:rayvitals_device_inits:increase30m))
      / session_host:rayvitals_device_peer_inits:increase30m
  - record: host:rayvitals_device_init_failures:expected30m
    expr: sum by (ray_io_cluster, host) (session_host:rayvitals_device_inits:increase30m * session_host:rayvitals_device_init_peer_failures:ratio30m)
  - record: host:rayvitals_device_inits:compared30m
    expr: sum by (ray_io_cluster, host) (session_host:rayvitals_device_inits:increase30m and session_host:rayvitals_device_peer_inits:increase30m)
      > 0
  - record: host:rayvitals_device_init_failures:compared30m
    expr: sum by (ray_io_cluster, host) (session_host:rayvitals_device_init_failures:increase30m and session_host:rayvitals_device_peer_inits:increase30m)
  - record: host:rayvitals_device_peer_inits:weighted30m
    expr: host:rayvitals_device_inits:compared30m ^ 2 / sum by (ray_io_cluster, host) (session_host:rayvitals_device_inits:increase30m
      ^ 2 / session_host:rayvitals_device_peer_inits:increase30m)
  - record: host:rayvitals_bad_node:ratio30m
    expr: (host:rayvitals_device_init_failures:compared30m >= 3) / host:rayvitals_device_inits:compared30m >= 0.1
      > 2 * (host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m) and (host:rayvitals_device_inits:compared30m
      * ln((host:rayvitals_device_init_failures:compared30m / host:rayvitals_device_inits:compared30m) ^ (host:rayvitals_device_init_failures:compared30m
      / host:rayvitals_device_inits:compared30m) * (1 - (host:rayvitals_device_init_failures:compared30m / host:rayvitals_device_inits:compared30m))
      ^ (1 - (host:rayvitals_device_init_failures:compared30m / host:rayvitals_device_inits:compared30m))) + host:rayvitals_device_peer_inits:weighted30m
      * ln((host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m) ^ (host:rayvitals_device_init_failures:expected30m
      / host:rayvitals_device_inits:compared30m) * (1 - (host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m))
      ^ (1 - (host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m))) - (host:rayvitals_device_inits:compared30m
      + host:rayvitals_device_peer_inits:weighted30m) * ln(((host:rayvitals_device_init_failures:compared30m + host:rayvitals_device_peer_inits:weighted30m
      * (host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m)) / (host:rayvitals_device_inits:compared30m
      + host:rayvitals_device_peer_inits:weighted30m)) ^ ((host:rayvitals_device_init_failures:compared30m + host:rayvitals_device_peer_inits:weighted30m
      * (host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m)) / (host:rayvitals_device_inits:compared30m
      + host:rayvitals_device_peer_inits:weighted30m)) * (1 - ((host:rayvitals_device_init_failures:compared30m
      + host:rayvitals_device_peer_inits:weighted30m * (host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m))
      / (host:rayvitals_device_inits:compared30m + host:rayvitals_device_peer_inits:weighted30m))) ^ (1 - ((host:rayvitals_device_init_failures:compared30m
      + host:rayvitals_device_peer_inits:weighted30m * (host:rayvitals_device_init_failures:expected30m / host:rayvitals_device_inits:compared30m))
      / (host:rayvitals_device_inits:compared30m + host:rayvitals_device_peer_inits:weighted30m)))) > on (ray_io_cluster)
      group_left () ln(15 * count by (ray_io_cluster) (host:rayvitals_device_inits:compared30m)))
  - record: rank:rayvitals_collective_missing:info
    expr: group without (job, instance, namespace, pod, container, endpoint, service) ((((rayvitals_collective_member
      unless on (ray_io_cluster, SessionName, group, rank) rayvitals_collective_waiting_since_timestamp_seconds
      unless on (ray_io_cluster, SessionName, ip, instance, group, rank) (rayvitals_collective_setup_calls >= on
      (ray_io_cluster, SessionName, group) group_left () min by (ray_io_cluster, SessionName, group) (rayvitals_collective_setup_calls{state=~"waiting|failed"})))
      or on (ray_io_cluster, SessionName, group) (rayvitals_collective_member unless on (ray_io_cluster, SessionName,
      group, rank) rayvitals_collective_waiting_since_timestamp_seconds and on (ray_io_cluster, SessionName, ip,
      instance, group, rank) (rayvitals_collective_setup_calls{state="failed"} == on (ray_io_cluster, SessionName,
      group) group_left () min by (ray_io_cluster, SessionName, group) (rayvitals_collective_setup_calls{state=~"waiting|failed"}))))
      and on (ray_io_cluster, SessionName, group) rayvitals_collective_waiting_since_timestamp_seconds) * on (ray_io_cluster,
      SessionName, ip, instance) group_left (host) target:rayvitals_host:info or on (ray_io_cluster, SessionName,
      group, rank) (((rayvitals_collective_member unless on (ray_io_cluster, SessionName, group, rank) rayvitals_collective_waiting_since_timestamp_seconds
      unless on (ray_io_cluster, SessionName, ip, instance, group, rank) (rayvitals_collective_setup_calls >= on
      (ray_io_cluster, SessionName, group) group_left () min by (ray_io_cluster, SessionName, group) (rayvitals_collective_setup_calls{state=~"waiting|failed"})))
      or on (ray_io_cluster, SessionName, group) (rayvitals_collective_member unless on (ray_io_cluster, SessionName,
      group, rank) rayvitals_collective_waiting_since_timestamp_seconds and on (ray_io_cluster, SessionName, ip,
      instance, group, rank) (rayvitals_collective_setup_calls{state="failed"} == on (ray_io_cluster, SessionName,
      group) group_left () min by (ray_io_cluster, SessionName, group) (rayvitals_collective_setup_calls{state=~"waiting|failed"}))))
      and on (ray_io_cluster, SessionName, group) rayvitals_collective_waiting_since_timestamp_seconds))
  - record: group:rayvitals_collective_stalled:seconds
    expr: time() - min by (ray_io_cluster, SessionName, group) (rayvitals_collective_waiting_since_timestamp_seconds
      <= on (ray_io_cluster, SessionName, ip, instance) group_left () max by (ray_io_cluster, SessionName, ip, instance)
      (rayvitals_last_incident_timestamp_seconds{role="root", cause="collective_stalled"}))
  - record: rank:rayvitals_collective_late:info
    expr: group without (world, world_rank, job, instance, namespace, pod, container, endpoint, service) (label_replace(label_replace(group
      without (group, state, peer) (((rayvitals_collective_calls{state=~"idle"} < on (ray_io_cluster, SessionName,
      group) group_left () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_calls{state=~"blocked|waiting",
      peer="none"}) or rayvitals_collective_calls{state=~"stopped"} <= on (ray_io_cluster, SessionName, group) group_left
      () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_calls{state=~"blocked|waiting", peer="none"})
      or rayvitals_collective_calls{state=~"idle|stopped"} and on (ray_io_cluster, SessionName, group, world_rank)
      label_replace(group by (ray_io_cluster, SessionName, group, peer) (rayvitals_collective_calls{state=~"blocked|waiting"}),
      "world_rank", "$1", "peer", "(.*)")) or on (ray_io_cluster, SessionName, world) (rayvitals_collective_calls{state=~"silent|stopped"}
      and on (ray_io_cluster, SessionName, group) rayvitals_collective_calls{state=~"blocked|waiting"} and on (ray_io_cluster,
      SessionName, group) (count by (ray_io_cluster, SessionName, group, world) (group by (ray_io_cluster, SessionName,
      group, world, world_rank) (rayvitals_collective_calls{state=~"blocked|waiting|idle|silent|stopped"})) == on
      (ray_io_cluster, SessionName, group) group_left () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_world_size)))
      or on (ray_io_cluster, SessionName, world) (rayvitals_collective_calls{state=~"idle"} and on (ray_io_cluster,
      SessionName, group) rayvitals_collective_calls{state=~"blocked", peer=~"none|unknown"} and on (ray_io_cluster,
      SessionName, group) (count by (ray_io_cluster, SessionName, group, world) (group by (ray_io_cluster, SessionName,
      group, world, world_rank) (rayvitals_collective_calls{state=~"blocked|waiting|idle|silent|stopped"})) == on
      (ray_io_cluster, SessionName, group) group_left () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_world_size))))),
      "group", "$1", "world", "(.*)"), "rank", "$1", "world_rank", "(.*)") * on (ray_io_cluster, SessionName, ip)
      group_left (host) topk by (ray_io_cluster, SessionName, ip) (1, target:rayvitals_host:info) or on (ray_io_cluster,
      SessionName, ip) label_replace(label_replace(group without (group, state, peer) (((rayvitals_collective_calls{state=~"idle"}
      < on (ray_io_cluster, SessionName, group) group_left () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_calls{state=~"blocked|waiting",
      peer="none"}) or rayvitals_collective_calls{state=~"stopped"} <= on (ray_io_cluster, SessionName, group) group_left
      () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_calls{state=~"blocked|waiting", peer="none"})
      or rayvitals_collective_calls{state=~"idle|stopped"} and on (ray_io_cluster, SessionName, group, world_rank)
      label_replace(group by (ray_io_cluster, SessionName, group, peer) (rayvitals_collective_calls{state=~"blocked|waiting"}),
      "world_rank", "$1", "peer", "(.*)")) or on (ray_io_cluster, SessionName, world) (rayvitals_collective_calls{state=~"silent|stopped"}
      and on (ray_io_cluster, SessionName, group) rayvitals_collective_calls{state=~"blocked|waiting"} and on (ray_io_cluster,
      SessionName, group) (count by (ray_io_cluster, SessionName, group, world) (group by (ray_io_cluster, SessionName,
      group, world, world_rank) (rayvitals_collective_calls{state=~"blocked|waiting|idle|silent|stopped"})) == on
      (ray_io_cluster, SessionName, group) group_left () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_world_size)))
      or on (ray_io_cluster, SessionName, world) (rayvitals_collective_calls{state=~"idle"} and on (ray_io_cluster,
      SessionName, group) rayvitals_collective_calls{state=~"blocked", peer=~"none|unknown"} and on (ray_io_cluster,
      SessionName, group) (count by (ray_io_cluster, SessionName, group, world) (group by (ray_io_cluster, SessionName,
      group, world, world_rank) (rayvitals_collective_calls{state=~"blocked|waiting|idle|silent|stopped"})) == on
      (ray_io_cluster, SessionName, group) group_left () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_world_size))))),
      "group", "$1", "world", "(.*)"), "rank", "$1", "world_rank", "(.*)"))
  - record: group:rayvitals_collective_all_blocked:info
    expr: group without (world) (label_replace(label_replace(group without (group, ip, world_rank, state, peer,
      where, job, instance, namespace, pod, container, endpoint, service)(rayvitals_collective_calls{state=~"blocked"}
      and on (ray_io_cluster, SessionName, world) (count by (ray_io_cluster, SessionName, group, world) (group by
      (ray_io_cluster, SessionName, group, world, world_rank) (rayvitals_collective_calls{state=~"blocked|blocked_in_subgroup"}))
      == on (ray_io_cluster, SessionName, group) group_left () max by (ray_io_cluster, SessionName, group) (rayvitals_collective_world_size))),
      "group", "$1", "world", "(.*)"), "rank", "$1", "world_rank", "(.*)")) unless on (ray_io_cluster, SessionName,
      group) rank:rayvitals_collective_late:info
  - record: group:rayvitals_collective_blocked:seconds
    expr: max by (ray_io_cluster, SessionName, group) (label_replace(time() - min by (ray_io_cluster, SessionName,
      world) (rayvitals_collective_blocked_since_timestamp_seconds * on (ray_io_cluster, SessionName, group) group_left
      (world) group by (ray_io_cluster, SessionName, group, world) (rayvitals_collective_calls{state=~"blocked|waiting"})),
      "group", "$1", "world", "(.*)"))
  - record: node_phase:rayvitals_collective_setup_seconds:mean10m
    expr: sum by (ray_io_cluster, SessionName, ip, backend, phase) ((last_over_time(rayvitals_collective_setup_seconds_sum{outcome="ok"}[10m])
      - last_over_time(rayvitals_collective_setup_seconds_sum{outcome="ok"}[15m] offset 10m) >= 0 or last_over_time(rayvitals_collective_setup_seconds_sum{outcome="ok"}[10m])))
      / (sum by (ray_io_cluster, SessionName, ip, backend, phase) ((last_over_time(rayvitals_collective_setup_seconds_count{outcome="ok"}[10m])
      - last_over_time(rayvitals_collective_setup_seconds_count{outcome="ok"}[15m] offset 10m) >= 0 or last_over_time(rayvitals_collective_setup_seconds_count{outcome="ok"}[10m])))
      > 0)
  - record: node_signal:rayvitals_signals_received:increase10m
    expr: sum by (ray_io_cluster, SessionName, ip, signal, sender) ((last_over_time(rayvitals_signals_received_total[10m])
      - last_over_time(rayvitals_signals_received_total[15m] offset 10m) >= 0 or last_over_time(rayvitals_signals_received_total[10m])))
      > 0
  - record: node:rayvitals_lost:timestamp
    expr: max by (ray_io_cluster, SessionName, ip) (label_replace((max_over_time(rayvitals_node_lost_timestamp_seconds[10m])
      > time() - 600) , "ip", "$1", "lost_ip", "(.*)") or (node_cause:rayvitals_root_incident:timestamp{cause="node_lost"}
      unless on (ray_io_cluster, SessionName, ip) (max_over_time(rayvitals_node_lost_timestamp_seconds[10m]) > time()
      - 600)))
  - record: node_library:rayvitals_version:info
    expr: (group by (ray_io_cluster, SessionName, ip, host, library, version) (label_replace(label_replace(rayvitals_node_info{ray_version!~"|unknown"},
      "version", "$1", "ray_version", "([^+]*).*"), "library", "ray", "", "")) or group by (ray_io_cluster, SessionName,
      ip, host, library, version) (label_replace(label_replace(rayvitals_node_info{driver_version!~"|unknown"},
      "version", "$1", "driver_version", "([^+]*).*"), "library", "driver", "", "")) or group by (ray_io_cluster,
      SessionName, ip, host, library, version) (label_replace(label_replace(rayvitals_node_info{torch_version!~"|unknown"},
      "version", "$1", "torch_version", "([^+]*).*"), "library", "torch", "", "")) or group by (ray_io_cluster,
      SessionName, ip, host, library, version) (label_replace(label_replace(rayvitals_node_info{nccl_version!~"|unknown"},
      "version", "$1", "nccl_version", "([^+]*).*"), "library", "nccl", "", "")))
  - alert: RayBadNode
    expr: host:rayvitals_bad_node:ratio30m
    labels:
      severity: critical
    annotations:
      summary: 'Device init fails on {{ $labels.host }} in {{ $value | humanizePercentage }} of attempts, far more
        than on other hosts. Drain it.{{ $found := $labels }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{
        with $found.workload }} Workload {{ . }}.{{ end }} {{- with $found.signal }} Signal {{ . }}.{{ end }}{{
        with $found.where }} At {{ . }}.{{ end }} Run: rayvitals explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$`
        $found.ray_job }} --job {{ $found.ray_job }} {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id
        }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-devices?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raybadnode
  - alert: RayDeviceHardwareFault
    expr: group by (ray_io_cluster, SessionName, ip, host) (job_cause:rayvitals_root_incident:timestamp{cause=~"device_hardware_fault"}
      or (max_over_time(rayvitals_devices{state=~"unhealthy|missing"}[2m]) > 0) * on (ray_io_cluster, SessionName,
      ip, instance) group_left (host) target:rayvitals_host:info)
    labels:
      severity: critical
      cause: device_hardware_fault
    annotations:
      summary: 'A device on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }}
        has a hardware fault or is missing.{{ range printf `topk(4, sum by (device, code) (last_over_time(rayvitals_device_errors_total{SessionName=%q,
        ip=%q}[10m])) > 0)` $labels.SessionName $labels.ip | query | sortByLabel "device" }} Device {{ .Labels.device
        }} logged {{ .Labels.code }}.{{ end }}{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="device_hardware_fault",
        SessionName=%q, ip=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="device_hardware_fault",
        SessionName=%q, ip=%q})` $labels.SessionName $labels.ip $labels.SessionName $labels.ip | query }}{{ with
        first . }}{{ $found = .Labels }}{{ end }}{{ end }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with
        $found.workload }} Workload {{ . }}.{{ end }} {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with
        $found.where }} At {{ . }}.{{ end }} Run: rayvitals explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$`
        $found.ray_job }} --job {{ $found.ray_job }} {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id
        }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-devices?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raydevicehardwarefault
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="device_hardware_fault",
        SessionName=%q, ip=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="device_hardware_fault",
        SessionName=%q, ip=%q})` $labels.SessionName $labels.ip $labels.SessionName $labels.ip | query }}{{ with
        first . }}/viewer?nodeId={{ .Labels.node_id | urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident
        | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayCollectiveStalled
    expr: rank:rayvitals_collective_missing:info * on (ray_io_cluster, SessionName, group) group_left () group:rayvitals_collective_stalled:seconds
      or on (ray_io_cluster, SessionName, group) (group without (rank, ip, job, instance, namespace, pod, container,
      endpoint, service) (rayvitals_collective_member) * on (ray_io_cluster, SessionName, group) group_left () group:rayvitals_collective_stalled:seconds
      and on (ray_io_cluster, SessionName, group) group:rayvitals_collective_stalled:seconds offset 1m unless on
      (ray_io_cluster, SessionName, group) last_over_time(rank:rayvitals_collective_missing:info[2m]))
    labels:
      severity: critical
      cause: collective_stalled
    annotations:
      summary: 'Group {{ $labels.group }} has waited {{ $value | humanizeDuration }} {{ if $labels.rank }}for rank
        {{ $labels.rank }} on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end
        }}.{{ else }}and every known rank has arrived: a rank never started, or the ranks cannot reach each other.{{
        end }}{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="collective_stalled",
        SessionName=%q, ray_job=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="collective_stalled",
        SessionName=%q, ray_job=%q})` $labels.SessionName $labels.ray_job $labels.SessionName $labels.ray_job |
        query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end }} {{- with $found.ray_job }} Job {{ . }}.{{
        end }}{{ with $found.workload }} Workload {{ . }}.{{ end }} {{- with $found.signal }} Signal {{ . }}.{{
        end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$`
        $found.ray_job }} --job {{ $found.ray_job }} {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id
        }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-collectives?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raycollectivestalled
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="collective_stalled",
        SessionName=%q, ray_job=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="collective_stalled",
        SessionName=%q, ray_job=%q})` $labels.SessionName $labels.ray_job $labels.SessionName $labels.ray_job |
        query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id | urlquery }}&fileName=rayvitals%2Fincident-{{
        .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayCollectiveHung
    expr: (rank:rayvitals_collective_late:info or group:rayvitals_collective_all_blocked:info) * on (ray_io_cluster,
      SessionName, group) group_left () group:rayvitals_collective_blocked:seconds
    labels:
      severity: critical
      cause: collective_hang
    annotations:
      summary: 'Group {{ $labels.group }} has been blocked for {{ $value | humanizeDuration }} {{- if $labels.rank
        }} on rank {{ $labels.rank }} on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip
        }}{{ end }}, which is not working. {{- else }} with no rank missing: the ranks are in different collectives,
        or a link is down.{{ end }}{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="collective_hang",
        SessionName=%q, ray_job=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="collective_hang",
        SessionName=%q, ray_job=%q})` $labels.SessionName $labels.ray_job $labels.SessionName $labels.ray_job |
        query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end }} {{- with $found.ray_job }} Job {{ . }}.{{
        end }}{{ with $found.workload }} Workload {{ . }}.{{ end }} {{- with $found.signal }} Signal {{ . }}.{{
        end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$`
        $found.ray_job }} --job {{ $found.ray_job }} {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id
        }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-collectives?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raycollectivehung
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="collective_hang",
        SessionName=%q, ray_job=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="collective_hang",
        SessionName=%q, ray_job=%q})` $labels.SessionName $labels.ray_job $labels.SessionName $labels.ray_job |
        query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id | urlquery }}&fileName=rayvitals%2Fincident-{{
        .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayCollectiveCrashed
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"collective_crash"}
    labels:
      severity: critical
    annotations:
      summary: 'A rank on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }} crashed
        in the collective library or during its setup.{{ range printf `topk(8, group by (rank) (last_over_time(rayvitals_collective_member{SessionName=%q,
        ip=%q}[10m])))` $labels.SessionName $labels.ip | query | sortByLabel "rank" }} Rank {{ .Labels.rank }} ran
        there.{{ end }}{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-collectives?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raycollectivecrashed
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayWorkerCrashLoop
    expr: (sum without (workload, incident, role, state, job_id, ended_job, rank, signal, where, origin_ip, node_id,
      job, instance, namespace, pod, container, endpoint, service) (incident:rayvitals_failure:times{origin_ip=""})
      >= 5 > bool 0) * on (ray_io_cluster, SessionName, ip, cause) group_left (host) topk by (ray_io_cluster, SessionName,
      ip, cause) (1, node_cause:rayvitals_crash_loop:increase10m) or on (ray_io_cluster, SessionName, ip, cause)
      node_cause:rayvitals_crash_loop:increase10m
    labels:
      severity: critical
    annotations:
      summary: 'Processes on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }}
        have failed with {{ $labels.cause }} {{ $value }} times in 10 minutes.{{ $found := $labels }}{{ with printf
        `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q, ip=%q, ray_job=%q, cause=%q, origin_ip=""})
        or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q, ip=%q, ray_job=%q, cause=%q})` $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause $labels.SessionName $labels.ip $labels.ray_job $labels.cause |
        query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end }} {{- with $found.ray_job }} Job {{ . }}.{{
        end }}{{ with $found.workload }} Workload {{ . }}.{{ end }} {{- with $found.signal }} Signal {{ . }}.{{
        end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$`
        $found.ray_job }} --job {{ $found.ray_job }} {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id
        }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayworkercrashloop
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayNodeLost
    expr: node:rayvitals_lost:timestamp * on (ray_io_cluster, SessionName, ip) group_left (host) topk by (ray_io_cluster,
      SessionName, ip) (1, target:rayvitals_host:info) or on (ray_io_cluster, SessionName, ip) node:rayvitals_lost:timestamp
    labels:
      severity: critical
      cause: node_lost
    annotations:
      summary: 'Ray lost the node {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{
        end }}.{{ $found := $labels }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }}
        Workload {{ . }}.{{ end }} {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At
        {{ . }}.{{ end }} Run: rayvitals explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job
        }} --job {{ $found.ray_job }} {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{
        end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raynodelost
  - alert: RayDeviceInitFailed
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"device_arch_mismatch|device_busy|device_driver_mismatch|device_forked|device_init_failed|device_not_visible"}
    labels:
      severity: warning
    annotations:
      summary: 'Device init failed on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{
        end }}: {{ $labels.cause }}.{{ range printf `topk(8, sum by (device) (last_over_time(rayvitals_device_init_failures_total{device!~"|unknown",
        SessionName=%q, ip=%q, cause=%q}[10m])) > 0)` $labels.SessionName $labels.ip $labels.cause | query | sortByLabel
        "device" }} Device {{ .Labels.device }}.{{ end }}{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-devices?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raydeviceinitfailed
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayCollectiveMisconfigured
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"collective_backend_mismatch|collective_duplicate_device"}
    labels:
      severity: warning
    annotations:
      summary: 'A collective group on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{
        end }} is misconfigured: {{ $labels.cause }}.{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-collectives?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raycollectivemisconfigured
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayCollectiveSetupFailed
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"collective_network_error|collective_rendezvous_failed|collective_timeout"}
    labels:
      severity: warning
    annotations:
      summary: 'A rank on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }} could
        not reach its group: {{ $labels.cause }}.{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-collectives?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raycollectivesetupfailed
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayCollectiveSetupSlow
    expr: max by (ray_io_cluster, SessionName, backend, phase) (node_phase:rayvitals_collective_setup_seconds:mean10m)
      > 30
    labels:
      severity: warning
    annotations:
      summary: The {{ $labels.phase }} phase of {{ $labels.backend }} took {{ $value | humanizeDuration }}{{ range
        printf `topk(1, node_phase:rayvitals_collective_setup_seconds:mean10m{SessionName=%q, backend=%q, phase=%q})`
        $labels.SessionName $labels.backend $labels.phase | query | sortByLabel "ip" }} on {{ .Labels.ip }}{{ end
        }}.
      dashboard_url: http://localhost:3000/d/rayvitals-collectives?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raycollectivesetupslow
  - alert: RayWorkerCrashed
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"device_kernel_fault|exited|native_crash|ray_check_failed|unknown"}
    labels:
      severity: warning
    annotations:
      summary: 'A process on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }}
        died: {{ $labels.cause }}.{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayworkercrashed
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayWorkerOutOfMemory
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"device_oom|host_alloc_failed|kernel_oom_kill|ray_oom_kill"}
    labels:
      severity: warning
    annotations:
      summary: 'A process on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }}
        ran out of memory: {{ $labels.cause }}.{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayworkeroutofmemory
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayMemoryRunningOut
    expr: min without (job, instance, namespace, pod, container, endpoint, service) (rayvitals_memory_exhaustion_seconds
      < 1800) * on (ray_io_cluster, SessionName, ip) group_left (host) topk by (ray_io_cluster, SessionName, ip)
      (1, target:rayvitals_host:info) or on (ray_io_cluster, SessionName, ip) min without (job, instance, namespace,
      pod, container, endpoint, service) (rayvitals_memory_exhaustion_seconds < 1800)
    for: 30s
    labels:
      severity: warning
    annotations:
      summary: Memory on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }} will
        run out in {{ $value | humanizeDuration }}, because {{ $labels.grower }} keeps growing. {{- with $labels.ray_job
        }} Job {{ . }}.{{ end }}
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raymemoryrunningout
  - alert: RayWorkerStartFailing
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"runtime_env_failed|version_mismatch|worker_start_failed"}
    labels:
      severity: warning
    annotations:
      summary: 'A worker could not start on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip
        }}{{ end }}: {{ $labels.cause }}.{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayworkerstartfailing
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayUnexpectedSignal
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"interrupted|killed|terminated"} unless on (ray_io_cluster,
      SessionName, ip, cause) (node_cause:rayvitals_root_incident:timestamp{cause="interrupted"} and on (ray_io_cluster,
      SessionName, ip) (node_signal:rayvitals_signals_received:increase10m{signal="SIGINT", sender="terminal"} unless
      on (ray_io_cluster, SessionName, ip) node_signal:rayvitals_signals_received:increase10m{signal="SIGINT", sender="external"}))
    labels:
      severity: warning
    annotations:
      summary: 'A process on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }}
        was {{ $labels.cause }}.{{ if eq $labels.cause "interrupted" }}{{ range printf `node_signal:rayvitals_signals_received:increase10m{signal=~"SIG(INT)",
        sender!~"ray|self|unknown", SessionName=%q, ip=%q}` $labels.SessionName $labels.ip | query | sortByLabel
        "signal" }} {{ .Labels.signal }}, sender: {{ .Labels.sender }}.{{ end }}{{ end }}{{ if eq $labels.cause
        "terminated" }}{{ range printf `node_signal:rayvitals_signals_received:increase10m{signal=~"SIG(TERM|HUP)",
        sender!~"ray|self|unknown", SessionName=%q, ip=%q}` $labels.SessionName $labels.ip | query | sortByLabel
        "signal" }} {{ .Labels.signal }}, sender: {{ .Labels.sender }}.{{ end }}{{ end }}{{ if eq $labels.cause
        "killed" }}{{ range printf `node_signal:rayvitals_signals_received:increase10m{signal=~"SIG(KILL)", sender!~"ray|self|unknown",
        SessionName=%q, ip=%q}` $labels.SessionName $labels.ip | query | sortByLabel "signal" }} {{ .Labels.signal
        }}, sender: {{ .Labels.sender }}.{{ end }}{{ end }}{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayunexpectedsignal
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayDaemonDied
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"agent_died|dashboard_died|gcs_unreachable|log_monitor_failed"}
    labels:
      severity: warning
    annotations:
      summary: 'A Ray daemon failed, as seen from {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{
        $labels.ip }}{{ end }}: {{ $labels.cause }}.{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raydaemondied
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayResourceExhausted
    expr: job_cause:rayvitals_root_incident:timestamp{cause=~"disk_full|object_store_full|resource_limit|shm_exhausted"}
    labels:
      severity: warning
    annotations:
      summary: 'A resource ran out on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{
        end }}: {{ $labels.cause }}.{{ $found := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayresourceexhausted
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{SessionName=%q,
        ip=%q, ray_job=%q, cause=%q})` $labels.SessionName $labels.ip $labels.ray_job $labels.cause $labels.SessionName
        $labels.ip $labels.ray_job $labels.cause | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id |
        urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayWorkUnschedulable
    expr: time() - min without (ip, workload, incident, role, state, job_id, ended_job, rank, signal, where, origin_ip,
      node_id, job, instance, namespace, pod, container, endpoint, service) (rayvitals_pending_since_timestamp_seconds)
    labels:
      severity: warning
      cause: unschedulable
    annotations:
      summary: 'Work has waited {{ $value | humanizeDuration }} and cannot be placed: {{ $labels.reason }}.{{ $found
        := $labels }}{{ with printf `bottomk(1, rayvitals_pending_since_timestamp_seconds{SessionName=%q, ray_job=%q,
        reason=%q})` $labels.SessionName $labels.ray_job $labels.reason | query }}{{ with first . }}{{ $found =
        .Labels }}{{ end }}{{ end }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }}
        Workload {{ . }}.{{ end }} {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At
        {{ . }}.{{ end }} Run: rayvitals explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job
        }} --job {{ $found.ray_job }} {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{
        end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-jobs?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayworkunschedulable
      report_url: http://localhost:8265/#/logs{{ with printf `bottomk(1, rayvitals_pending_since_timestamp_seconds{SessionName=%q,
        ray_job=%q, reason=%q})` $labels.SessionName $labels.ray_job $labels.reason | query }}{{ with first . }}/viewer?nodeId={{
        .Labels.node_id | urlquery }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end
        }}{{ end }}
  - alert: RayReplicaUnhealthy
    expr: sum without (ip, incident, role, state, job_id, ended_job, rank, signal, where, origin_ip, node_id, job,
      instance, namespace, pod, container, endpoint, service) (incident:rayvitals_failure:times{cause="health_check_failed"})
      >= 3 or (sum by (ray_io_cluster, SessionName, cause) ((last_over_time(node_cause:rayvitals_root_incidents:total{cause="health_check_failed"}[10m])
      - last_over_time(node_cause:rayvitals_root_incidents:total{cause="health_check_failed"}[15m] offset 10m) >=
      0 or last_over_time(node_cause:rayvitals_root_incidents:total{cause="health_check_failed"}[10m]))) >= 3 unless
      on (ray_io_cluster, SessionName, cause) incident:rayvitals_recent:timestamp)
    labels:
      severity: warning
      cause: health_check_failed
    annotations:
      summary: 'Serve keeps replacing replicas whose health check fails or hangs, {{ $value }} times so far.{{ $found
        := $labels }}{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="health_check_failed", SessionName=%q,
        ray_job=%q, workload=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="health_check_failed",
        SessionName=%q, ray_job=%q, workload=%q})` $labels.SessionName $labels.ray_job $labels.workload $labels.SessionName
        $labels.ray_job $labels.workload | query }}{{ with first . }}{{ $found = .Labels }}{{ end }}{{ end }} {{-
        with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }} {{- with
        $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals explain
        --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }} {{- else
        if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-jobs?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayreplicaunhealthy
      report_url: http://localhost:8265/#/logs{{ with printf `topk(1, incident:rayvitals_failure:timestamp{cause="health_check_failed",
        SessionName=%q, ray_job=%q, workload=%q, origin_ip=""}) or on () topk(1, incident:rayvitals_failure:timestamp{cause="health_check_failed",
        SessionName=%q, ray_job=%q, workload=%q})` $labels.SessionName $labels.ray_job $labels.workload $labels.SessionName
        $labels.ray_job $labels.workload | query }}{{ with first . }}/viewer?nodeId={{ .Labels.node_id | urlquery
        }}&fileName=rayvitals%2Fincident-{{ .Labels.incident | urlquery }}.txt{{ end }}{{ end }}
  - alert: RayVersionDrift
    expr: count by (ray_io_cluster, SessionName, library) (group by (ray_io_cluster, SessionName, library, version)
      (node_library:rayvitals_version:info)) > 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Nodes differ in their {{ $labels.library }} version.{{ range printf `topk by (version) (1, node_library:rayvitals_version:info{SessionName=%q,
        library=%q})` $labels.SessionName $labels.library | query | sortByLabel "version" }} {{ .Labels.host }}
        has {{ .Labels.version }}.{{ end }}
      dashboard_url: http://localhost:3000/d/rayvitals-devices?from=now-1h&to=now{{ with $labels.ray_io_cluster
        }}&var-Cluster={{ . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery
        }}{{ end }}{{ with $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayversiondrift
  - alert: RayvitalsDown
    expr: group by (ray_io_cluster, SessionName, ip, source) (rayvitals_up == 0 or rayvitals_source_state{state="broken"}
      == 1 or (last_over_time(rayvitals_up[1h]) and on (SessionName, ip) ray_node_cpu_count unless on (SessionName,
      ip) rayvitals_up)) * on (ray_io_cluster, SessionName, ip) group_left (host) topk by (ray_io_cluster, SessionName,
      ip) (1, target:rayvitals_host:info) or on (ray_io_cluster, SessionName, ip) group by (ray_io_cluster, SessionName,
      ip, source) (rayvitals_up == 0 or rayvitals_source_state{state="broken"} == 1 or (last_over_time(rayvitals_up[1h])
      and on (SessionName, ip) ray_node_cpu_count unless on (SessionName, ip) rayvitals_up))
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ if $labels.source }}The {{ $labels.source }} source of rayvitals is broken{{ else }}rayvitals
        is not reporting{{ end }} on {{ with $labels.host }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{
        end }}, so failures there may go unseen.'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#rayvitalsdown
  - alert: RayContainerOOMKilled
    expr: group by (namespace, pod, container) ((max_over_time(kube_pod_container_status_terminated_reason{reason="OOMKilled"}[10m])
      == 1 unless kube_pod_container_status_terminated_reason{reason="OOMKilled"} offset 10m == 1) or (kube_pod_container_status_last_terminated_reason{reason="OOMKilled"}
      == 1 and on (namespace, pod, container) changes(kube_pod_container_status_restarts_total[10m]) > 0)) * on
      (namespace, pod) group_left (ray_io_cluster, SessionName, ip, host) topk by (namespace, pod) (1, group by
      (namespace, pod, ray_io_cluster, SessionName, ip, host) (last_over_time(rayvitals_node_info{pod!=""}[30m])))
    labels:
      severity: warning
      cause: kernel_oom_kill
    annotations:
      summary: 'The kernel killed the container {{ $labels.container }} of {{ $labels.pod }} on {{ with $labels.host
        }}{{ . }} ({{ $labels.ip }}){{ else }}{{ $labels.ip }}{{ end }} for its memory use.{{ $found := $labels
        }} {{- with $found.ray_job }} Job {{ . }}.{{ end }}{{ with $found.workload }} Workload {{ . }}.{{ end }}
        {{- with $found.signal }} Signal {{ . }}.{{ end }}{{ with $found.where }} At {{ . }}.{{ end }} Run: rayvitals
        explain --cluster{{ if match `^[\pL\pN_][\pL\pN_.:@/+,=-]*$` $found.ray_job }} --job {{ $found.ray_job }}
        {{- else if match `^[0-9a-f]+$` $found.job_id }} --job {{ $found.job_id }}{{ end }}'
      dashboard_url: http://localhost:3000/d/rayvitals-node?from=now-1h&to=now{{ with $labels.ray_io_cluster }}&var-Cluster={{
        . | urlquery }}{{ end }}{{ with $labels.SessionName }}&var-SessionName={{ . | urlquery }}{{ end }}{{ with
        $labels.ip }}&var-Node={{ . | urlquery }}{{ end }}
      runbook_url: docs/runbooks.md#raycontaineroomkilled
