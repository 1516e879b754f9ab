# A line means what the lines around it say.
the watchdog aborts after a timeout:
  cause: collective_timeout
  log: |
    Watchdog caught collective operation timeout
    *** SIGABRT received at time=1700000000 ***

a SIGTERM follows a timeout:
  cause: collective_timeout
  log: |
    Watchdog caught collective operation timeout
    *** SIGTERM received at time=1700000000 ***

Ctrl-C follows an exception:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    ValueError: bad
    KeyboardInterrupt

a lost peer is printed before its cause:
  cause: application_error
  log: |
    (Fit pid=11) RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.2]:40
    Traceback (most recent call last):
      File "a.py", line 1, in f
    ValueError: bad

a broken pipe yields to a death:
  cause: unknown
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    EOFError
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a lost peer yields to an unexplained death:
  cause: unknown
  log: |
    (Fit pid=11) RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.2]:40
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

a crash in NCCL has lost its banner:
  cause: collective_crash
  log: |
    PC: @ 0x7f00 (unknown) ncclTopoCompute()

an exception in a destructor is ignored:
  cause: none
  log: |
    Exception ignored in: <function A.__del__>
    Traceback (most recent call last):
      File "a.py", line 1, in f
    TypeError: none

the job succeeds after running out of device memory:
  cause: none
  log: |
    RuntimeError: CUDA out of memory.
    Job 'a' succeeded

the raylet is stopped after the driver left:
  cause: none
  log: |
    Driver (pid=5) is disconnected
    received SIGTERM. Existing local drain request = None

the GCS answers in the end:
  cause: none
  log: |
    Unable to connect to GCS at 192.0.2.1:6379
    Connected to Ray cluster.

the actor was killed on purpose:
  cause: none
  log: |
    ray.exceptions.ActorDiedError: a
    The actor is dead because it was killed by `ray.kill`.

a socket error is raised during the rendezvous:
  cause: collective_rendezvous_failed
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in init_process_group
    OSError: No route

an exception ends the dashboard agent:
  cause: agent_died
  log: |
    File "/ray/dashboard/agent.py", line 9, in <module>
    ImportError: grpc

the log ends at the heading of a task error:
  cause: application_error
  log: |
    ray.exceptions.RayTaskError(KeyError): ray::f() (pid=1, ip=192.0.2.1)

a program counter belongs to a SIGTERM:
  cause: terminated
  log: |
    PC: @ 0x0 (unknown)
    *** SIGTERM (@0x7f) received by PID 5 (TID 0x1)

only the last line of a crash is left:
  cause: native_crash
  log: |
    Extension modules: numpy._core, yaml._yaml (total: 2)
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

vLLM explains its SIGTERM afterwards:
  cause: none
  log: |
    *** SIGTERM received at time=1 ***
    regarding SIGTERM received, please ignore

vLLM announces its SIGTERM:
  cause: none
  log: |
    regarding SIGTERM received, please ignore
    *** SIGTERM received at time=1 ***

vLLM does not explain a time limit:
  cause: terminated
  log: |
    slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2025-01-01T10:00:05 DUE TO TIME LIMIT ***
    regarding SIGTERM received, please ignore

a statement in a frame names an error:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    return retry(on=torch.OutOfMemoryError)
    NameError: a

a line under a frame is an error and no statement:
  cause: resource_limit
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    open(a): Too many open files

an XLA thread gets unstuck:
  cause: none
  log: |
    has been waiting for `initialize clique` and may be stuck
    Thread is unstuck!

ROCm is out of resources because it may not open its device:
  cause: device_init_failed
  log: |
    Unable to open /dev/kfd read-write: Permission denied
    HSA_STATUS_ERROR_OUT_OF_RESOURCES

the log ends inside a traceback:
  cause: unknown
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f

the job succeeds after half a traceback:
  cause: none
  log: |
    (Fit pid=11) Traceback (most recent call last):
    Job 'a' succeeded

an exception is logged without its frames:
  cause: application_error
  log: |
    ERROR: KeyError: 'a'

an exception is chained to a death:
  cause: unknown
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    WorkerCrashedError: a
    During handling of the above
    Traceback (most recent call last):
      File "a.py", line 1, in f
    OSError: b

