"""Runs in an interpreter that has the cluster's Ray, and sends the probe to each node as a task.

Each answer is appended to a file as a line of JSON at once, so that a hang loses none of them.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections import Counter
from io import BytesIO
from pathlib import Path

# Ray hides every GPU from a task that asks for none. Asking for one would wait for the training job to end.
_SHOW_GPUS = "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"


def on_node(bundle: bytes, timeout: float) -> "dict[str, str]":
    if sys.version_info < (3, 10):
        return {"failure": "the probe needs Python 3.10 or later there"}
    variables = {name: value for name, value in os.environ.items() if name != _SHOW_GPUS}
    with tempfile.TemporaryDirectory(prefix="envcheck-") as folder:
        zipfile.ZipFile(BytesIO(bundle)).extractall(folder)
        variables["ENVCHECK_CACHE_DIR"] = folder  # leave nothing behind
        command = [sys.executable, "-I", "-S", folder]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        return {"failure": f"the probe exited with status {done.returncode}"}
    return {"snapshot": done.stdout}


def main(address: str, bundle: str, answers: str, seconds: str, connect_seconds: str) -> None:
    def say(**answer: str) -> None:
        with Path(answers).open("a") as file:
            file.write(json.dumps(answer) + "\n")

    def give_up() -> None:
        say(failure=f"no answer in {connect_seconds} s")
        os._exit(1)

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # or under `uv run`, Ray uploads the working folder
    timeout = float(seconds)
    # ray.init retries a wrong address for many minutes.
    watch = threading.Timer(float(connect_seconds), give_up)
    watch.daemon = True
    watch.start()
    try:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray.init(address=address, log_to_driver=False, logging_level="ERROR")
        nodes = ray.nodes()
    except Exception as error:
        say(failure=" ".join(str(error).split())[:400] or type(error).__name__)
        return
    watch.cancel()

    # One host may run several nodes, and one that has rejoined is also listed as dead.
    living = Counter(node["NodeManagerHostname"] for node in nodes if node["Alive"])
    hosts = Counter(node["NodeManagerHostname"] for node in nodes)
    task = ray.remote(num_cpus=0, max_retries=0, runtime_env={"env_vars": {_SHOW_GPUS: "1"}})(on_node)
    shared = ray.put(Path(bundle).read_bytes())
    waiting = {}
    for node in nodes:
        name = node["NodeManagerHostname"]
        if node.get("NodeName") not in (None, "", node["NodeManagerAddress"]):
            name = node["NodeName"]
        elif hosts[name] > 1 and (living[name] > 1 or not node["Alive"]):
            name = f"{name}/{node['NodeID'][:8]}"
        say(
            node=name, failure=f"no answer came in {timeout:g} s" if node["Alive"] else "Ray lists it as dead"
        )
        if node["Alive"]:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            waiting[task.options(scheduling_strategy=there).remote(shared, timeout)] = name
    deadline = time.monotonic() + timeout
    while waiting and time.monotonic() < deadline:
        for ready in ray.wait(list(waiting), timeout=max(0, deadline - time.monotonic()))[0]:
            name = waiting.pop(ready)
            try:
                say(node=name, **ray.get(ready))
            except Exception as error:
                say(node=name, failure=f"the task failed with {type(error).__name__}")


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # a shutdown in good order would wait for the nodes that did not answer
