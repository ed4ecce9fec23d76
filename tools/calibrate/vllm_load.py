"""What the installed vLLM holds once it has loaded a model, on the CPU and so in float32."""

import os
import tempfile
from typing import Any

import envcheck.on_cpu.start  # noqa: F401 - before the libraries that it patches
from tools.calibrate.trials import EngineTrial, config_of


def measure(trial: EngineTrial) -> dict[str, int]:
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    import transformers
    import vllm

    with tempfile.TemporaryDirectory() as folder:
        transformers.AutoConfig.for_model(**config_of(trial.model)).save_pretrained(folder)
        engine = vllm.LLM(folder, load_format="dummy", skip_tokenizer_init=True, max_model_len=256)
        sizes: dict[str, int] = engine.collective_rpc(_sizes)[0]
    return sizes


def _sizes(worker: Any) -> dict[str, int]:
    runner = worker.model_runner
    tokens = runner.kv_cache_config.num_blocks * runner.cache_config.block_size
    return {
        "engine weights": sum(each.nbytes for each in runner.model.parameters()),
        "cache per token": sum(each.nbytes for each in runner.kv_caches) // tokens,
    }
