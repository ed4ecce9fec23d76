"""pip's --extra-index-url ranks no index above another, so a public namesake can pass for a private one."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from envcheck import cache
from envcheck.catalog.tables import table
from envcheck.errors import InputError
from envcheck.locking.listings import Listed, listing
from envcheck.locking.options import LockOptions
from envcheck.locking.resolver import Resolution
from envcheck.uv_config import Index, IndexSettings

_AT_ONCE = 16


def refuse_namesakes(resolution: Resolution, options: LockOptions) -> None:
    """Raise InputError if a private index and a public one hold different packages under one locked name.

    So too if a private index does not answer, which uv would pass over.
    """
    settings = options.request.indexes.settings()
    if not settings.takes_best_of_all:
        return
    *extras, main = settings.searched
    # The main index is PyPI or a mirror of it, unless another one is.
    public = next(
        (one for one in settings.searched if _host(one) in table("stacks")["indexes"]["pypi"]), main
    )
    known = (*table("stacks")["indexes"]["pypi"], *table("stacks")["indexes"]["public"])
    torchs = os.environ.get("ENVCHECK_TORCH_INDEX", "").strip()
    private = [
        one
        for one in (*extras, main)
        if one is not public and _host(one) not in known and not (torchs and one.url.startswith(torchs))
    ]
    settled = {*options.tied, *options.request.trees}
    # PyPI takes no local version such as 1.0+team, so that is the private copy.
    names = [
        name
        for name, pin in resolution.pins.items()
        if not (name in settled or pin.url or "+" in pin.version)
    ]
    pairs = [(name, index) for index in private for name in names]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        verdicts = pool.map(lambda pair: _is_tied(pair[0], pair[1], public, settings, options), pairs)
        tie = next((pair for pair, is_tied in zip(pairs, verdicts, strict=True) if is_tied), None)
    if tie:
        name, index = tie
        raise InputError(
            f"{name} is on {index.in_words} and, with other files, on "
            f"{'PyPI' if public.origin == 'PyPI' else public.in_words}. pip's "
            "--extra-index-url takes whichever has the higher version, which may be a stranger's. Set "
            "UV_INDEX_STRATEGY=first-index to take a package from the extra index whenever that has it, or "
            f"name the index of {name} in [tool.uv.sources]"
        )


def _is_tied(name: str, private: Index, public: Index, settings: IndexSettings, options: LockOptions) -> bool:
    own = listing(name, private, settings)
    if not own:
        return False
    # Files do not change, so an index that was once seen to mirror these still does.
    files = sorted((one.file, sorted(one.hashes)) for one in own)
    key = hashlib.sha256(repr((public.url, files)).encode(errors="replace")).hexdigest()
    if cache.load("mirrored", key):
        return False
    theirs = listing(name, public, settings)
    if _is_a_copy(own, theirs, on_disk=not private.url.startswith("http")):
        cache.store("mirrored", key, True, ())
        return False
    asked = options.request.about(name)
    return all(
        any(all(one.specifier.contains(file.version, prereleases=True) for one in asked) for file in listed)
        for listed in (own, theirs)
    )


def _is_a_copy(own: list[Listed], theirs: list[Listed], *, on_disk: bool) -> bool:
    """Whether `own` mirrors the public package, or is a folder of wheels that were built from it."""
    by_name = {one.file: one.hashes for one in theirs}

    def is_the_same(one: Listed) -> bool:
        hashes = by_name.get(one.file)
        if hashes is None:
            return False
        kinds = [{digest.partition("=")[0] for digest in each} for each in (one.hashes, hashes)]
        if kinds[0] & kinds[1]:
            return bool(one.hashes & hashes)
        return len(own) > 1 and all(each.file in by_name for each in own)  # they give no hash of one kind

    sources = {one.version for one in theirs if not one.file.endswith(".whl")}
    is_built_here = on_disk and all(one.version in sources for one in own)
    return is_built_here or any(map(is_the_same, own))


def _host(index: Index) -> str | None:
    return urlsplit(index.url).hostname