an exception after a death is not chained to it:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    WorkerCrashedError: a
    Traceback (most recent call last):
      File "a.py", line 1, in f
    OSError: b

a get times out after a death:
  cause: unknown
  log: |
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22
    Traceback (most recent call last):
      File "a.py", line 1, in f
    ray.exceptions.GetTimeoutError: Get timed out

a call to the GCS fails:
  cause: gcs_unreachable
  log: |
    File "gcs_utils.py", line 9, in f
    grpc._channel._InactiveRpcError: <a>

a C++ status is no exception:
  cause: none
  log: |
    metric_exporter.cc:206: Export metrics to agent failed: IOError: 14: no connection

a worker prints only the words of the shell:
  cause: native_crash
  log: |
    (Fit pid=11) Segmentation fault

an exception is quoted in backticks:
  cause: application_error
  log: |
    `KeyError: 'a'`

an Xid names the one that caused it:
  cause: device_hardware_fault
  log: |
    NVRM: Xid (PCI:0000:1b:00): 45, caused by previous Xid 79
    NVRM: Xid (PCI:0000:2b:00): 45, caused by previous Xid 79

a retried exception has another chained to it:
  cause: none
  log: |
    retrying
    Traceback (most recent call last):
      File "a.py", line 1, in f
    OSError: a
    During handling of the above
    Traceback (most recent call last):
      File "a.py", line 1, in f
    KeyError: 1

a new exception follows a retried one:
  cause: application_error
  log: |
    retrying
    Traceback (most recent call last):
      File "a.py", line 1, in f
    OSError: a
    Traceback (most recent call last):
      File "a.py", line 1, in f
    KeyError: 1

an actor exits as Ray terminates it:
  cause: none
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in __ray_terminate__
    SystemExit: 0

native frames come before the banner:
  cause: collective_crash
  log: |
    @ 0x7f00 64 ncclFree()
    Fatal Python error: Aborted

the raylet crashes in its object store:
  cause: node_lost
  log: |
    (raylet) *** SIGSEGV received at time=1 ***
    (raylet) @ 0x7f00 64 plasma::PlasmaStore::Create()

coloured lines of like length are not wrapped:
  cause: application_error
  log: "\u001b[33m(raylet)\u001b[0m a a a a a a a a a a a a a a a a a a a a \n\u001b[33m(raylet)\u001b[0m a a a a a a a a a a a a a a a a a a a a a \n\u001b[33m(raylet)\u001b[0m a a a a a a a a a a a a a a a a a a a a a a \nKeyError: 'a'"

an exception class has an unusual name:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    BadThing: no

an exception class is in lower case:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "a.py", line 1, in f
    socket.gaierror: [Errno -2] unknown

a metric is named like an exception:
  cause: none
  log: |
    MeanAbsoluteError: 0.123

no space is left under multiprocessing:
  cause: shm_exhausted
  log: |
    File "/torch/multiprocessing/reductions.py", line 9, in f
    OSError: No space left on device

a DataLoader worker initialises CUDA:
  cause: device_forked
  log: |
    File "worker.py", line 9, in _worker_loop
    RuntimeError: CUDA error: initialization error

a crash happens in init_process_group:
  cause: collective_crash
  log: |
    Fatal Python error: Segmentation fault
    File "c10d.py", line 9 in init_process_group

a traceback has an unknown prefix:
  cause: application_error
  log: |
    <job 7> Traceback (most recent call last):
    <job 7>   File "a.py", line 1, in f
    <job 7> KeyError: 1

pip fails in a runtime env:
  cause: runtime_env_failed
  log: |
    File "/ray/_private/runtime_env/pip.py", line 9, in run
    OSError: a

UCX reports a crash in NCCL:
  cause: collective_crash
  log: |
    [n1:10:0:11] Caught signal 11 (Segmentation fault)
     3  /lib/libnccl.so(+0x1200) [0x7f00]

gdb reports a crash in NCCL:
  cause: collective_crash
  log: |
    Thread 1 "python" received signal SIGSEGV, Segmentation fault.
    #0  0x7f00 in ncclFree (a=1)

the log ends inside an ignored traceback:
  cause: none
  log: |
    Exception ignored in: <function A.__del__>
    Traceback (most recent call last):
      File "a.py", line 1, in f

the log is empty:
  cause: none
  log: ""
