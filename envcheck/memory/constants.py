"""Every figure that is not derived. docs/concepts/memory.md gives the reading behind each that has one."""

GIB = 2**30

# Outside torch's tensors.
CUDA_CONTEXT = 0.5 * GIB
NCCL_BUFFERS = 0.2 * GIB
NCCL_BUFFERS_WITH_NVLS = 0.35 * GIB  # for each GPU of a machine, from Hopper on
# Of the tensors whose size changes with each batch: what the caching allocator holds and cannot hand out.
# Weights and the optimizer's state are allocated once, and leave no gaps.
FRAGMENTATION = 0.1
FRAGMENTATION_EXPANDABLE = 0.02
# Of a GPU's nominal size: what the driver leaves, and what ECC leaves of GDDR memory.
USABLE = 0.988
USABLE_WITH_ECC = 0.927

# What vLLM holds beyond its share, awake or asleep.
ENGINE_RESIDUE = 0.1 * GIB
ENGINE_RESIDUE_PARALLEL = 0.3 * GIB
CUDA_GRAPHS = 0.6 * GIB
# fp32 copies of the next-token logits, while sampling with top-k and top-p.
SAMPLER_COPIES = 8

# A vision tower's saved bytes per image token and tower parameter: four patches a token, and 40 bytes
# per unit of width in layers of 12 width^2 parameters, at a width of 1280.
TOWER_ACTIVATIONS = 4 * 40 / (12 * 1280)

# The bounds count this much of the tensors: the error that the calibration allows, and at the top
# the cache that the allocator keeps too.
LEAST_SHARE = 0.9
WORST_SHARE = 1.15
# A change is offered only if it leaves this much of the GPU unused.
HEADROOM = 0.03

# Tokens, where nothing but a limit is known.
COMMON_PROMPT = 128
COMMON_IMAGE_PROMPT = 512
COMMON_COMPLETION = 256
SHORTEST = 16
# The longest sequence of a run, in times the typical one.
PROMPT_SPREAD = 1.5
COMPLETION_SPREAD = 3.0
# GSM8K, which most examples train on: a question in a chat template, and a worked answer.
GSM8K_PROMPT = 95
GSM8K_COMPLETION = 225
