- name: rayvitals-collectives
  board:
    title: rayvitals / Collectives
    description: Which groups wait in setup or in training, for which rank on which node, and how long setup takes.
    panels:
      - groups-waiting
      - number:
          title: Longest wait
          description: How long the rank that has waited longest has been in setup.
          alarm: orange
          unit: s
          query: >-
            time() - min(rayvitals_collective_waiting_since_timestamp_seconds{<<chosen>>} < time() - 10) or <<zero()>>
      - number:
          title: Ranks missing
          description: Ranks that others in their group are waiting for.
          alarm: orange
          query: count(<<missing_ranks(in_session)>>) or <<zero()>>
      - number:
          title: Failed setups
          description: Setup calls that failed in this time range, counted for each rank.
          alarm: red
          query: >-
            sum(<<range_growth('rayvitals_collective_setup_seconds_count{outcome="failed", ' ~ chosen ~ "}")>>) or <<zero()>>
      - number:
          title: Groups
          description: Groups with a live rank, or one that ended in the last five minutes.
          query: count(group by (<<group>>) (rayvitals_collective_world_size{<<chosen>>})) or <<zero()>>
      - number:
          title: Ranks
          description: Ranks that live, or ended in the last five minutes.
          query: count(rayvitals_collective_member{<<chosen>>}) or <<zero()>>
      - missing-ranks
      - listing:
          title: Groups in setup now
          description: Fewer known ranks than the world size means that a rank never started.
          labels: [group]
          values:
            Waited:
              unit: s
              query: time() - min by (group) (rayvitals_collective_waiting_since_timestamp_seconds{<<in_session>>})
            Waiting:
              query: count by (group) (rayvitals_collective_waiting_since_timestamp_seconds{<<in_session>>})
            Known ranks:
              query: >-
                count by (group) (rayvitals_collective_member{<<in_session>>})
                and on (group) rayvitals_collective_waiting_since_timestamp_seconds{<<in_session>>}
            World size:
              query: >-
                max by (group) (rayvitals_collective_world_size{<<in_session>>})
                and on (group) rayvitals_collective_waiting_since_timestamp_seconds{<<in_session>>}
      - listing:
          title: Collective root causes
          description: The 100 newest collective failures in this time range that did not follow from another, stalls aside.
          labels: [cause, host, ip]
          values:
            Latest:
              unit: dateTimeFromNow
              query: >-
                topk(100, 1000 * max by (cause, host, ip) (
                  <<with_host(in_range(last_incident(
                    'cause=~"' ~ causes(family="collective") ~ '", cause!~"' ~ about_others ~ '", ' ~ chosen)))>>))
      - chart:
          title: Failed setups by phase
          description: Setup calls that failed in each interval, by backend and phase.
          style: bars
          quiet: true
          series:
            "{{backend}} {{phase}}": >-
              sum by (backend, phase) (
                <<step_growth('rayvitals_collective_setup_seconds_count{outcome="failed", ' ~ chosen ~ "}")>>) > 0
      - section: In training
      - awaited-ranks
      - listing:
          title: Blocked ranks
          description: The 100 ranks that have waited longest in a collective, for some seconds at least.
          labels: [group, rank, host, ip]
          values:
            Waited:
              unit: s
              query: topk(100, time() - min by (group, rank, host, ip) (<<with_host(blocked_since(in_session), in_session)>>))
      - chart:
          title: Ranks in a long collective
          description: Ranks that waited in a collective for some seconds in each interval, for the ten groups with most.
          style: bars
          quiet: true
          series:
            "{{group}}": topk(10, count by (group) (last_over_time(<<blocked_since(chosen)>><<step_ahead>>)))
      - section: Setup time
      - chart:
          title: Setup time by backend and phase
          description: Mean time that a rank spent in each phase that it completed.
          unit: s
          style: points
          quiet: true
          series:
            "{{backend}} {{phase}}": <<step_mean("rayvitals_collective_setup_seconds", "backend, phase")>>
      - chart:
          title: Ranks in setup
          description: Ranks inside a setup call, by phase.
          style: bars
          quiet: true
          series:
            "{{phase}}": >-
              count by (phase) (last_over_time(rayvitals_collective_waiting_since_timestamp_seconds{<<chosen>>}<<step_ahead>>))
