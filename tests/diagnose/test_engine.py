import pytest

from envcheck.catalog.rules import Remedy, Rule, bundled_rules
from envcheck.diagnose import diagnose
from envcheck.diagnose.conditions import evaluate
from envcheck.diagnose.wording import command
from envcheck.records.facts import Facts, Gpu, Machine, Package, Site
from envcheck.records.run import Location, Run, Setting


def stack(pins, **facts):
    pairs = (pin.split("==") for pin in pins.split())
    return Facts({name: Package(name, version) for name, version in pairs}, **facts)


def rule(rule_id="a-rule", **fields):
    return Rule(rule_id, "test", "summary", "title", "detail", **fields)


def using_vllm(value, **setting):
    return Run(settings={"vllm": Setting("use_vllm", value, Location("train.py", 3), **setting)})


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ({"trl": "<0.15"}, True),
        ({"trl": ">=0.15"}, False),
        ({"vllm": "<0.7"}, None),
        ({"peft": "<9"}, False),
        ({"peft": "absent"}, True),
        ({"vllm": "present"}, None),
        ({"trl": "<0.15", "vllm": "<0.7"}, None),
        ({"trl": ">=0.15", "vllm": "<0.7"}, False),
        ({"any": [{"vllm": "<0.7"}, {"trl": "<0.15"}]}, True),
        ({"any": [{"vllm": "<0.7"}, {"trl": ">=0.15"}]}, None),
        ({"not": {"vllm": "<0.7"}}, None),
        ({"not": {"trl": ">=0.15"}}, True),
        ({"gpu": {"capability": "<8.0", "count": 2}}, True),
        ({"gpu": {"name": {"matches": r"T4\b"}}}, True),
        ({"gpu": {"driver": "<580"}}, None),
        ({"run": {"zero_stage": False}}, False),
        ({"run": {"zero_stage": [0, 1]}}, True),
    ],
)
def test_conditions_have_three_values(condition, holds):
    facts = stack(
        "trl==0.14.0",
        absent=frozenset({"peft"}),
        machine=Machine(vendor="nvidia", gpus=(Gpu("A100", capability="8.0"), Gpu("T4", capability="7.5"))),
        run=Run(settings={"zero_stage": Setting("stage", 0)}),
    )
    assert evaluate(condition, facts).holds is holds


def test_no_test_of_an_nvidia_fact_holds_on_another_vendors_machine():
    assert evaluate({"gpu": {"driver": "<580"}}, Facts(machine=Machine(vendor="amd"))).holds is False


@pytest.mark.parametrize(
    ("version", "run", "severity"),
    [
        ("0.6.6", using_vllm(True), "error"),
        ("0.6.6", None, "warning"),
        ("0.6.6", using_vllm(None, known=False), "warning"),
        ("0.6.6", using_vllm(True, certain=False), "warning"),
        ("0.6.6", using_vllm(False), "note"),
        ("0.6.7.dev3", using_vllm(True), "error"),
        ("0.7.0.dev3", using_vllm(True), "warning"),
    ],
)
def test_the_evidence_decides_the_severity(version, run, severity):
    tested = rule(when={"vllm": "<0.7"}, uses={"run": {"vllm": True}})
    [finding] = diagnose(stack(f"vllm=={version}", run=run), [tested]).findings
    assert finding.severity == severity


def test_a_missing_fact_is_reported_and_never_passes():
    report = diagnose(Facts(), [rule(when={"vllm": "<0.7"})])
    assert (report.findings, report.passed) == ((), 0)
    assert [(one.needs, one.how) for one in report.unchecked] == [("the vllm version", "pip show vllm")]


def test_an_exception_counts_only_when_it_is_known():
    tested = [rule(when={"vllm": "<0.7"}, unless={"unsloth": "present"})]
    assert len(diagnose(stack("vllm==0.6.6"), tested).findings) == 1
    assert diagnose(stack("vllm==0.6.6 unsloth==2025.2.4"), tested).findings == ()


def test_a_general_finding_gives_way_only_to_one_about_the_same_packages():
    general = rule("general", when={"trl": "present", "vllm": "present"}, gives_way_to=("*",))
    same = rule("same", when={"trl": "present", "vllm": "present"})
    other = rule("other", when={"trl": "present", "peft": "present"})
    facts = stack("trl==0.14.0 vllm==0.6.6 peft==0.14.0")
    assert [one.id for one in diagnose(facts, [general, same]).findings] == ["same"]
    assert [one.id for one in diagnose(facts, [general, other]).findings] == ["other", "general"]


