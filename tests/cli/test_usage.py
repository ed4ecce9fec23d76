import pytest

from envcheck.cli.app import COMMANDS
from envcheck.release import VERSION

LISTING = "transformers==4.48.2\ntrl==0.14.0\nvllm==0.6.6.post1\n"


def test_help_lists_every_command_and_no_arguments_is_bad_usage(envcheck):
    asked, bare = envcheck("-h"), envcheck()
    listed = [line.split()[0] for line in asked.out.partition("Commands:\n")[2].splitlines()]
    assert (asked.code, sorted(listed)) == (0, sorted(COMMANDS))
    assert (bare.code, bare.out, bare.err) == (2, "", asked.out)


def test_version_names_the_release(envcheck):
    done = envcheck("--version")
    assert (done.code, done.out) == (0, f"envcheck {VERSION}\n")


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("check", "[FOLDER|FILE|SPEC]..."),
        ("diff", "OLD NEW [FILES]..."),
        ("explain", "LOG [FILES]..."),
        ("rules show", "ID"),
    ],
)
def test_the_usage_line_spells_arguments_as_the_manual_does(envcheck, command, arguments):
    usage = envcheck(*command.split(), "-h").out.splitlines()[0]
    assert usage == f"Usage: envcheck {command} [OPTIONS] {arguments}"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("doctr", "Did you mean 'doctor'?"),
        ("doctor --no-strict", "No such option"),
        ("doctor --from - -- --gone.py", "--gone.py"),
        ("diff a", "Missing argument 'NEW'"),
        ("fit --framework openrlhf", "not one of 'trl', 'verl'"),
        ("fit --set beta", "'--set': 'beta' is not NAME=VALUE"),
        ("lock --flash-attn maybe", "not one of 'build', 'none'"),
    ],
)
def test_bad_usage_is_exit_2_with_the_cause(envcheck, words, message):
    done = envcheck(*words.split(), stdin=LISTING)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_the_last_of_a_repeated_flag_counts_and_a_format_takes_any_case(envcheck):
    done = envcheck("doctor", "--from", "-", "--format", "text", "--format", "JSON", stdin=LISTING)
    assert done.finding("vllm-device-mismatch")
