# What follows a failure does not replace it.
Slurm cancels a step after a task failed:
  cause: unknown
  log: |
    srun: error: n1: task 0: Exited with exit code 1
    slurmstepd: error: *** STEP 1.0 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***

a task fails after Slurm cancelled its step:
  cause: terminated
  log: |
    slurmstepd: error: *** STEP 1.0 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***
    srun: error: n1: task 0: Exited with exit code 1

a SIGTERM follows a node failure:
  cause: node_lost
  log: |
    srun: error: Node failure on n1
    *** SIGTERM received at time=1 ***

code in Ray raises after a death:
  cause: unknown
  log: |
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22
    Traceback (most recent call last):
      File "/lib/site-packages/ray/util/placement_group.py", line 1, in f
    ValueError: the name is taken

code in Ray raises before a death:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "/lib/site-packages/ray/util/placement_group.py", line 1, in f
    ValueError: the name is taken
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

the code of the job raises after a death:
  cause: application_error
  log: |
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22
    Traceback (most recent call last):
      File "a.py", line 1, in f
    ValueError: the name is taken

Slurm ends a step whose task was killed:
  cause: killed
  log: |
    srun: error: n1: task 0: Killed
    srun: Force Terminated StepId=1.0

an exception ends the dashboard:
  cause: dashboard_died
  log: |
    Traceback (most recent call last):
      File "/ray/dashboard/head.py", line 1, in f
    ImportError: a

Ray starts without its dashboard:
  cause: none
  log: |
    Traceback (most recent call last):
      File "/ray/dashboard/head.py", line 1, in f
    ImportError: a
    Started a local Ray instance.

the GCS becomes ready:
  cause: none
  log: |
    Unable to connect to GCS at 192.0.2.1:6379
    GCS is ready.

a task heading names a plain bug:
  cause: application_error
  log: |
    Job 'a' failed
    RayTaskError(KeyError): ray::f() (pid=1, ip=192.0.2.1)

a task heading names a class that any fault may have:
  cause: unknown
  log: |
    Job 'a' failed
    RayTaskError(OSError): ray::f() (pid=1, ip=192.0.2.1)

a worker dies of a bare SystemExit:
  cause: exited
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    SystemExit
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a worker dies of a SystemExit with a message:
  cause: exited
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    SystemExit: no config
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a worker dies of a SystemExit with code 0:
  cause: exited
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    SystemExit: 0
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a script ends with SystemExit 0:
  cause: none
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    SystemExit: 0

Ray raises SystemExit to stop a worker:
  cause: unknown
  log: |
    Traceback (most recent call last):
      File "/lib/site-packages/ray/util/placement_group.py", line 1, in f
    SystemExit
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

the runtime env agent raises:
  cause: runtime_env_failed
  log: |
    File "runtime_env_agent.py", line 9, in GetOrCreateRuntimeEnv
    TypeError: a

Ray times out on a worker that could not register:
  cause: worker_start_failed
  log: |
    Failed to register worker
    Traceback (most recent call last):
      File "/lib/site-packages/ray/util/placement_group.py", line 1, in f
    TimeoutError: late

underlined statements lengthen a traceback:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    a
    ^^
    a
    ^^
    a
    ^^
    a
    ^^
    BadThing: no

a system error of Ray is a mistake in the job:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    ray.exceptions.RaySystemError: System error: Ray has not been
