import pytest

from envcheck.dumps import read_listing


def versions(text):
    return {name: package.version for name, package in read_listing(text, "paste").packages.items()}


@pytest.mark.parametrize(
    "line",
    [
        "torch 2.6.0, flash-attn 2.7.4.post1",
        "- torch: 2.6.0; flash_attn: 2.7.4.post1.",
        "torch2.6.0\uff0cflash-attn v2.7.4.post1\uff0ccuda12.4",
        "Successfully installed MarkupSafe-3.0.2 flash_attn-2.7.4.post1 torch-2.6.0",
    ],
)
def test_versions_in_a_row_are_read(line):
    found = versions(line)
    assert (found["torch"], found["flash-attn"]) == ("2.6.0", "2.7.4.post1")
    assert "cuda" not in found


def test_a_sentence_gives_no_version():
    assert versions("trl==0.17.0\nvllm 0.8.5, which I had before, worked") == {"trl": "0.17.0"}


def test_a_tools_listing_outranks_an_earlier_install():
    assert versions("Successfully installed torch-2.5.1\nPackage Version\ntorch 2.6.0") == {"torch": "2.6.0"}


@pytest.mark.parametrize(
    ("line", "name", "count"),
    [("GPU: 8x A100 80GB", "A100", 8), ("GPU\uff1aA800*4", "A800", 4), ("- GPU: RTX 4090", "4090", None)],
)
def test_typed_gpus_are_counted_only_if_the_line_counts_them(line, name, count):
    machine = read_listing(f"torch==2.6.0\n{line}", "paste").machine
    assert name in machine.gpus[0].name
    assert machine.gpu_count == count


@pytest.mark.parametrize("line", ["GPU: 0", "GPU: cpu", "GPU: out of memory"])
def test_a_gpu_line_that_names_no_gpu_says_nothing(line):
    assert read_listing(f"torch==2.6.0\n{line}", "paste").machine.vendor is None
