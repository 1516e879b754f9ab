"""Healthy jobs that look like failures. Each is the code of a driver, after `ray.init`."""

PRINTS = """
@ray.remote
class Reader:
    def show(self, text):
        print(text, flush=True)
reader = Reader.remote()
ray.get(reader.show.remote({!r}))
"""
WRAPPED = """
import os, pathlib, sys
wrapper = pathlib.Path("wrapper{name}.sh").absolute()
wrapper.write_text('{prefix} "%s" "$@"\\nsleep 1.5\\n' % sys.executable)
@ray.remote(max_calls=1, runtime_env={{"py_executable": f"sh {{wrapper}}"}})
def parent():
    return open(f"/proc/{{os.getppid()}}/comm").read().strip()
assert ray.get([parent.remote(), parent.remote()]) == ["sh", "sh"]
"""

#: As Kubeflow and others set them for a whole pod. Every job below runs with them.
POD_VARIABLES = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
JOBS = {
    "prints_a_row_about_ecc": PRINTS.format("row 7: CUDA error: uncorrectable ECC error encountered"),
    "prints_a_prompt_about_nvml": PRINTS.format(
        "Q: Failed to initialize NVML: Driver/library version mismatch"
    ),
    "catches_an_error_that_quotes_a_full_disk": """
        try:
            ray.get(ray.remote(lambda: float("ticket 7: No space left on device")).remote())
        except ValueError:
            pass
    """,
    "searches_for_a_batch_size": """
        allocate = ray.remote(lambda size: len(bytearray(size)))
        for size in (1 << 60, 1 << 10):
            try:
                ray.get(allocate.remote(size))
            except MemoryError:
                continue
    """,
    "succeeds_at_a_retry": """
        import pathlib
        @ray.remote(retry_exceptions=True)
        def fetch(mark):
            if not mark.exists():
                mark.touch()
                bytearray(1 << 60)
        ray.get(fetch.remote(pathlib.Path("tried").absolute()))
    """,
    "outlives_a_notebooks_stop_button": """
        import os, subprocess, time
        try:
            subprocess.Popen(["sh", "-c", f"kill -INT {os.getpid()}"])
            time.sleep(60)
        except KeyboardInterrupt:
            pass
        assert ray.get(ray.remote(lambda: 1).remote()) == 1
    """,
    "runs_under_a_wrapper_that_forks": WRAPPED.format(name=1, prefix=""),
    "runs_under_a_wrapper_without_the_plugin": WRAPPED.format(name=2, prefix="RAYVITALS="),
    "replaces_itself": """
        import os
        os.execlp("sh", "sh", "-c", "until [ -e seen ]; do sleep 0.1; done")
    """,
    "tunes": """
        import os
        from ray import tune
        tune.Tuner(
            lambda config: {"score": 1},
            tune_config=tune.TuneConfig(num_samples=2),
            run_config=tune.RunConfig(storage_path=os.path.abspath("results")),
        ).fit()
    """,
    "maps_data": """
        assert ray.data.range(8).map(lambda row: row).count() == 8
    """,
    "serves": """
        from ray import serve
        @serve.deployment
        class Echo:
            def __call__(self, value):
                return value
        assert serve.run(Echo.bind(), route_prefix=None).remote(1).result() == 1
        serve.shutdown()
    """,
}
#: Submitted, and then stopped with `ray job stop`.
IGNORES_SIGTERM = """
import pathlib, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pathlib.Path(__file__).with_name("ignoring").touch()
time.sleep(600)
"""
