"""Which function reads the particulars of each kind of error, by its rule's id."""

from collections.abc import Callable, Mapping

from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.logs.kinds import binaries, calls, cluster, memory, names, options, releases, rewards, settings
from envcheck.records.facts import Facts

# A reader gets the named groups of the rule's `log` pattern. It returns None if the error is of another
# kind after all. Its fault's `key` is the word that any other finding about this error has to name.
Reader = Callable[[Mapping[str, str], Error, Facts], Fault | None]

READERS: Mapping[str, Reader] = {
    "bus-error": binaries.bus_error,
    "call-refused": calls.refused_call,
    "choice-unknown": settings.unknown_choice,
    "column-missing": rewards.missing_column,
    "cuda-runtime-differs": binaries.other_runtime,
    "gpu-out-of-memory": memory.gpu_overflow,
    "model-not-recognized": options.unknown_model,
    "name-not-found": names.missing_name,
    "option-refused": options.refused_option,
    "option-undeclared": settings.undefined_option,
    "override-behind": calls.stale_override,
    "own-code-mistake": names.own_mistake,
    "package-not-found": names.missing_package,
    "package-shadowed": names.shadowed_package,
    "ray-cluster-missed": cluster.missed_cluster,
    "releases-apart": releases.far_apart,
    "reward-failed": rewards.failed_reward,
    "reward-signature": rewards.refused_reward_call,
    "setting-refused": settings.refused_setting,
    "subclass-behind": names.unset_attribute,
    "symbol-not-found": binaries.missing_symbol,
    "unsloth-patch-failed": releases.misfit_patch,
    "version-refused": releases.refused_version,
    "xformers-no-operator": binaries.missing_kernel,
}
