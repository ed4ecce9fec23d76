"""The facts that a rule can name, and how a user can supply one that is missing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from envcheck.catalog import index
from envcheck.catalog.builds import torch_build
from envcheck.catalog.frameworks import frameworks
from envcheck.catalog.options import option
from envcheck.diagnose.outcome import Unknown
from envcheck.diagnose.script_calls import calls_in
from envcheck.records.facts import Facts, Gpu
from envcheck.records.run import SETTINGS, Location, Run, Setting
from envcheck.variables import bears_on_training, is_private
from envcheck.versions import parse_version


@dataclass(frozen=True)
class Reading:
    present: bool | None
    value: Any = None
    known: bool = False  # a package can be present with no known version; an absent option has a default
    certain: bool = True  # False if it is set on a branch that may not be taken
    location: Location | None = None


UNKNOWN = Reading(None)
ABSENT = Reading(False)


def _of(value: Any) -> Reading:
    return UNKNOWN if value is None else Reading(True, value, known=True)


def _of_setting(setting: Setting) -> Reading:
    return Reading(True, setting.value, setting.known, setting.certain, setting.location)


def _nvidia(facts: Facts, value: Any) -> Reading:
    return _of(value) if facts.machine.vendor in ("nvidia", None) else ABSENT


def _oldest_gpu(facts: Facts) -> Gpu:
    gpus = facts.machine.gpus or (Gpu(None),)
    known = [(capability, gpu) for gpu in gpus if (capability := parse_version(gpu.capability))]
    return min(known, key=lambda pair: pair[0])[1] if known else gpus[0]


def _stack_framework(facts: Facts) -> Reading:
    """The run's framework. With no script to tell, TRL if nothing else is listed that could be training."""
    if facts.run and facts.run.framework:
        return _of(facts.run.framework)
    if facts.run and facts.run.unknown_trainer:
        return UNKNOWN
    installed = [each.name for each in frameworks() if facts.has(each.distribution)]
    return _of("trl") if installed == ["trl"] else UNKNOWN


def _known_packages(facts: Facts) -> Reading:
    """How many of the listed packages are in envcheck's index. A bare venv may have setuptools."""
    return _of(len(facts.packages.keys() & set(index.packages()) - {"setuptools"}))


def _experts(facts: Facts) -> Reading:
    model = facts.model
    return _of(model.experts or 0) if model and (model.experts or model.layers) else UNKNOWN


def _accelerate_key(run: Run, key: str) -> Reading:
    if key in run.accelerate:
        return _of_setting(run.accelerate[key])
    return ABSENT if run.get("launcher") else UNKNOWN


def _deepspeed_key(run: Run, key: str) -> Reading:
    if key in run.deepspeed:
        return _of_setting(run.deepspeed[key])
    return ABSENT if run.deepspeed or run.get("zero_stage") else UNKNOWN


def _server_option(run: Run, name: str) -> Reading:
    if run.engine and name in run.engine.options:
        return _of_setting(run.engine.options[name])
    return UNKNOWN if run.engine and not run.engine.options_whole else ABSENT


def _trainer_keyword(run: Run, name: str) -> Reading:
    for call in run.trainers:
        if name in call.keywords:
            return Reading(True, certain=call.certain, location=call.keywords[name])
    return ABSENT


def _call(run: Run, name: str) -> Reading:
    scripts = {path: calls_in(source) for path, source in run.scripts.items()}
    for path, calls in scripts.items():
        if calls and name in calls:
            line, certain = calls[name]
            return Reading(True, certain=certain, location=Location(path, line))
    return UNKNOWN if None in scripts.values() else ABSENT


# run.GROUP.KEY, for any key.
_RUN_GROUPS: dict[str, Callable[[Run, str], Reading]] = {
    "accelerate": _accelerate_key,
    "deepspeed": _deepspeed_key,
    "server": _server_option,
    "trainer": _trainer_keyword,
    "calls": _call,
}

_LIVE = "run envcheck on that machine, or pass its `envcheck snapshot` to --from"
_GPU = "pass --gpu, such as --gpu 8xA100-80GB"
_DRIVER = "pass --driver with the version that nvidia-smi shows"
_BUILD = "python -m torch.utils.collect_env"
_FILES = "name your launch script, Python file and configs: envcheck doctor train.sh"
_MODEL = "download the model, or pass --online"

