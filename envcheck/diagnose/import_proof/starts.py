"""Where a run begins: the framework's entry points, the user's scripts, and plain imports."""

from collections.abc import Iterator, Sequence

from envcheck.catalog.frameworks import framework_named
from envcheck.diagnose.import_proof.guards import Truth
from envcheck.diagnose.import_proof.resolver import Resolver
from envcheck.diagnose.import_proof.stack import Packages
from envcheck.diagnose.import_proof.walk import Start
from envcheck.interfaces.python.record import Arguments, Expression, Step
from envcheck.interfaces.python.scope import SCRIPTS
from envcheck.records.run import Run


def _imports(*targets: str, guard: Expression = True) -> list[Step]:
    """Each is taken only in the releases that have it."""
    return [Step("import", target, ("and", ("offers", target), guard)) for target in targets]


def _makes(*classes: str, guard: Expression = True) -> list[Step]:
    calls = [Step("call", each, guard, Arguments(0, (), whole=False)) for each in classes]
    return _imports(*classes, guard=guard) + calls


def _at(package: str, bounds: str) -> Expression:
    return "within", package, bounds


VERL, OPENRLHF = "verl's trainer", "OpenRLHF's trainer"

_VLLM = ("feature", "use_vllm")
_FSDP = ("not", ("set", "actor_rollout_ref.actor.strategy", "megatron"))
_ENGINES = ("and", _FSDP, ("not", ("offers", "verl.workers.fsdp_workers:")))
_ASYNC = ("or", ("set", "actor_rollout_ref.rollout.mode", "async"), _at("verl", ">=0.7"))
_ROLLOUT = "verl.workers.rollout.vllm_rollout"
_FSDP_ENGINE = "verl.workers.engine.fsdp.transformer_impl:FSDPEngineWithLMHead"

# verl and OpenRLHF make their workers through Ray and registries, which no reading of the source follows.
FRAMEWORKS = {
    "verl": Start(
        VERL,
        _imports("verl.trainer.main_ppo:", "verl.trainer.ppo.ray_trainer:")
        + _makes("verl.utils.dataset.rl_dataset:RLHFDataset")
        + _makes("verl.workers.fsdp_workers:ActorRolloutRefWorker", guard=_FSDP)
        + _imports("verl.workers.engine_workers:", guard=_ENGINES)
        + _makes(_FSDP_ENGINE, guard=_ENGINES)
        + _imports(f"{_ROLLOUT}:", guard=_VLLM)
        + _imports("verl.workers.sharding_manager.fsdp_vllm:", guard=("and", _VLLM, _FSDP))
        + _makes(f"{_ROLLOUT}.vllm_rollout_spmd:vLLMRollout", guard=("and", _VLLM, _at("vllm", ">=0.7")))
        + _imports(f"{_ROLLOUT}.vllm_async_server:", guard=("and", _VLLM, _ASYNC)),
    ),
    "openrlhf": Start(
        OPENRLHF,
        _imports("openrlhf.cli.train_ppo_ray:", "openrlhf.trainer.ppo_trainer:")
        + _makes("openrlhf.utils.deepspeed.deepspeed:DeepspeedStrategy", "openrlhf.models.actor:Actor")
        + _imports("openrlhf.trainer.ray.vllm_worker_wrap:", guard=_VLLM)
        + _makes("openrlhf.trainer.ray.vllm_engine:LLMRayActor", guard=_VLLM)
        + _makes("openrlhf.trainer.ray.vllm_engine:RolloutRayActor", guard=_VLLM),
    ),
    "trl": Start("TRL's GRPOTrainer", _makes("trl:GRPOConfig", "trl:GRPOTrainer")),
}
SERVER = Start("`trl vllm-serve`", _makes("trl.scripts.vllm_serve:main"))
TRAINER = Start("transformers' Trainer", _makes("transformers:TrainingArguments", "transformers:Trainer"))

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
    "tensordict": (["tensordict:"], None),
}
# vLLM imports a model's own module only as it loads the model. These take names from transformers.
VLLM_MODELS = {
    kind: Start(f"vLLM with a {kind} model", _imports(f"vllm.model_executor.models.{kind}:", guard=_VLLM))
    for kind in ("llama", "qwen2", "qwen2_vl", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_vl")
}
TORCH_ENABLED = ("call", "transformers.utils:is_torch_available", (), ())
COMPILER = Start("torch.compile", _imports("torch._inductor.runtime.hints:"), Truth.SOME_RUNS)


def starts(stack: Packages, resolver: Resolver) -> Iterator[Start]:
    run = stack.facts.run or Run()
    framework = _framework(run, stack, resolver)
    if framework:
        # Another trainer may build on the framework, or have nothing to do with it.
        surely = run.framework in (None, framework) and not run.unknown_trainer
        certainty = Truth.YES if surely else Truth.SOME_RUNS
        yield FRAMEWORKS[framework]._replace(certainty=certainty)
    elif stack.installed("accelerate") and stack.installed("torch") is not False:
        yield TRAINER

    if run.engine and run.engine.command == "trl vllm-serve":
        yield SERVER
    elif framework == "trl" and _is(run, "vllm", True) and _is(run, "vllm_mode", "server"):
        yield SERVER._replace(certainty=Truth.SOME_RUNS)  # it may run in another environment

    for number, path in enumerate(run.scripts):
        yield Start(path, [Step("import", f"{SCRIPTS}.{number}:")])

    for package, (targets, feature) in PACKAGES.items():
        setting = run.get(feature) if feature else None
        if package == "bitsandbytes" and (lora := run.get("lora")) and lora.value:
            setting = lora  # peft imports it, if it is there, for every adapter
        if stack.installed(package) and (setting is None or setting.value):
            certainty = Truth.SOME_RUNS if framework and not setting else Truth.YES
            yield Start(f"`import {package}`", _imports(*targets), certainty)
    if stack.facts.model and stack.facts.model.type in VLLM_MODELS and stack.installed("vllm"):
        yield VLLM_MODELS[stack.facts.model.type]
    yield COMPILER


def _framework(run: Run, stack: Packages, resolver: Resolver) -> str | None:
    """The one that the launch files name, else the first that is installed."""
    known = framework_named(run.framework)
    base = (known.built_on or known.name) if known else None
    named = [base] if base in FRAMEWORKS else FRAMEWORKS
    found = next(filter(stack.installed, named), None)
    if found != "trl":
        return found
    grpo = run.get("grpo")
    return (
        None if (grpo and not grpo.value) or resolver.resolve("trl:GRPOTrainer").kind == "absent" else found
    )


def _is(run: Run, name: str, value: object) -> bool:
    return (setting := run.get(name)) is not None and setting.value == value
