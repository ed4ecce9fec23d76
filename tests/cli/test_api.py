import inspect
import pkgutil
import pydoc
import re

import pytest

import envcheck

FUNCTIONS = [name for name in envcheck.__all__ if name.islower()]


def test_no_module_or_package_is_shadowed_by_a_public_name():
    modules = {module.name for module in pkgutil.iter_modules(envcheck.__path__)}
    assert "locking" in modules
    assert not modules & set(envcheck.__all__)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_each_argument_its_result_and_its_error(name):
    function = getattr(envcheck, name)
    own, shared = (set(re.findall(r":param (\w+):", each.__doc__)) for each in (function, envcheck))
    assert own <= set(inspect.signature(function).parameters) <= own | shared
    assert ":returns:" in function.__doc__
    assert ":raises ValueError:" in function.__doc__


def test_help_shows_every_function_though_they_load_on_first_use():
    shown = pydoc.plain(pydoc.render_doc(envcheck))
    assert all(f"    {name}(" in shown for name in FUNCTIONS)
