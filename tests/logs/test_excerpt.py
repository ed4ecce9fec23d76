import pytest

from envcheck.secrets import redact_output

SECRET = "Zq7" + "x9Kd" * 8


@pytest.mark.parametrize(
    "form",
    [
        "hf_{}",
        "sk-{}",
        "ghp_{}",
        "https://user:{}@example.org/simple",
        "https://example.org/file?X-Amz-Signature={}&b=1",
        "HF_TOKEN={}",
        "WANDB_API_KEY='{}'",
        "{{'hub_token': '{}'}}",
        '"password": "a b {}"',
        "Authorization: Bearer {}",
        "['--hub_token', '{}']",
        "--use_wandb {}",
        "AWS_SECRET_ACCESS_KEY={}",
    ],
)
@pytest.mark.parametrize("error", ["ValueError: odd {}", "OSError: No space left on device {}"])
def test_no_secret_reaches_a_finding(form, error, traceback, explained):
    [found] = explained(traceback(error.format(form.format(SECRET))))
    assert "***" in found.excerpt
    assert SECRET[:10] not in repr(found)


@pytest.mark.parametrize(
    "text", ["max_tokens=512 pad_token_id=0", "in hf_hub_download", "full_key: trainer.nnodes", "tokens: 259"]
)
def test_what_only_resembles_a_secret_is_kept(text):
    assert redact_output(text) == text
