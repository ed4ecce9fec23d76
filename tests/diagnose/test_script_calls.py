import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.diagnose.script_calls import calls_in

NAME = "transformer_engine.pytorch.fp8_autocast"


@pytest.mark.parametrize(
    ("imports", "called"),
    [
        ("import transformer_engine.pytorch", NAME),
        ("import transformer_engine.pytorch as te", "te.fp8_autocast"),
        ("from transformer_engine import pytorch", "pytorch.fp8_autocast"),
        ("from transformer_engine.pytorch import fp8_autocast as fp8", "fp8"),
    ],
)
def test_a_call_has_one_name_however_it_is_imported(imports, called):
    assert calls_in(f"{imports}\nwith {called}():\n    pass") == {NAME: (2, True)}


@pytest.mark.parametrize(
    ("line", "certain"),
    [("if fast: a.b()", False), ("fast and a.b()", False), ("if __name__ == '__main__': a.b()", True)],
)
def test_a_call_under_a_condition_is_not_certain(line, certain):
    assert calls_in(f"import a\n{line}") == {"a.b": (2, certain)}


def test_a_name_that_is_only_imported_or_is_the_scripts_own_is_no_call():
    assert calls_in("from a import b\nfrom .c import d\nd()\ne.b()\n# b()") == {}


def test_broken_syntax_is_unknown():
    assert calls_in("import a\na.b(") is None


@given(st.lists(st.sampled_from(["a.b()", "if x: a.b()", "x = a.b", "print(a.b())", "x or a.b()"])))
def test_one_sure_call_makes_the_name_certain_in_any_order(lines):
    sure = {"a.b()", "print(a.b())"}
    found = calls_in("\n".join(["import a", *lines])).get("a.b")
    assert (found is not None) == bool(set(lines) - {"x = a.b"})
    assert bool(found and found[1]) == bool(sure & set(lines))
