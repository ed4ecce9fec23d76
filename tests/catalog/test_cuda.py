import pytest

from envcheck.catalog.cuda import driver_runs, matching_driver, minimum_driver, newest_cuda, runs_on
from envcheck.records.facts import Build, Machine


def test_a_cuda_has_a_minimum_driver_and_a_matching_one():
    assert (minimum_driver("12.8"), matching_driver("12.8")) == ("525.60.13", "570.26")
    assert (minimum_driver("99.0"), matching_driver("99.0")) == (None, None)


@pytest.mark.parametrize(("driver", "cuda"), [("535.104.05", "12.2"), ("525.60.11", "12.0"), ("580", "13.0")])
def test_a_drivers_branch_sets_its_ceiling(driver, cuda):
    assert newest_cuda(driver) == cuda


@pytest.mark.parametrize(
    ("machine", "runs"),
    [
        (Machine(driver="575.57.08"), False),
        (Machine(driver="580.65.06"), True),
        (Machine(driver="535.104.05", cuda_compat="580.65.06"), True),
        (Machine(driver="535.104.05", driver_cuda="13.0"), True),
        (Machine(), None),
    ],
)
def test_a_driver_runs_every_release_of_its_own_major(machine, runs):
    assert driver_runs(machine, "13.2") is runs


@pytest.mark.parametrize(
    ("build", "capability", "runs"),
    [
        (Build(sms=("86",)), "8.9", True),
        (Build(sms=("86",)), "8.0", False),
        (Build(sms=("86",)), "9.0", False),
        (Build(sms=("100",)), "12.0", False),
        (Build(sms=("100a",)), "10.0", True),
        (Build(sms=("100a",)), "10.3", False),
        (Build(sms=("100f",)), "10.3", True),
        (Build(sms=("80",), ptx=("80",)), "12.0", True),
        (Build(sms=("80",), ptx=("80",)), "7.5", False),
        (Build(sms=(), ptx=("90a",)), "10.0", False),
        (Build(cuda="12.6", sms=("80",)), "8.7", False),
        (Build(cuda="13.2", sms=("80",)), "8.7", True),
        (Build("cpu"), "8.0", False),
        (Build("cuda"), "8.0", None),
    ],
)
def test_compiled_code_runs_within_its_family_and_ptx_on_later_gpus(build, capability, runs):
    assert runs_on(build, capability) is runs
