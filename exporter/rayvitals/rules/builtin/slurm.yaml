# Slurm, and the other batch schedulers that Ray runs under.
rules:
  - id: slurm-oom
    cause: kernel_oom_kill
    summary: The job went over its memory limit.
    advice: Raise --mem or --mem-per-cpu. Ray may size itself by the whole node, so also pass --object-store-memory and --memory to ray start.
    match:
      - 'Detected \d+ oom[-_]kill event'
      - 'tasks? [\d,-]+(?::| \(\d+\)) Out Of Memory'
      - 'Exceeded (?:job|step) memory limit'
      - 'exceeded (?:virtual )?memory limit \(\d+ ?>'
      - '(?-i:(?:\s|State=|\|)OUT_OF_ME(?:MORY|\+)(?:[ |,]|$))'
    examples:
      - 'slurmstepd: error: Detected 1 oom_kill event in StepId=12.batch.'
      - 'Job 12 exceeded virtual memory limit (20>10), cancelling it'
    counterexamples:
      - 'CUDA_ERROR_OUT_OF_MEMORY'
      - '#SBATCH --mem=64G'

  - id: slurm-time-limit
    cause: terminated
    summary: The job reached its time limit.
    advice: Raise --time, or checkpoint and resume (--signal gives notice before the limit).
    ends_job: '\*\*\* JOB '
    match:
      - '(?-i:DUE TO TIME LIMIT)'
      - 'has exceeded its time limit'
      - '(?-i:[ |]TIMEOUT[ |]+\d+:\d+|State(?:: |=)TIMEOUT)'
    examples:
      - 'slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***'
    counterexamples: ['#SBATCH --time=01:00:00']

  - id: slurm-preempted
    cause: terminated
    summary: Slurm preempted or requeued the job.
    ends_job: '\*\*\* JOB '
    match:
      - 'CANCELLED AT \S+ DUE TO (?:PREEMPTION|JOB REQUEUE)'
      - '(?-i:[ |]PREEMPTED[ |]+\d+:\d+|State(?:: |=)PREEMPTED)'
    examples: ['*** JOB 12 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO PREEMPTION ***']
    counterexamples: ['#SBATCH --requeue']

  - id: slurm-node-failure
    cause: node_lost
    summary: Slurm lost one of the job's nodes.
    match:
      - '(?-i:DUE TO NODE FAILURE)'
      - 'srun: error: Node failure on'
      - '(?-i:[ |]NODE_FAIL[ |]+\d+:\d+|State(?:: |=)NODE_FAIL)'
    examples:
      - '*** JOB 12 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***'
      - '12|train|NODE_FAIL|1:0'
    counterexamples: ['srun: job 12 has been allocated resources']

  - id: slurm-cancelled
    cause: terminated
    summary: The job was cancelled.
    vague: true
    ends_job: '\*\*\* JOB '
    aftermath_of: [launcher-saw-exit, slurm-node-failure]
    match:
      - 'CANCELLED AT \S+ (?:DUE to SIGNAL \w+ )?\*\*\*'
      - 'tasks? [\d,-]+: Terminated'
      - 'srun: forcing job termination'
      - '(?-i: CANCELLED\+? +0:(?:15|0)\b)'
    # The steps that run `ray start --block` are cancelled whenever their job ends.
    unless: ['^ *[\d_]+\.\d+ .* CANCELLED\+? +0:']
    examples: ['slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***']
    counterexamples: ['srun: job 12 queued and waiting for resources']

  - id: slurm-forced-end
    cause: terminated
    summary: Slurm ended the job's steps.
    vague: true
    aftermath_of: [launcher-saw-exit, slurm-node-failure]
    yields_to: [killed, native_crash, exited, node_lost, gcs_unreachable, collective_timeout]
    match: ['srun: Force Terminated']
    examples: ['srun: Force Terminated StepId=12.0']
    counterexamples: ['srun: job 12 has been allocated resources']

  - id: pbs-time-limit
    cause: terminated
    summary: The job reached its time limit.
    advice: Ask PBS for more with -l walltime, or checkpoint and resume.
    ends_job: 'PBS: job killed'
    match: ['PBS: job killed: walltime']
    examples: ['=>> PBS: job killed: walltime 686 exceeded limit 600']
    counterexamples: ['#PBS -l walltime=00:10:00']

  - id: pbs-memory-limit
    cause: kernel_oom_kill
    summary: The job went over its memory limit.
    advice: Ask PBS for more with -l mem. Ray may size itself by the whole node, so also pass --object-store-memory and --memory to ray start.
    match: ['PBS: job killed: v?mem']
    examples: ['=>> PBS: job killed: mem 9000kb exceeded limit 8000kb']
    counterexamples: ['#PBS -l mem=8gb']

  - id: lsf-time-limit
    cause: terminated
    summary: The job reached its time limit.
    advice: Ask LSF for more with bsub -W, or checkpoint and resume.
    match: ['TERM_RUNLIMIT']
    examples: ['TERM_RUNLIMIT: job killed after reaching LSF run time limit.']
    counterexamples: ['#BSUB -W 1:00']

  - id: lsf-memory-limit
    cause: kernel_oom_kill
    summary: The job went over its memory limit.
    advice: Ask LSF for more with bsub -M. Ray may size itself by the whole node, so also pass --object-store-memory and --memory to ray start.
    match: ['TERM_MEMLIMIT']
    examples: ['TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.']
    counterexamples: ['#BSUB -M 8000']

  - id: lsf-cancelled
    cause: terminated
    summary: The job was cancelled.
    advice: Ask LSF why (bhist -l), and checkpoint so that the job can resume.
    vague: true
    match: ['(?-i:TERM_(?:OWNER|ADMIN|PREEMPT): job killed)']
    examples: ['TERM_OWNER: job killed by owner.']
    counterexamples: ['Successfully completed.']
