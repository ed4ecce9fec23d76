"""verl's batch sizes against each other and the number of GPUs."""

from collections.abc import Iterator
from math import gcd

from envcheck.diagnose.outcome import Fault
from envcheck.diagnose.run_view import RunView, divisors, listed, nearest, nearest_multiple, run_check

ACTOR, REFERENCE, ROLLOUT = (f"actor_rollout_ref.{part}" for part in ("actor", "ref", "rollout"))
_TRAIN = "data.train_batch_size"


def world(view: RunView) -> int:
    return view.number("trainer.n_gpus_per_node") * view.number("trainer.nnodes")


def trained_roles(view: RunView) -> list[str]:
    enabled = view.option("critic.enable", None)
    critic = view.option("algorithm.adv_estimator") == "gae" if enabled is None else enabled
    return [ACTOR, "critic"] if critic else [ACTOR]


def uses_reference(view: RunView) -> bool:
    switches = ("algorithm.use_kl_in_reward", f"{ACTOR}.use_kl_loss")
    return not view.has("verl.optional_reference") or any(view.option(name) for name in switches)


def is_fsdp(view: RunView, role: str = ACTOR) -> bool:
    return str(view.option(f"{role}.strategy")).startswith("fsdp")


def sequence_parallel(view: RunView, role: str) -> tuple[str, int]:
    """The key in force and its value: newer releases take it in the engine's table too."""
    names = [f"{role}.{table}ulysses_sequence_parallel_size" for table in ("", "fsdp_config.", "fsdp.")]
    names.append(f"{role}.veomni.ulysses_parallel_size")
    return max(((name, view.number(name, 1)) for name in names), key=lambda pair: pair[1])


def _dynamic(view: RunView, role: str) -> bool:
    return bool(view.option(f"{role}.use_dynamic_bsz", False))


def _model_parallel(view: RunView) -> int:
    kinds = ("tensor_model", "pipeline_model", "context")
    tensor, pipeline, context = (view.number(f"{ACTOR}.megatron.{kind}_parallel_size", 1) for kind in kinds)
    return tensor * pipeline * context


