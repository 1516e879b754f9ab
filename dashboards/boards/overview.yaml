- name: rayvitals-overview
  board:
    title: rayvitals / Overview
    description: Is anything wrong, since when, in which job, for which cause and on which node.
    panels:
      - health
      - recent-incidents
      - missing-ranks
      - awaited-ranks
      - unschedulable-work
      - root-incidents
      - incidents-over-time
      - failed-exits
      - section: Consequences
      - listing:
          title: Cascades
          description: Failures in this time range that only followed from another one.
          size: [12, 6]
          labels: [cause]
          values:
            Latest:
              unit: dateTimeFromNow
              query: 1000 * max by (cause) (<<in_range(last_incident(chosen, "cascade"))>>)
            Nodes:
              query: count by (cause) (<<in_range(last_incident(chosen, "cascade"))>>)
      - listing:
          title: Lost nodes
          description: The 100 nodes that the head most recently marked dead.
          size: [12, 6]
          labels: [lost_ip, SessionName]
          values:
            Lost:
              unit: dateTimeFromNow
              query: >-
                topk(100, 1000 * max by (lost_ip, SessionName) (
                  <<in_range("rayvitals_node_lost_timestamp_seconds{" ~ in_session ~ ', lost_ip=~"$Node"}')>>))
      - section: Routine
      - churn
