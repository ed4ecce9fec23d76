"""Facts from a live environment and its machine. Nothing of the environment is imported."""

from envcheck.probe.live import probe, probe_machine

__all__ = ["probe", "probe_machine"]
