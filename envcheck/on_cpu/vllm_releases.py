"""The releases of vLLM that these patches have run."""

OLDEST, NEWEST = "0.8", "0.36"
TESTED = f"vLLM {OLDEST} to {NEWEST}"
