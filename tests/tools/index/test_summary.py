import pytest

from envcheck.catalog import index


@pytest.mark.parametrize("name", index.packages())
def test_the_shipped_summary_agrees_with_each_packages_file(name):
    summary, releases = index.load("releases", "_index"), index.releases(name)
    assert summary["newest"][name] == releases[-1].version
    assert summary["yanked"][name] == [release.version for release in releases if release.yanked]
