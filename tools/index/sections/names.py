"""The names that each release takes from the other packages, and those that it offers them."""

import gc
import logging
import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from envcheck.catalog.providers import distribution, import_name
from envcheck.diagnose.import_proof import starts
from envcheck.diagnose.import_proof.frameworks import trl
from envcheck.diagnose.import_proof.members import ACCELERATOR, CONFIGS
from envcheck.interfaces.python.record import ABSENT, top
from envcheck.interfaces.python.scope import COVERED
from tools.index.names.closure import Closure, Need, needs_of
from tools.index.names.packing import packed
from tools.index.names.reader import PublishedSource, as_installed
from tools.index.pypi import Published
from tools.index.refresh import Records

PACKAGES = tuple(map(distribution, COVERED))
REVISION = 1
SINCE = date(2023, 7, 1)  # resolvers backtrack to releases this old, datasets 2.14 above all

# Modules that users' scripts import from. Each name that one release has and another lacks is kept.
_PUBLIC = (
    "accelerate",
    "accelerate.utils",
    "accelerate.utils.other",
    "datasets",
    "huggingface_hub",
    "peft",
    "transformers",
    "transformers.cache_utils",
    "transformers.deepspeed",
    "transformers.image_utils",
    "transformers.integrations",
    "transformers.integrations.deepspeed",
    "transformers.modeling_flash_attention_utils",
    "transformers.modeling_utils",
    "transformers.models.llama.modeling_llama",
    "transformers.models.qwen2.modeling_qwen2",
    "transformers.models.qwen2_5_vl.modeling_qwen2_5_vl",
    "transformers.models.qwen2_vl.modeling_qwen2_vl",
    "transformers.models.qwen3_vl.modeling_qwen3_vl",
    "transformers.pytorch_utils",
    "transformers.trainer",
    "transformers.trainer_pt_utils",
    "transformers.trainer_utils",
    "transformers.training_args",
    "transformers.utils",
    "transformers.utils.import_utils",
    "trl",
    "trl.core",
    "trl.data_utils",
    "trl.extras.profiling",
    "trl.extras.vllm_client",
    "trl.import_utils",
    "trl.models",
    "trl.models.utils",
    "trl.rewards",
    "trl.trainer",
    "trl.trainer.callbacks",
    "trl.trainer.grpo_config",
    "trl.trainer.grpo_trainer",
    "trl.trainer.utils",
    "vllm",
    "vllm.config",
    "vllm.distributed.parallel_state",
    "vllm.distributed.utils",
    "vllm.inputs",
    "vllm.lora.models",
    "vllm.lora.request",
    "vllm.lora.utils",
    "vllm.lora.worker_manager",
    "vllm.model_executor.model_loader",
    "vllm.sampling_params",
    "vllm.utils",
    "vllm.worker.worker",
)
# What else training scripts commonly load, and call.
_IMPORTED = (
    "trl:AutoModelForCausalLMWithValueHead",
    "trl:ModelConfig",
    "trl:SFTTrainer",
    "trl:TrlParser",
    "trl:get_peft_config",
    "transformers:AutoProcessor",
)
_CALLED = (
    "datasets:load_dataset",
    "peft:LoraConfig",
    "peft:get_peft_model",
    "trl:get_peft_config",
    "trl.models:unwrap_model_for_generation",
    "vllm:LLM",
    "vllm:SamplingParams",
)
# Of transformers' thousands of classes for one model or another, those that a script would name.
_POLICY_CLASS = re.compile(r"Auto.*|.*For(CausalLM|ConditionalGeneration)")

log = logging.getLogger(__name__)


def read(release: Published) -> dict[str, str]:
    """Only the files' checksums: which of them matter depends on the other packages."""
    files = release.files()
    folder = import_name(release.package) + "/"
    names = (name for name in files.names() if as_installed(name).startswith(folder))
    return {name: files.checksum(name) for name in names if name.endswith((".py", ".so"))}


def pack(records: Records) -> Mapping[str, Any]:
    gc.disable()  # millions of records stay to the end, and collecting would double the time
    closures = {
        import_name(package): {
            release.version: Closure(PublishedSource(release, checksums))
            for release, checksums in releases
            if checksums
        }
        for package, releases in records.items()
    }
    needs = _first_needs()
    met: set[Need] = set()
    while unmet := {need for need in needs - met if top(need.target) in closures}:
        package = min((top(need.target) for need in unmet), key=lambda name: _turn(name, met))
        asked = {need for need in unmet if top(need.target) == package}
        log.info("names: %d needs of %s", len(asked), package)
        met |= asked
        for closure in closures[package].values():
            needs |= closure.meet(asked)
            _close(closure)
    for module in _PUBLIC:
        _note_absences(module, closures.get(top(module), {}).values())
    return {distribution(package): packed(releases) for package, releases in closures.items()}


def _turn(package: str, met: set[Need]) -> tuple[bool, int]:
    """Each package has a turn before any has a second, which reopens its archives."""
    return any(top(need.target) == package for need in met), COVERED.index(package)


def _first_needs() -> set[Need]:
    entries = (starts.PLAIN_TRAINER, trl.SERVER, starts.COMPILER, *starts.TRAINERS.values())
    entries += tuple(starts.BUILT_ON_TRL.values())
    needs = needs_of(step for entry in (*entries, *starts.VLLM_MODELS.values()) for step in entry.steps)
    needs |= {Need("import", target) for target in _IMPORTED} | {Need("call", target) for target in _CALLED}
    needs.add(Need("value", starts.TORCH_ENABLED[1]))
    needs |= {Need("call", target) for target in (ACCELERATOR, *CONFIGS.values())}
    needs |= {Need("import", target) for targets, _ in starts.PACKAGES.values() for target in targets}
    return needs | {Need("body", step.target) for step in starts.COMPILER.steps}


def _note_absences(module: str, closures: Iterable[Closure]) -> None:
    """Record, for each release, the names of a public module that only other releases have."""
    names = {""}
    for closure in closures:
        summary = closure.source.summary(module)
        for name, definition in summary.definitions.items():
            general = module != "transformers" or re.match(r"transformers\.(?!models)", str(definition.value))
            if re.fullmatch(r"[A-Za-z]\w*", name) and (general or _POLICY_CLASS.fullmatch(name)):
                names.add(name)
        if summary.scans:
            names.update(filter(_POLICY_CLASS.fullmatch, closure.source.exports(module, None)))
        _close(closure)
    for closure in closures:
        if closure.definition(module, "") != ABSENT:
            parent, _, last = module.rpartition(".")
            if parent:  # for `from parent import last`
                closure.definition(parent, last)
            absent = (name for name in names if closure.source.definition(module, name) == ABSENT)
            closure.definitions.update({(module, name): ABSENT for name in absent})
        _close(closure)


def _close(closure: Closure) -> None:
    assert isinstance(closure.source, PublishedSource)
    closure.source.close()
