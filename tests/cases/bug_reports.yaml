# What surrounds a log yields to it, and guesses and source code are no evidence.
a guess:
  cause: unknown
  log: |
    I think it is No space left on device.
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a denial:
  cause: unknown
  log: |
    I did not see Too many open files anywhere.
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a question:
  cause: unknown
  log: |
    Could this be ObjectStoreFullError?
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a guess at a crash:
  cause: unknown
  log: |
    Maybe it is a Fatal Python error: Segmentation fault.
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a stated error yields to a crash:
  cause: native_crash
  log: |
    I also got No space left on device.
    (Fit pid=11) *** SIGSEGV received at time=1700000000 ***

a stated error explains a death:
  cause: disk_full
  log: |
    I also got No space left on device.
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a stated error is followed by a guess:
  cause: resource_limit
  log: |
    I get Too many open files, and I think it is a leak.

a guess introduces a quoted error:
  cause: resource_limit
  log: |
    I think this is the relevant error: Too many open files

a denial introduces the log:
  cause: resource_limit
  log: |
    I do not see the reason:
    Too many open files

a long denial introduces a code block:
  cause: resource_limit
  log: |
    I do not see the reason in the many the many the many the many the many logs
    ```
    Too many open files

a question follows an inline code block:
  cause: application_error
  log: |
    ``` KeyError: 'a' ``` Could this be ObjectStoreFullError?

a program speaks in the first person:
  cause: disk_full
  log: |
    OSError: I think there is No space left on device

a title yields to a crash:
  cause: native_crash
  log: |
    # [tune] Too many open files
    (Fit pid=11) *** SIGSEGV received at time=1700000000 ***

a title asks a question:
  cause: unknown
  log: |
    # Too many open files?
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a comment in code names an error:
  cause: unknown
  log: |
    import ray
    # Too many open files
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a first comment names an error:
  cause: none
  log: |
    # Guards against Too many open files
    import ray

a title quotes an exception:
  cause: resource_limit
  log: |
    # OSError: Too many open files
    As the title says.

a grep command names an error:
  cause: none
  log: |
    dmesg | grep -i 'Memory cgroup out of memory'

a grep command is followed by its output:
  cause: kernel_oom_kill
  log: |
    dmesg | grep oom [1.0] python invoked oom-killer: gfp_mask=0xcc0

a comment on a shell command names an error:
  cause: none
  log: |
    ulimit -n 65536  # or else Too many open files

an except clause names errors:
  cause: none
  log: |
    except (ray.exceptions.NodeDiedError, KeyError) as error:

a tuple names errors:
  cause: none
  log: |
    errors = (ObjectStoreFullError, OutOfDiskError)

an import error names an error class:
  cause: dependency_broken
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    ImportError: cannot import name 'OutOfDiskError'
