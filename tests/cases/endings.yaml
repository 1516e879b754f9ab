# How the run ended decides what its troubles meant.
a script echoes that it finished after a crash:
  cause: native_crash
  log: |
    (Fit pid=22) *** SIGSEGV received at time=1700000000 on cpu 1 ***
    Job finished

a thread's traceback comes before the driver's own:
  cause: dependency_broken
  log: |
    Exception in thread Thread-1:
    Traceback (most recent call last):
      File "/lib/python3.11/threading.py", line 9, in run
    ValueError: closed
    Traceback (most recent call last):
      File "train.py", line 1, in <module>
    ModuleNotFoundError: No module named 'a'

a data loader's worker is killed as a finished trainer exits:
  cause: none
  log: |
    (TaskRunner pid=7) step:9 - actor/pg_loss:0.1
    (TaskRunner pid=7) 'Final validation metrics: None'
    (TaskRunner pid=7) Traceback (most recent call last):
    (TaskRunner pid=7)   File "/site-packages/torch/utils/data/_utils/signal_handling.py", line 73, in handler
    (TaskRunner pid=7) RuntimeError: DataLoader worker (pid 99) is killed by signal: Killed.

a logger's pipe breaks as a finished trainer exits:
  cause: none
  log: |
    (TaskRunner pid=7) 'Final validation metrics: None'
    (TaskRunner pid=7) Traceback (most recent call last):
    (TaskRunner pid=7)   File "/site-packages/wandb/sdk/lib/sock_client.py", line 9, in send
    (TaskRunner pid=7) BrokenPipeError: [Errno 32] Broken pipe

an engine's core dies after the last step of the bar:
  cause: none
  log: |
    (TaskRunner pid=7) Training Progress: 100%|##########| 30/30 [35:30<00:00, 71.01s/it]
    (vLLMHttpServer pid=8) ERROR 03-01 10:00:00 [core_client.py:564] Engine core proc EngineCore_DP0 died unexpectedly, shutting down client.

a worker crashes as a finished trainer exits:
  cause: none
  log: |
    (TaskRunner pid=7) 'Final validation metrics: None'
    (WorkerDict pid=8) *** SIGSEGV received at time=1700000000 on cpu 1 ***
    (WorkerDict pid=8) PC: @ 0x7f00 (unknown) c10::cuda::CUDACachingAllocator::free()

the driver fails after its trainer has finished:
  cause: application_error
  log: |
    (TaskRunner pid=7) 'Final validation metrics: None'
    Traceback (most recent call last):
      File "train.py", line 9, in <module>
    KeyError: 'best'

the disk fills as the last checkpoint is saved:
  cause: disk_full
  log: |
    (TaskRunner pid=7) Training Progress: 100%|##########| 30/30 [35:30<00:00, 71.01s/it]
    (WorkerDict pid=8) OSError: [Errno 28] No space left on device

a worker crashes in Ray's own teardown:
  cause: none
  log: |
    (Fit pid=22) *** SIGSEGV received at time=1700000000 on cpu 1 ***
    (Fit pid=22) PC: @ 0x7f00 (unknown) ray::gcs::TaskInfoAccessor::AsyncAddTaskEventData()
    (Fit pid=22) @ 0x7f01 1392 ray::core::CoreWorker::Disconnect()

a job outlives a node and meets its time limit:
  cause: terminated
  log: |
    The node with node id 00ff has been marked dead because the detector has missed too many heartbeats from it.
    training_iteration: 1
    training_iteration: 2
    training_iteration: 3
    =>> PBS: job killed: walltime 686 exceeded limit 600

Slurm cancels Ray's steps after the script has ended:
  cause: none
  log: |
    INFO worker.py:1 -- Connected to Ray cluster.
    slurmstepd: error: *** STEP 12.1 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***
    srun: error: n1: task 0: Exited with exit code 1

