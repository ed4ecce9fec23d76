from envcheck.dumps import read_listing
from envcheck.records.facts import Build

# torch, transformers and all that they need, as pip spells them; of NVIDIA's libraries, one stands for all.
PINS = """
certifi==2025.1.31 charset-normalizer==3.4.1 filelock==3.17.0 fsspec==2024.9.0
huggingface-hub==0.28.1 idna==3.10 Jinja2==3.1.5 MarkupSafe==3.0.2 mpmath==1.3.0 networkx==3.4.2
numpy==1.26.4 nvidia-cublas-cu12==12.4.5.8 packaging==24.2 PyYAML==6.0.2 regex==2024.11.6
requests==2.32.3 safetensors==0.5.2 sympy==1.13.1 tokenizers==0.21.0 torch==2.5.1 tqdm==4.67.1
transformers==4.48.2 typing_extensions==4.12.2 urllib3==2.3.0
""".split()  # noqa: SIM905


def read(pins, *more):
    return read_listing("\n".join([*more, *pins]), "paste")


def without(*names):
    return [pin for pin in PINS if not pin.startswith(names)]


def test_a_whole_freeze_proves_absence():
    assert read(PINS).has("vllm") is False


def test_a_broken_environment_is_still_whole():
    assert read(without("regex")).has("regex") is False


def test_an_excerpt_proves_no_absence():
    assert read(without("regex", "sympy", "networkx", "filelock")).has("vllm") is None


def test_a_list_cut_short_at_either_end_is_not_whole():
    assert not read(PINS[:-1]).whole
    assert not read(PINS[1:]).whole


def test_pip_freeze_hides_setuptools_before_python_312():
    assert read(PINS).has("setuptools") is None
    assert read(PINS, "Python 3.11.9").has("setuptools") is None
    assert read(PINS, "Python 3.12.1").has("setuptools") is False
    assert read(PINS, "Python 3.12.1").has("pip") is None


def test_uv_freeze_and_pip_list_hide_nothing():
    by_uv = read(pin.lower() for pin in PINS)
    assert (by_uv.installer, by_uv.has("setuptools")) == ("uv", False)
    assert read((pin.replace("==", "  ") for pin in PINS), "Package  Version").has("setuptools") is False


def test_an_editable_install_with_no_name_may_be_any_package():
    assert read(PINS, "-e file:///home/alice/TinyZero").has("verl") is None
    assert read(PINS, "# Editable install with no version control (r1==0.1)", "-e /r1").has("verl") is False


def test_a_torch_without_nvidias_libraries_is_not_taken_for_pypis():
    assert read(PINS).packages["torch"].origin is None
    assert read(without("nvidia")).packages["torch"].origin == "file"


def test_the_one_cuda_runtime_shows_the_build_of_a_torch_without_its_label():
    assert read(["torch==2.7.0", "nvidia-cuda-runtime-cu12==12.8.57"]).packages["torch"].build == Build(
        "cuda", "12.8"
    )
    left_behind = ["torch==2.11.0", "nvidia-cuda-runtime-cu12==12.8.90", "nvidia-nccl-cu13==2.28.9"]
    assert read(left_behind).packages["torch"].build is None