# name -> how to read it, what to call it, how to supply it
_FIXED: dict[str, tuple[Callable[[Facts], Reading], str, str]] = {
    "host.python": (lambda f: _of(f.python), "the Python version", "pass --python-version"),
    "host.glibc": (lambda f: _of(f.machine.glibc), "the glibc version", "pass --glibc (ldd --version)"),
    "host.arch": (lambda f: _of(f.machine.arch), "the CPU architecture", "pass --arch (uname -m)"),
    "host.system": (lambda f: _of(f.machine.system), "the operating system", _LIVE),
    "host.nvcc": (lambda f: _of(f.machine.nvcc), "the CUDA toolkit's version", "nvcc --version"),
    "host.ram_mib": (lambda f: _of(f.machine.ram_limit_mib or f.machine.ram_mib), "the host's RAM", _LIVE),
    "host.shm_mib": (lambda f: _of(f.machine.shm_mib), "the size of /dev/shm", _LIVE),
    "gpu.vendor": (lambda f: _of(f.machine.vendor), "the GPU", _GPU),
    "gpu.name": (lambda f: _nvidia(f, _oldest_gpu(f).name), "the GPU", _GPU),
    "gpu.capability": (lambda f: _nvidia(f, _oldest_gpu(f).capability), "the GPU", _GPU),
    "gpu.count": (lambda f: _of(f.machine.gpu_count), "the number of GPUs", _GPU),
    "gpu.driver": (lambda f: _nvidia(f, f.machine.driver), "the NVIDIA driver's version", _DRIVER),
    "gpu.driver_state": (lambda f: _nvidia(f, f.machine.driver_state), "the driver's state", _LIVE),
    "build.backend": (lambda f: _of(torch_build(f).backend), "torch's build", _BUILD),
    "build.cuda": (lambda f: _of(torch_build(f).cuda), "torch's CUDA version", _BUILD),
    "build.cxx11_abi": (lambda f: _of(torch_build(f).cxx11_abi), "torch's C++ ABI", _BUILD),
    "run.framework": (lambda f: _of(f.run and f.run.framework), "the launch files", _FILES),
    "stack.framework": (_stack_framework, "the launch files", _FILES),
    "stack.packages": (_known_packages, "the installed packages", "pip list"),
    "stack.planned": (lambda f: _of(f.prediction is not None), "", ""),
    "stack.cluster": (lambda f: _of(f.cluster is not None), "", ""),
    "model.name": (lambda f: _of(f.model and f.model.name), "the model", _FILES),
    "model.type": (lambda f: _of(f.model and f.model.type), "the model's config.json", _MODEL),
    "model.dtype": (lambda f: _of(f.model and f.model.dtype), "the model's config.json", _MODEL),
    "model.tied": (lambda f: _of(f.model and f.model.tied), "the model's config.json", _MODEL),
    "model.experts": (_experts, "the model's config.json", _MODEL),
    "run.entry": (lambda f: _of(f.run and f.run.entry), "the launch files", _FILES),
}


def is_package(name: str) -> bool:
    return "." not in name


def names() -> list[str]:
    """The names of the facts that are not packages, options or variables."""
    return [*_FIXED, *(f"run.{name}" for name in SETTINGS)]


def exists(name: str) -> bool:
    """Whether a rule may name this fact."""
    open_groups = ("option.", "env.", *(f"run.{group}." for group in _RUN_GROUPS))
    return is_package(name) or name.startswith(open_groups) or name in names()


def read(facts: Facts, name: str) -> Reading:
    if name in _FIXED:
        return _FIXED[name][0](facts)
    if is_package(name):
        version = facts.version(name)
        return Reading(facts.has(name), version, known=parse_version(version) is not None)
    group, _, rest = name.partition(".")
    if group == "env":
        return _variable(facts, rest)
    if facts.run is None:
        return UNKNOWN
    if group == "run":
        part, _, key = rest.partition(".")
        if key:
            return _RUN_GROUPS[part](facts.run, key)
        return _of_setting(facts.run.settings[rest]) if rest in facts.run.settings else UNKNOWN
    given = rest in facts.run.options
    if setting := option(facts, rest):
        return replace(_of_setting(setting), present=given)
    if given:
        return Reading(True)
    return ABSENT if facts.run.options_whole else UNKNOWN


def _variable(facts: Facts, name: str) -> Reading:
    if facts.run and name in facts.run.variables:
        setting = facts.run.variables[name]
        return ABSENT if setting.known and setting.value is None else _of_setting(setting)
    if name in facts.variables:
        return _of(facts.variables[name])
    if facts.site and facts.site.variables is not None and not is_private(name):
        return _of(facts.site.variables[name]) if name in facts.site.variables else ABSENT
    return ABSENT if facts.variables_whole and bears_on_training(name) else UNKNOWN


def unknown(name: str) -> Unknown:
    if name in _FIXED:
        return Unknown(*_FIXED[name][1:])
    if is_package(name):
        return Unknown(f"the {name} version", f"pip show {name}")
    group, _, rest = name.partition(".")
    if group == "env":
        live = _LIVE if bears_on_training(rest) else "run envcheck on that machine"
        export = "export it in a launch script that you name"
        return Unknown(f"the value of {rest}", export if is_private(rest) else f"{export}, or {live}")
    return Unknown(f"the run's {rest} setting", _FILES)
