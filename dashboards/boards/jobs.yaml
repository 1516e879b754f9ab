- name: rayvitals-jobs
  board:
    title: rayvitals / Jobs
    description: How jobs ended, what ended the failed ones, and where.
    panels:
      - number:
          title: Failed
          description: Jobs that failed in this time range.
          size: [6, 3]
          alarm: red
          query: sum(<<range_growth(jobs("failed"))>>) or <<zero()>>
      - number:
          title: Succeeded
          description: Jobs that succeeded in this time range.
          size: [6, 3]
          query: sum(<<range_growth(jobs("succeeded"))>>) or <<zero()>>
      - number:
          title: Stopped
          description: Jobs that someone stopped in this time range.
          size: [6, 3]
          query: sum(<<range_growth(jobs("stopped"))>>) or <<zero()>>
      - number:
          title: Failure rate
          description: Of the jobs that ran to their end in this time range, the share that failed.
          size: [6, 3]
          unit: percentunit
          query: >-
            sum(<<range_growth(jobs("failed"))>>) / (sum(<<range_growth(jobs("failed|succeeded"))>>) > 0) or <<zero()>>
      - listing:
          title: Failed jobs
          description: The 100 newest failed jobs in this time range, each with the incident that ended it.
          size: [24, 9]
          labels: [ray_job, cause, workload, where, host, ip, incident]
          values:
            Failed:
              unit: dateTimeFromNow
              query: >-
                1000 * <<incident_rows("topk(100, " ~ incidents('ended_job="true", ' ~ chosen, "$__range", "$__range_s") ~ ")")>>
      - unschedulable-work
      - chart:
          title: Outcomes
          description: Jobs that ended in each interval, by outcome.
          size: [9, 8]
          style: bars
          quiet: true
          colors: {succeeded: green, failed: red, stopped: yellow, unknown: gray}
          series:
            "{{status}}": sum by (status) (<<step_growth(jobs(".+"))>>) > 0
      - chart:
          title: Failures by cause
          description: Jobs that failed in each interval, by what ended them.
          size: [9, 8]
          style: bars
          quiet: true
          series:
            "{{cause}}": sum by (cause) (<<step_growth(jobs("failed"))>>) > 0
      - listing:
          title: Causes
          description: How many jobs each cause ended in this time range.
          size: [6, 8]
          labels: [cause]
          values:
            Jobs:
              query: sum by (cause) (<<range_growth(jobs("failed"))>>) > 0
      - recent-incidents