a raylet takes the news of its own removal for a fault:
  cause: none
  log: |
    Raylet is terminated. Termination is unexpected. Last 20 lines of the Raylet logs:
    [2025-01-01 10:00:00,000 I 15 15] (raylet) accessor.cc:518: Unregistering node node_id=00ff

an agent cannot tell the GCS that its raylet died:
  cause: node_lost
  log: |
    Raylet is terminated. Termination is unexpected. Last 20 lines of the Raylet logs:
    ray.exceptions.RpcError: Timed out while waiting for GCS to become available.

a shell's complaint comes before Ray starts:
  cause: none
  log: |
    CommandNotFoundError: Your shell has not been properly configured to use 'conda activate'.
    Ray runtime started.

NCCL's monitoring port is taken:
  cause: none
  log: |
    n1:22:23 [0] ras/client_support.cc:160 NCCL WARN Call to bind failed: Address already in use

the last run of a file succeeds:
  cause: none
  log: |
    INFO worker.py:1 -- Started a local Ray instance.
    Traceback (most recent call last):
      File "train.py", line 9, in <module>
    torch.OutOfMemoryError: CUDA out of memory.
    INFO worker.py:1 -- Started a local Ray instance.
    INFO tune.py:1 -- Total run time: 9.1 seconds (9.0 seconds for the tuning loop).

the last run of a file says nothing:
  cause: device_oom
  log: |
    INFO worker.py:1 -- Started a local Ray instance.
    Traceback (most recent call last):
      File "train.py", line 9, in <module>
    torch.OutOfMemoryError: CUDA out of memory.
    INFO worker.py:1 -- Started a local Ray instance.

another person replies with another error:
  cause: interrupted
  log: |
    Stop signal received (e.g. via SIGINT/Ctrl+C), ending Ray Tune run.
    Same here, on another machine.
    OSError: [WinError 1455] The paging file is too small for this operation to complete.

a wait that never ends is stopped by hand:
  cause: unschedulable
  log: |
    (autoscaler +8s) Error: No available node types can fulfill resource request {'GPU': 8.0}.
    Traceback (most recent call last):
      File "train.py", line 9, in <module>
    KeyboardInterrupt

a wait ends before the time limit:
  cause: terminated
  log: |
    (autoscaler +8s) Error: No available node types can fulfill resource request {'GPU': 8.0}.
    (Fit pid=22) step 1 loss 0.5
    slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***

work queues behind other work:
  cause: none
  log: |
    (autoscaler +8s) Warning: The following resource request cannot be scheduled right now: {'CPU': 1.0}.

trials queue while others run, and the time limit comes:
  cause: terminated
  log: |
    Trial status: 2 RUNNING | 8 PENDING
    (autoscaler +8s) Warning: The following resource request cannot be scheduled right now: {'CPU': 1.0}.
    (autoscaler +43s) Warning: The following resource request cannot be scheduled right now: {'CPU': 1.0}.
    (autoscaler +78s) Warning: The following resource request cannot be scheduled right now: {'CPU': 1.0}.
    Trial status: 2 RUNNING | 8 PENDING
    slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***

