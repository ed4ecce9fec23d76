"""verl sends weights through a socket whose name is the same for every job on a machine."""

from __future__ import annotations

import os
from typing import Any

from envcheck.on_cpu.patching import after_import, instead_of

TRANSFER = "verl.workers.rollout.vllm_rollout.bucketed_weight_transfer"


@after_import(TRANSFER, tested="verl 0.7.1 and 0.9.1")
def _keep_apart_from_other_jobs(module: Any) -> None:
    def in_own_folder(original: Any, end: Any, zmq_handle: str, *args: Any, **kwargs: Any) -> None:
        folder = os.environ.get("RAY_TMPDIR", "/tmp")
        original(end, zmq_handle.replace("ipc:///tmp/", f"ipc://{folder}/"), *args, **kwargs)

    for kind in (module.BucketedWeightSender, module.BucketedWeightReceiver):
        instead_of(kind, "__init__")(in_own_folder)
