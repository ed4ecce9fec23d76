from envcheck.dumps import read_listing
from envcheck.records.facts import Gpu


def test_the_banners_cuda_is_the_capability_and_its_toolkit_is_torchs_build():
    facts = read_listing(
        r"""
==((====))==  Unsloth 2025.9.6: Fast Qwen3 patching. Transformers: 4.55.4. vLLM: 0.9.2.
   \\   /|    NVIDIA Graphics Device. Num GPUs = 2. Max memory: 14.741 GB. Platform: Linux.
O^O/ \_/ \    Torch: 2.7.0+cu126. CUDA: 7.5. CUDA Toolkit: 12.6. Triton: 3.2.0
\        /    Bfloat16 = FALSE. FA [Xformers = 0.0.30. FA2 = False]
""",
        "paste",
    )
    assert {name: package.version for name, package in facts.packages.items()} == {
        "unsloth": "2025.9.6",
        "transformers": "4.55.4",
        "vllm": "0.9.2",
        "torch": "2.7.0+cu126",
        "triton": "3.2.0",
        "xformers": "0.0.30",
    }
    assert facts.packages["torch"].build.cuda == "12.6"
    assert facts.machine.gpus == (Gpu("NVIDIA Graphics Device", 15095, "7.5"),) * 2
    assert (facts.machine.nvcc, facts.machine.cuda_works, facts.has("flash-attn")) == (None, True, None)


def test_the_older_banner_does_not_count_the_gpus():
    facts = read_listing(
        r"""
==((====))==  Unsloth 2024.9: Fast Llama patching. Transformers = 4.44.2.
   \\   /|    GPU: NVIDIA L4. Max memory: 22.168 GB. Platform = Linux.
O^O/ \_/ \    Pytorch: 2.4.1+cu121. CUDA = 8.9. CUDA Toolkit = 12.1.
\        /    Bfloat16 = TRUE. FA [Xformers = None. FA2 = True]
""",
        "paste",
    )
    assert (facts.version("torch"), facts.has("flash-attn"), facts.has("xformers")) == (
        "2.4.1+cu121",
        True,
        None,
    )
    assert (facts.machine.gpus, facts.machine.gpu_count) == ((Gpu("NVIDIA L4", 22700, "8.9"),), None)
