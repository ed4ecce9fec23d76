import pytest

LISTING = "- Python version: {}\n- TRL version: 0.14.0\n"
# This TRL needs Python 3.10, so it is refused exactly when the local 3.9 is assumed.
PROJECT = '[project]\nname = "x"\nrequires-python = "{}"\ndependencies = ["trl==0.26.0"]\n'


@pytest.mark.parametrize(
    ("python", "required", "assumed"),
    [("3.9", ">=3.9.4", True), ("3.9.2", ">=3.9.4", False), ("3.9", ">=3.10", False), ("3.9", "^3.9", True)],
)
def test_the_local_python_counts_only_if_the_project_admits_it(envcheck, tmp_path, python, required, assumed):
    (tmp_path / "pyproject.toml").write_text(PROJECT.format(required))
    done = envcheck("check", "pyproject.toml", "--from", "-", stdin=LISTING.format(python))
    assert ("requires Python" in " ".join(done.out.split())) == assumed
