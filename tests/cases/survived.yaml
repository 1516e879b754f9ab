# An error that the job outlives is no failure.
a worker prints an exception and no more:
  cause: application_error
  log: |
    (Fit pid=22) Traceback (most recent call last):
    (Fit pid=22)   File "a.py", line 1, in f
    (Fit pid=22) ValueError: bad

a worker trains on after an exception:
  cause: none
  log: |
    (Fit pid=22) Traceback (most recent call last):
    (Fit pid=22)   File "a.py", line 1, in f
    (Fit pid=22) ValueError: bad
    (Fit pid=22) step 2 loss 0.4

a worker trains on and then raises again:
  cause: application_error
  log: |
    (Fit pid=22) Traceback (most recent call last):
    (Fit pid=22)   File "a.py", line 1, in f
    (Fit pid=22) ValueError: bad
    (Fit pid=22) step 2 loss 0.4
    (Fit pid=22) Traceback (most recent call last):
    (Fit pid=22)   File "a.py", line 1, in f
    (Fit pid=22) ValueError: bad

only another worker trains on:
  cause: application_error
  log: |
    (Fit pid=22) Traceback (most recent call last):
    (Fit pid=22)   File "a.py", line 1, in f
    (Fit pid=22) ValueError: bad
    (Fit pid=11) step 2 loss 0.4

a progress bar draws itself after an exception:
  cause: application_error
  log: |
    (Fit pid=22) Traceback (most recent call last):
    (Fit pid=22)   File "a.py", line 1, in f
    (Fit pid=22) ValueError: bad
    (Fit pid=22) Epoch 1: 5%|# | 1/20

a worker trains on and then dies:
  cause: application_error
  log: |
    (Fit pid=22) Traceback (most recent call last):
    (Fit pid=22)   File "a.py", line 1, in f
    (Fit pid=22) ValueError: bad
    (Fit pid=22) step 2 loss 0.4
    (raylet) A worker died or was killed while executing a task. Worker IP address: 192.0.2.2 Worker PID: 22

Ray warns of an exception:
  cause: none
  log: |
    WARNING head.py:1 -- No Grafana: ClientError: refused

Ray logs an exception as an error:
  cause: application_error
  log: |
    ERROR head.py:1 -- No Grafana: ClientError: refused

Ray starts after quoting an error of the dashboard:
  cause: none
  log: |
    it contains the error message from the dashboard
    Traceback (most recent call last):
      File "a.py", line 1, in f
    KeyError: 1
    Started a local Ray

only the Ray step of a completed job is cancelled:
  cause: none
  log: |
    12 fit COMPLETED 0:0
    12.0 ray CANCELLED 0:15

the whole job is cancelled:
  cause: terminated
  log: |
    12 fit CANCELLED+ 0:0
    12.0 ray CANCELLED 0:15
