"""Where DDP, DeepSpeed and FSDP keep the weights, the gradients and the optimizer's state."""

from dataclasses import dataclass

from envcheck.memory.trl.setup import TrlSetup

# Elements: the default in deepspeed/runtime/zero/config.py.
ZERO_SUB_GROUP = 1_000_000_000


@dataclass(frozen=True)
class State:
    """Bytes on one GPU."""

    weights: float
    optimizer: float
    gradients: float  # at the end of a backward pass
    buckets: float = 0  # for gradients, and never freed
    gathered: float = 0  # other GPUs' weights, during a pass
    step: float = 0  # the optimizer's temporaries
    reference: float = 0
    host: float = 0


def state(workload: TrlSetup) -> State:
    if workload.zero is not None:
        return _deepspeed(workload, workload.zero)
    return _fsdp(workload) if workload.fsdp else _replicated(workload)


def _replicated(workload: TrlSetup) -> State:
    size = workload.trained_bytes
    gradients = workload.trained * size / workload.spread
    return State(
        weights=workload.stored(workload.weight_bytes) / workload.spread
        + (gradients if workload.rank else 0),
        optimizer=workload.trained * workload.moments * (workload.moment_bytes or size) / workload.spread,
        gradients=gradients,
        # DDP copies each gradient into a bucket: transformers leaves gradient_as_bucket_view off.
        buckets=gradients if workload.gpus > 1 else 0,
        # torch's foreach Adam takes the root of every second moment at once.
        step=gradients if workload.foreach else 0,
        reference=workload.shape.parameters * workload.reference_bytes / workload.spread,
    )


def _deepspeed(workload: TrlSetup, stage: int) -> State:
    """The model is cast to the training precision, and the optimizer gets an fp32 copy."""
    size, ways = workload.compute_bytes, workload.gpus if stage else 1
    weights = workload.stored(size) + (workload.trained * size if workload.rank else 0)
    reference = workload.shape.parameters * size if workload.reference_bytes else 0
    mine = workload.trained / ways
    optimizer = mine * ((4 if size < 4 else 0) + workload.moments * (workload.moment_bytes or 4))
    bucket = min(workload.bucket, workload.trained) * size
    # The step makes fp32 gradients: stage 3 a group at a time, the others in place of their half ones.
    copies = 8 if workload.foreach else 4
    step = min(mine, ZERO_SUB_GROUP) * copies if stage == 3 else mine * (copies - size)
    gradients = (mine if stage > 1 else workload.trained) * size
    host = gathered = 0.0
    if workload.offload_optimizer:
        host, optimizer, step = optimizer + 4 * mine, 0, 0
        gradients = 0 if stage > 1 else gradients
    if stage == 3:
        held = 0 if workload.offload_weights else 1 / ways
        gathered = min(weights * (1 - held), size * max(workload.live, workload.shape.embedding))
        host += (weights + reference) / ways if workload.offload_weights else 0
        return State(weights * held, optimizer, 0, gradients + bucket, gathered, step, reference * held, host)
    return State(weights, optimizer, gradients + 2 * bucket, 0, 0, step, reference, host)


def _fsdp(workload: TrlSetup) -> State:
    """Under mixed precision, accelerate keeps the trained shards in fp32."""
    shape, ways = workload.shape, workload.gpus
    size = 4 if workload.autocast else workload.trained_bytes
    gradients = workload.trained * size / ways
    weights = gradients + (workload.stored(workload.weight_bytes) / ways if workload.rank else 0)
    optimizer = workload.trained * workload.moments * (workload.moment_bytes or size) / ways
    reference = shape.parameters * workload.reference_bytes / ways
    # The root unit stays whole; one layer runs while the next is fetched.
    gathered = (shape.ends + 2 * shape.layer) * workload.compute_bytes
    if workload.offload_weights:
        return State(0, 0, 0, gathered=gathered, host=weights + gradients + optimizer + reference)
    return State(weights, optimizer, gradients, 0, gathered, gradients if workload.foreach else 0, reference)
