"""Every figure that is assumed, not derived. None was measured on a GPU."""

GIB = 2**30

# Outside torch's tensors.
CUDA_CONTEXT = 0.75 * GIB
NCCL_BUFFERS = 1.0 * GIB
# Of the trainer's live tensors: what the caching allocator holds and cannot hand out.
FRAGMENTATION = 0.05
FRAGMENTATION_EXPANDABLE = 0.01
# Of a GPU's nominal size: what the driver leaves, and what ECC leaves of GDDR memory.
USABLE = 0.988
USABLE_WITH_ECC = 15 / 16

# What vLLM holds beyond its share, awake or asleep.
ENGINE_RESIDUE = 0.5 * GIB
CUDA_GRAPHS = 0.5 * GIB
# fp32 copies of the next-token logits, while sampling with top-k and top-p.
SAMPLER_COPIES = 8

# A vision tower's saved bytes per image token and tower parameter: four patches a token, and 40 bytes
# per unit of width in layers of 12 width^2 parameters, at a width of 1280.
TOWER_ACTIVATIONS = 4 * 40 / (12 * 1280)

# The lower bound counts this much of the tensors: the error that the calibration allows.
TRUSTED = 0.9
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
GSM8K_PROMPT = 110
GSM8K_COMPLETION = 300
