- name: rayvitals
  boards:
    dashboards:
      [rayvitals-overview, rayvitals-jobs, rayvitals-node, rayvitals-devices, rayvitals-collectives, ray-rows]

# Only its panels are used: `rayvitals dashboards` merges them into Ray's default board.
- name: ray-rows
  board:
    title: Rows for Ray's Metrics tab
    description: What failed and why, above Ray's own panels.
    panels:
      - section: "rayvitals: what failed and why"
      - health
      - recent-incidents
      - unschedulable-work
      - root-incidents
      - incidents-over-time
      - missing-ranks
