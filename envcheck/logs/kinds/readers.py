"""Which function reads the particulars of each kind of error, by its rule's id."""

from collections.abc import Callable, Mapping

from envcheck.diagnose.outcome import Fault
from envcheck.logs.failures import Error
from envcheck.logs.kinds import binaries, memory, names, options, releases
from envcheck.records.facts import Facts

# A reader gets the named groups of the rule's `log` pattern. It returns None if the error is of another
# kind after all. Its fault's `key` is the word that any other finding about this error has to name.
Reader = Callable[[Mapping[str, str], Error, Facts], Fault | None]

READERS: Mapping[str, Reader] = {
    "bus-error": binaries.bus_error,
    "call-refused": names.refused_call,
    "gpu-out-of-memory": memory.gpu_overflow,
    "model-not-recognized": options.unknown_model,
    "name-not-found": names.missing_name,
    "option-refused": options.refused_option,
    "package-not-found": names.missing_package,
    "releases-apart": releases.far_apart,
    "symbol-not-found": binaries.missing_symbol,
    "version-refused": releases.refused_version,
    "xformers-no-operator": binaries.missing_kernel,
}