Ray raises a warning:
  cause: application_error
  log: |
    Traceback (most recent call last):
      File "train.py", line 9, in <module>
        raise DeprecationWarning(
    DeprecationWarning: `report` is deprecated. See this issue for more context.

every client fails in Flower's last round:
  cause: application_error
  log: |
    ray.exceptions.RayTaskError(KeyError): ray::ClientAppActor.run() (pid=7, ip=192.0.2.1)
      File "client.py", line 9, in fit
    KeyError: 'a'
    INFO : aggregate_fit: received 0 results and 4 failures
    INFO : Run finished 1 round(s) in 9.1s

every client fails in an earlier round of Flower's:
  cause: none
  log: |
    INFO : aggregate_fit: received 0 results and 4 failures
    INFO : aggregate_fit: received 4 results and 0 failures
    INFO : Run finished 2 round(s) in 9.1s

Tune goes on after one trial has failed:
  cause: device_oom
  log: |
    ERROR tune_controller.py:1 -- Trial task failed for trial fit_00001
    ray.exceptions.RayTaskError(OutOfMemoryError): ray::ImplicitFunc.train() (pid=7, ip=192.0.2.1)
      File "train.py", line 9, in fit
    torch.OutOfMemoryError: CUDA out of memory.
    training_iteration: 1
    training_iteration: 2
    training_iteration: 3
    ERROR tune.py:1 -- Trials did not complete: [fit_00001]
    INFO tune.py:1 -- Total run time: 9.1 seconds (9.0 seconds for the tuning loop).

a reward function's errors are logged, and the log stops:
  cause: none
  log: |
    (TaskRunner pid=7) Traceback (most recent call last):
    (TaskRunner pid=7)   File "reward.py", line 9, in score
    (TaskRunner pid=7) ValueError: no answer
    (TaskRunner pid=7) step:1 - actor/pg_loss:0.1
    (TaskRunner pid=7) Traceback (most recent call last):
    (TaskRunner pid=7)   File "reward.py", line 9, in score
    (TaskRunner pid=7) ValueError: no answer
    (TaskRunner pid=7) step:2 - actor/pg_loss:0.2
    (TaskRunner pid=7) Traceback (most recent call last):
    (TaskRunner pid=7)   File "reward.py", line 9, in score
    (TaskRunner pid=7) ValueError: no answer
    (Reward pid=8) Traceback (most recent call last):

a trainer prints a tool's traceback in a sample, and trains on:
  cause: none
  log: |
    INFO worker.py:1 -- Started a local Ray instance.
    (TaskRunner pid=7) a
    (TaskRunner pid=7) b
    (TaskRunner pid=7) c
    (TaskRunner pid=7) d
    (TaskRunner pid=7) e
    (TaskRunner pid=7) f
    (TaskRunner pid=7) g
    (TaskRunner pid=7) h
    (TaskRunner pid=7) i
    (TaskRunner pid=7) j
    (TaskRunner pid=7) {'tool': 'Traceback (most recent call last):\n  File "/tmp/a.py", line 2, in <module>\nNameError: name x is not defined\n'}
    (TaskRunner pid=7) step:1 - actor/pg_loss:0.1

a job is stopped by request:
  cause: terminated
  log: |
    (Fit pid=22) step 1 loss 0.5
    Status for job 'raysubmit_a': STOPPED
    *** SIGTERM received at time=1700000000 on cpu 1 ***

the metrics agent cannot be reached:
  cause: none
  log: |
    (raylet) [2025-01-01 10:00:00,000 E 15 16] (raylet) main.cc:979: Failed to establish connection to the metrics exporter agent. Metrics will not be exported. Exporter agent status: RpcError: Running out of retries to initialize the metrics agent. rpc_code: 14

a trainer on the CPU head finds no driver:
  cause: none
  log: |
    (TaskRunner pid=7) /site-packages/torch/cuda/__init__.py:734: UserWarning: Can't initialize NVML
    (WorkerDict pid=8) step 1 loss 0.5
    (WorkerDict pid=8) step 2 loss 0.4
    (WorkerDict pid=8) step 3 loss 0.3

Serve answers after a request failed:
  cause: none
  log: |
    (ServeReplica:a:A pid=7) ERROR 2025-01-01 10:00:00,000 a_A -- Request failed.
    (ServeReplica:a:A pid=7) Traceback (most recent call last):
    (ServeReplica:a:A pid=7)   File "app.py", line 9, in __call__
    (ServeReplica:a:A pid=7) KeyError: 'text'
    (ServeReplica:a:A pid=7) INFO 2025-01-01 10:00:01,000 a_A -- GET / 200 3.1ms

a Serve constructor raises:
  cause: application_error
  log: |
    (ServeController pid=5) ERROR 2025-01-01 10:00:00,000 controller 5 -- Exception in Replica(id='a'), the replica will be stopped.
    (ServeController pid=5) ray.exceptions.RayTaskError(RuntimeError): ray::ServeReplica:a:A.initialize_and_get_metadata() (pid=7, ip=192.0.2.1)
    (ServeController pid=5)   File "app.py", line 9, in __init__
    (ServeController pid=5) FileNotFoundError: [Errno 2] No such file or directory: 'model.pt'
    Traceback (most recent call last):
      File "app.py", line 20, in <module>
    RuntimeError: Deploying application a failed: The deployment failed to start 3 times in a row.

a Data task raises:
  cause: application_error
  log: |
    ERROR streaming_executor_state.py:1 -- An exception was raised from a task of operator "Map(f)". Dataset execution will now abort.
    ray.data.exceptions.UserCodeException
    ray.exceptions.RayTaskError(UserCodeException): ray::Map(f)() (pid=7, ip=192.0.2.1)
      File "etl.py", line 9, in f
    KeyError: 'a'
    INFO streaming_executor.py:1 -- Dataset dataset_1_0 execution finished in 1.2 seconds

a script has a syntax error:
  cause: application_error
  log: |
    Ray runtime started.
      File "train.py", line 9
        def f(:
              ^
    SyntaxError: invalid syntax

a script is not there:
  cause: application_error
  log: |
    Ray runtime started.
    python: can't open file '/app/trian.py': [Errno 2] No such file or directory

a module that is run is not there:
  cause: dependency_broken
  log: |
    /env/bin/python3: Error while finding module specification for 'verl.trainer.main_ppo' (ModuleNotFoundError: No module named 'verl')

a script refuses its arguments:
  cause: application_error
  log: |
    usage: train.py [-h] --lr LR
    train.py: error: unrecognized arguments: --rl 3

Hydra refuses an override:
  cause: application_error
  log: |
    Could not override 'trainer.epoch'.
    To append to your config use +trainer.epoch=3
    Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.

Ray is not installed on a node:
  cause: dependency_broken
  log: |
    start-head.sh: line 5: ray: command not found
    srun: error: n1: task 0: Exited with exit code 127

the first collective times out:
  cause: collective_timeout
  log: |
    [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=BROADCAST, Timeout(ms)=600000)

Slurm cancels the steps of an older Ray after the script has ended:
  cause: none
  log: |
    INFO worker.py:1 -- Connecting to existing Ray cluster at address: 192.0.2.1:6379
    srun: Job step aborted: Waiting up to 32 seconds for job step to finish.
    slurmstepd: error: *** STEP 12.1 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***

a sandbox's errors differ at each step, and the log stops:
  cause: none
  log: |
    (Reward pid=7) NameError: name 'a' is not defined
    (Fit pid=8) step 1
    (Reward pid=7) KeyError: 'b'
    (Fit pid=8) step 2
    (Reward pid=7) TypeError: c is not callable
    (Fit pid=8) step 3
    (Fit pid=8) step 4
    (Fit pid=8) step 5
    (Reward pid=7) IndexError: list index out of range

only Tune's table shows that a trial outlived a worker:
  cause: none
  log: |
    (raylet) A worker died or was killed while executing a task. Worker PID: 22
    | PPO_00000 | RUNNING | 192.0.2.1:7 | 11 | 20.5 |
    | PPO_00000 | RUNNING | 192.0.2.1:7 | 12 | 22.1 |
    | PPO_00000 | RUNNING | 192.0.2.1:7 | 13 | 24.9 |

Tune's table stands still after a worker died:
  cause: unknown
  log: |
    (raylet) A worker died or was killed while executing a task. Worker PID: 22
    | PPO_00000 | RUNNING | 192.0.2.1:7 | 11 | 20.5 |
    | PPO_00000 | RUNNING | 192.0.2.1:7 | 11 | 20.5 |
    | PPO_00000 | RUNNING | 192.0.2.1:7 | 11 | 20.5 |