def fix_for(facts, *others, install=("vllm>=0.7",)):
    tested = rule(when={"vllm": "<0.7"}, fixes=tuple(Remedy(install=(spec,)) for spec in install))
    return diagnose(facts, [tested, *others]).findings[0].fix


def test_a_fix_names_the_nearest_release_that_brings_no_new_error():
    facts = stack("vllm==0.6.6")
    assert fix_for(facts) == 'pip install "vllm==0.7.0"'
    assert fix_for(facts, rule("b-rule", when={"vllm": ">=0.7,<0.7.2"})) == 'pip install "vllm==0.7.2"'


def test_a_fix_may_name_a_package_and_then_its_dependency():
    tested = rule(when={"trl": "<0.20"}, fixes=(Remedy(install=("trl>=0.20", "transformers>=4.53.2")),))
    fix = diagnose(stack("trl==0.17.0 transformers==4.51.3"), [tested]).findings[0].fix
    assert fix == 'pip install "trl==0.20.0" "transformers==4.53.2"'


def test_a_fix_pins_the_dependencies_that_must_move_with_it():
    fix = fix_for(stack("vllm==0.6.6 transformers==4.46.0"), install=["vllm>=0.7.1"])
    assert fix == 'pip install "vllm==0.7.1" "transformers==4.48.2"'


def test_a_fix_prefers_to_keep_torch_and_says_when_it_cannot():
    facts = stack("vllm==0.6.6 torch==2.5.1")
    assert fix_for(facts, install=["vllm>=0.8", "vllm>=0.7.3"]) == 'pip install "vllm==0.7.3"'
    assert fix_for(facts, install=["vllm>=0.8"]) == 'pip install "vllm==0.8.0"   # moves torch to 2.6.0'


def test_a_fix_that_leads_to_another_error_says_so():
    assert "it leads to b-rule" in fix_for(stack("vllm==0.6.6"), rule("b-rule", when={"vllm": ">=0.7"}))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (Facts(installer="uv"), 'uv pip install "a<2"'),
        (Facts(installer="conda"), 'pip install "a<2"'),
        (Facts(site=Site("/my env/python", (), {}, active=False)), "'/my env/python' -m pip install \"a<2\""),
        (
            Facts(installer="uv", site=Site("/$e/python", (), {}, False)),
            "uv pip install --python '/$e/python' \"a<2\"",
        ),
    ],
)
def test_a_command_is_for_the_users_own_installer_and_environment(facts, expected):
    assert command("install", ["a<2"], facts) == expected


def unmet(version, *requires, name="trl", **facts):
    packages = {name: Package(name, "0.14.0", requires), "torch": Package("torch", version, ())}
    tested = [one for one in bundled_rules() if one.id == "unmet-requirement"]
    return [one.severity for one in diagnose(Facts(packages, whole=True, **facts), tested).findings]


def test_only_requirements_that_bind_here_are_unmet():
    assert unmet("2.5.1", "torch>=2.6") == ["warning"]
    assert unmet("2.5.1", "torch>=2.6", name="unrelated") == ["note"]
    assert unmet("2.6.0a0+ecf3bae40a.nv25.01", "torch>=2.6") == []
    assert unmet("2.5.1", 'torch>=2.6; extra == "new"', "not a requirement!") == []
    assert unmet("2.5.1", 'torch>=2.6; python_version >= "3.12"') == []
    assert unmet("2.5.1", 'torch>=2.6; python_version >= "3.12"', python="3.12") == ["warning"]


@pytest.mark.parametrize(("origin", "severity"), [("index", "error"), ("editable", "warning")])
def test_a_checkout_of_verl_may_be_a_fork_with_the_same_number(origin, severity):
    facts = Facts({"verl": Package("verl", "0.4.1", origin=origin)})
    assert diagnose(facts, [rule(when={"verl": "<0.5"})]).findings[0].severity == severity


def test_flash_attn_is_blamed_for_glibc_before_its_abi_as_the_loader_does():
    facts = stack("torch==2.6.0 flash-attn==2.8.3", machine=Machine(glibc="2.28"))
    assert [one.id for one in diagnose(facts, bundled_rules()).findings] == ["flash-attn-old-glibc"]
