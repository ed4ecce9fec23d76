"""What the report says of the launch files: the runs that were read in them, and what was not."""

from envcheck.catalog.frameworks import framework_named
from envcheck.records.facts import Facts
from envcheck.records.run import Run, RunReading


def account_of(run: Run, facts: Facts) -> RunReading:
    read_as = (_read_as(each, facts) for each in (run, *run.others) if each.framework and each.location)
    return RunReading(tuple(read_as), run.unread)


def _read_as(run: Run, facts: Facts) -> str:
    framework = framework_named(run.framework)
    if framework is None:
        return f"Read {run.location} as a trainer of its own."
    version = facts.version(framework.distribution)
    return f"Read {run.location} as a run of {framework.title}{f' {version}' if version else ''}."
