"""Where a run begins: the framework's entry points, the user's scripts, and plain imports."""

from collections.abc import Iterator, Sequence

from envcheck.catalog.frameworks import framework_named
from envcheck.diagnose.import_proof.frameworks import openrlhf, swift, trl, unsloth, verl
from envcheck.diagnose.import_proof.guards import Truth
from envcheck.diagnose.import_proof.resolver import Resolver
from envcheck.diagnose.import_proof.stack import PythonStack
from envcheck.diagnose.import_proof.steps import USES_VLLM, calls, imports
from envcheck.diagnose.import_proof.walk import Start
from envcheck.interfaces.python.record import Step
from envcheck.interfaces.python.scope import SCRIPTS
from envcheck.records.run import Run

# By the framework's name. TRL comes last, since the others may install it without training with it.
TRAINERS = {"verl": verl.TRAINER, "openrlhf": openrlhf.TRAINER, "trl": trl.TRAINER}
# These replace too many of TRL's methods for their calls to be followed.
BUILT_ON_TRL = {"swift": swift.IMPORTS, "unsloth": unsloth.IMPORTS}
PLAIN_TRAINER = Start(
    "transformers' Trainer", calls("transformers:TrainingArguments", "transformers:Trainer")
)

# What a plain use of each other package imports, and the setting that shows a run to use it.
PACKAGES: dict[str, tuple[Sequence[str], str | None]] = {
    "transformers": (["transformers:AutoModelForCausalLM", "transformers:AutoTokenizer"], None),
    "datasets": (["datasets:"], None),
    "accelerate": (["accelerate:"], None),
    "peft": (["peft:"], "lora"),
    "vllm": (["vllm:LLM", "vllm:SamplingParams"], "vllm"),
    "deepspeed": (["deepspeed:"], "zero_stage"),
    "bitsandbytes": (["bitsandbytes:"], "quantization"),
    "liger_kernel": (["liger_kernel.transformers:"], "liger"),
    "ring_flash_attn": (["ring_flash_attn:"], None),
    "tensordict": (["tensordict:"], None),
}
# vLLM imports a model's own module only as it loads the model. These take names from transformers.
VLLM_MODELS = {
    kind: Start(f"vLLM with a {kind} model", imports(f"vllm.model_executor.models.{kind}:", guard=USES_VLLM))
    for kind in ("llama", "qwen2", "qwen2_vl", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_vl")
}
TORCH_ENABLED = ("call", "transformers.utils:is_torch_available", (), ())
COMPILER = Start("torch.compile", imports("torch._inductor.runtime.hints:"), Truth.SOME_RUNS)


def starts(stack: PythonStack, resolver: Resolver) -> Iterator[Start]:
    """The entry points that this run has, or may have."""
    run = stack.facts.run or Run()
    framework = _framework(run, stack, resolver)
    if framework:
        # Another trainer may build on the framework, or have nothing to do with it.
        surely = run.framework in (None, framework) and not run.unknown_trainer
        certainty = Truth.YES if surely else Truth.SOME_RUNS
        yield TRAINERS[framework]._replace(certainty=certainty)
    elif stack.installed("accelerate") and stack.installed("torch") is not False:
        yield PLAIN_TRAINER

    if stack.installed("swift") and run.framework in (None, "swift") and not _is(run, "grpo", False):
        yield swift.IMPORTS._replace(certainty=Truth.YES if run.framework else Truth.SOME_RUNS)
    if stack.installed("unsloth") and (run.framework is None or _is(run, "unsloth", True)):
        yield unsloth.IMPORTS._replace(certainty=Truth.YES if run.framework else Truth.SOME_RUNS)

    if run.engine and run.engine.command == "trl vllm-serve":
        yield trl.SERVER
    elif framework == "trl" and _is(run, "vllm", True) and _is(run, "vllm_mode", "server"):
        yield trl.SERVER._replace(certainty=Truth.SOME_RUNS)  # it may run in another environment

    for number, path in enumerate(run.scripts):
        yield Start(path, [Step("import", f"{SCRIPTS}.{number}:")])

    for package, (targets, setting_name) in PACKAGES.items():
        setting = run.get(setting_name) if setting_name else None
        if package == "bitsandbytes" and (lora := run.get("lora")) and lora.value:
            setting = lora  # peft imports it, if it is there, for every adapter
        if stack.installed(package) and (setting is None or setting.value):
            certainty = Truth.SOME_RUNS if framework and not setting else Truth.YES
            yield Start(f"`import {package}`", imports(*targets), certainty)
    if stack.facts.model and stack.facts.model.type in VLLM_MODELS and stack.installed("vllm"):
        yield VLLM_MODELS[stack.facts.model.type]
    yield COMPILER


def _framework(run: Run, stack: PythonStack, resolver: Resolver) -> str | None:
    """The framework whose trainer is walked, if any.

    It is the one that the launch files name, or the one that it is built on. If they name none that
    envcheck knows, it is the first that is installed.
    """
    named = framework_named(run.framework)
    candidates = [named.built_on or named.name] if named else list(TRAINERS)
    found = next((name for name in candidates if name in TRAINERS and stack.installed(name)), None)
    if found == "trl":
        grpo = run.get("grpo")
        if (grpo and not grpo.value) or resolver.resolve("trl:GRPOTrainer").kind == "absent":
            return None
    return found


def _is(run: Run, name: str, value: object) -> bool:
    return (setting := run.get(name)) is not None and setting.value == value
