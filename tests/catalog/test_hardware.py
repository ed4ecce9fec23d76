import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.catalog.hardware import find_model, generation, identify, parse_gpus
from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.records.facts import Gpu


@pytest.mark.parametrize(
    ("name", "capability", "gb"),
    [
        ("Tesla P100-PCIE-16GB", "6.0", 16),
        ("nvidia-tesla-v100", "7.0", None),
        ("Tesla V100S-PCIE-32GB", "7.0", 32),
        ("2080Ti", "7.5", 11),
        ("Quadro RTX 6000", "7.5", 24),
        ("NVIDIA RTX A6000", "8.6", 48),
        ("NVIDIA RTX 6000 Ada Generation", "8.9", 48),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "12.0", 96),
        ("NVIDIA A800 80GB PCIe", "8.0", 80),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "8.0", 5),
        ("GRID A100D-40C", "8.0", 40),
        ("NVIDIA A10G", "8.6", 24),
        ("rtx4090d", "8.9", 24),
        ("RTX 4090 48GB", "8.9", 48),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "8.9", None),
        ("NVIDIA GeForce RTX 3080 Ti Laptop GPU", "8.6", 16),
        ("nvidia-h100-mega-80gb", "9.0", 80),
        ("NVIDIA H100 NVL", "9.0", 94),
        ("NVIDIA H20-3e", "9.0", 141),
        ("NVIDIA GH200 480GB", "9.0", 96),
        ("NVIDIA GH200 144G HBM3e", "9.0", 144),
        ("NVIDIA B300 SXM6 AC", "10.3", 288),
        ("DGX Spark", "12.1", None),
        ("NVIDIA RTX 6000 Ada Gene...", "8.9", 48),
        ("NVIDIA A10...", None, None),
        ("NVIDIA R300", None, None),
    ],
)
def test_a_name_gives_capability_and_memory(name, capability, gb):
    assert identify(name) == ("nvidia", Gpu(name, gb and gb * 1024, capability))


def test_every_model_in_the_table_is_found_by_its_own_name():
    for capability, models in table("gpus")["nvidia"].items():
        for name in models:
            assert (find_model(f"NVIDIA {name}").name, find_model(name).capability) == (name, capability)


@pytest.mark.parametrize(
    "text", ["8xH100", "8 x H100", "8*h100", "8\u00d7H100", "8 H100s", "H100:8", "H100 x8"]
)
def test_the_count_may_come_before_or_after(text):
    assert parse_gpus(text) == ("nvidia", (Gpu("H100", 81920, "9.0"),) * 8)


@pytest.mark.parametrize(
    ("text", "vendor", "names"),
    [
        ("none", "none", []),
        ("GTX 1080", "nvidia", ["GTX 1080"]),
        ("2x4090, 1xA6000", "nvidia", ["RTX 4090", "RTX 4090", "RTX A6000"]),
        ("2xMI300X", "amd", ["MI300X"] * 2),
        ("RX 7900 XTX", "amd", ["RX 7900 XTX"]),
        ("910B", "ascend", ["910B"]),
        ("M3 Max", "apple", ["M3 Max"]),
    ],
)
def test_a_flag_names_a_maker_and_its_gpus(text, vendor, names):
    found, gpus = parse_gpus(text)
    assert (found, [gpu.name for gpu in gpus]) == (vendor, names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("8xA1OO", "nearest names are .*A1"),
        ("RTX 6000", "RTX 6000 Ada"),
        ("", "write it like"),
        ("0xH100", "from 1 to"),
        ("H100,MI300X", "more than one maker"),
    ],
)
def test_a_bad_flag_is_refused_with_the_reason(text, message):
    with pytest.raises(InputError, match=message):
        parse_gpus(text)


@given(st.text("0189xX*:, -.AHGBRT\u0663", max_size=20))
def test_any_flag_gives_known_gpus_or_is_refused(text):
    with contextlib.suppress(InputError):
        vendor, gpus = parse_gpus(text)
        assert vendor != "nvidia" or all(gpu.capability for gpu in gpus)


def test_generations_are_ordered_as_numbers():
    assert list(map(generation, ["6.1", "7.5", "8.6", "12.1"])) == ["Pascal", "Turing", "Ampere", "Blackwell"]
