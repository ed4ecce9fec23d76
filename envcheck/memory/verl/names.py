"""verl's options, and what its fork EasyR1 calls them."""

from envcheck.catalog.frameworks import framework_named

_WORKERS = "actor_rollout_ref"
MODEL, ACTOR, REFERENCE, ROLLOUT = (f"{_WORKERS}.{part}" for part in ("model", "actor", "ref", "rollout"))


def named(option: str, *, easyr1: bool) -> str:
    """Empty if the fork has no such option."""
    verl = framework_named("verl")
    if easyr1 and verl:
        return verl.fork_options["EasyR1"].get(option, "" if option.startswith(_WORKERS) else option)
    return option
