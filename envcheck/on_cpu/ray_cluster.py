"""A small Ray on this machine, whose node claims the GPUs that are stood in for."""

from __future__ import annotations

from typing import Any

from envcheck.on_cpu.gpus import Shown
from envcheck.on_cpu.patching import after_import, instead_of

VARIABLES = {
    "RAY_ADDRESS": "local",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Or Ray looks for its own address by a route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Or it starts an idle worker for each CPU that the node claims.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # On a busy machine its workers would starve, and its parts give up on each other.
    "RAY_worker_niceness": "0",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_memory_monitor_refresh_ms": "0",
}
_CPUS = 64  # verl reserves many that it does not use
_OBJECT_STORE_BYTES = 300 * 2**20


@after_import("ray._private.worker", tested="Ray 2.47 to 2.61")
def _start_a_local_node(worker: Any) -> None:
    @instead_of(worker, "init")
    def init(original: Any, *_: Any, **given: Any) -> Any:
        kept = {
            key: given[key] for key in ("runtime_env", "namespace", "ignore_reinit_error") if key in given
        }
        return original(
            "local",
            num_cpus=_CPUS,
            num_gpus=Shown.count(),
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            **kept,
        )