@run_check
def train_batch(view: RunView) -> Iterator[Fault]:
    if view.has("verl.dynamic_batch_unchecked") and _dynamic(view, ACTOR):
        return
    prompts, step = view.number(_TRAIN), world(view)
    samples, target = view.number(f"{ROLLOUT}.n", 1), f"{step} GPUs"
    if (
        not view.has("verl.repeats_before_dealing")
        and view.option(f"{ROLLOUT}.mode", "sync") == "sync"
        and prompts % step
    ):
        samples = 1  # these releases deal out the prompts before they repeat them
    elif view.has("verl.checks_megatron_batch") and view.option(f"{ACTOR}.strategy") == "megatron":
        replicas = max(1, step // _model_parallel(view))
        step = replicas * view.number(f"{ACTOR}.ppo_micro_batch_size_per_gpu")
        target = f"{replicas} replicas x {step // replicas} per micro-batch"
    if prompts * samples % step:
        step //= gcd(step, samples)
        batch = f"{prompts}" + (f" x rollout.n {samples}" if samples > 1 else "")
        valid = nearest_multiple(prompts, step)
        yield view.fault(view.where(_TRAIN), batch=batch, target=target, step=step, valid=valid)


@run_check
def model_parallel(view: RunView) -> Iterator[Fault]:
    if view.option(f"{ACTOR}.strategy") == "megatron":
        name, size = f"{ACTOR}.megatron.tensor_model_parallel_size", _model_parallel(view)
        what = "Megatron's tensor x pipeline x context parallel size"
    else:
        name, size = sequence_parallel(view, ACTOR)
        what = name
    if size > 1 and (gpus := world(view)) % size:
        yield view.fault(view.where(name), what=what, size=size, gpus=gpus, valid=listed(divisors(gpus)))


@run_check
def mini_batch_size(view: RunView) -> Iterator[Fault]:
    for role in trained_roles(view):
        name = f"{role}.ppo_mini_batch_size"
        if not view.has("verl.checks_mini_batch") or (role != ACTOR and name not in view.run.options):
            continue  # the critic follows the actor
        if not _dynamic(view, role) and (mini := view.number(name)) > (train := view.number(_TRAIN)):
            yield view.fault(view.where(name, _TRAIN), key=role, name=name, mini=mini, train=train)


def _micro_batch_keys(view: RunView) -> Iterator[str]:
    """Those in use, without their `_per_gpu`."""
    if not _dynamic(view, ACTOR):
        yield f"{ACTOR}.ppo_micro_batch_size"
        yield f"{ROLLOUT}.log_prob_micro_batch_size"
        if uses_reference(view):
            yield f"{REFERENCE}.log_prob_micro_batch_size"
    if "critic" in trained_roles(view) and not _dynamic(view, "critic"):
        yield "critic.ppo_micro_batch_size"


@run_check
def micro_batch_unset(view: RunView) -> Iterator[Fault]:
    names = [
        f"{name}_per_gpu"
        for name in _micro_batch_keys(view)
        if view.option(f"{name}_per_gpu") is None and view.option(name, None) is None
    ]
    if names:
        edits = " ".join(f"{name}=1" for name in names)
        yield view.fault(view.run.location, names=", ".join(names), edits=edits)


@run_check
def micro_batch_twice(view: RunView) -> Iterator[Fault]:
    for name in _micro_batch_keys(view):
        if view.limit(name) and view.limit(f"{name}_per_gpu"):
            yield view.fault(view.where(name), key=name, name=name)


@run_check
def global_micro_batch(view: RunView) -> Iterator[Fault]:
    """The older keys count over all GPUs, and are divided among them."""
    for name in _micro_batch_keys(view):
        size = view.limit(name)
        if size is None or view.limit(f"{name}_per_gpu") or not is_fsdp(view):
            continue
        role = name.rpartition(".")[0]
        ranks = max(1, world(view) // sequence_parallel(view, "critic" if role == "critic" else ACTOR)[1])
        mini = view.number(f"{role}.ppo_mini_batch_size") if role in (ACTOR, "critic") else size
        if size < ranks:
            why = f"is less than one sequence for each of {ranks} GPUs"
        elif mini % size:
            why = f"does not divide ppo_mini_batch_size {mini}"
        else:
            continue
        valid = nearest(size, [each for each in divisors(mini) if each % ranks == 0] or [ranks])
        yield view.fault(view.where(name), key=name, name=name, size=size, why=why, valid=valid)


def _mini_batch_shares(view: RunView) -> Iterator[tuple[str, int, int]]:
    """For each FSDP role: the sequences in a mini-batch, and the ranks that share them."""
    for role in trained_roles(view):
        if is_fsdp(view, role):
            repeated = role == ACTOR or view.has("verl.critic_batch_counts_samples")
            samples = view.number(f"{ROLLOUT}.n", 1) if repeated else 1
            ranks = max(1, world(view) // sequence_parallel(view, role)[1])
            yield role, view.number(f"{role}.ppo_mini_batch_size") * samples, ranks


def _engine_workers(view: RunView) -> bool:
    return view.has("verl.engine_workers") or view.option("trainer.use_legacy_worker_impl", None) == "disable"


@run_check
def mini_batch_share(view: RunView) -> Iterator[Fault]:
    """The older workers round a rank's share down, and mind only if nothing is left."""
    for role, sequences, ranks in _mini_batch_shares(view):
        if sequences < ranks or (sequences % ranks and _engine_workers(view)):
            name = f"{role}.ppo_mini_batch_size"
            mini = view.number(name)
            step = ranks // gcd(ranks, sequences // mini)
            yield view.fault(
                view.where(name),
                name=name,
                sequences=sequences,
                ranks=ranks,
                step=step,
                valid=nearest_multiple(mini, step),
            )
            return


@run_check
def micro_batch_share(view: RunView) -> Iterator[Fault]:
    for role, sequences, ranks in _mini_batch_shares(view):
        name, share = f"{role}.ppo_micro_batch_size_per_gpu", sequences // ranks
        micro = view.limit(name)
        # The older workers make the check even where dynamic batches leave the key unused.
        checked = (
            not _dynamic(view, role) if _engine_workers(view) else view.has("verl.checks_micro_batch_share")
        )
        if checked and micro and share % micro:
            valid = divisors(share)
            best = max(each for each in valid if each < micro)
            yield view.fault(
                view.where(name),
                key=role,
                name=name,
                micro=micro,
                share=share,
                valid=listed(valid),
                best=best,
            )
