from types import SimpleNamespace

import pytest

from envcheck.rehearsal.inside import tiny


@pytest.mark.parametrize(("heads", "shared"), [(28, 4), (32, 8), (64, 1)])
def test_a_tiny_models_heads_are_wide_enough_for_vllm(heads, shared):
    config = SimpleNamespace(
        hidden_size=heads * 128, num_attention_heads=heads, num_key_value_heads=shared, vocab_size=151936
    )
    tiny.shrink(config)
    assert config.hidden_size / config.num_attention_heads == 32
    assert config.num_attention_heads % config.num_key_value_heads == 0
    assert config.vocab_size == 151936
