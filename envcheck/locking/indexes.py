"""Where a request's packages come from: the indexes that its files name, joined with the user's own."""

import re
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from envcheck.records.installs import UvIndex
from envcheck.uv_config import INDEX_VARIABLES, Index, IndexSettings, index_settings

BUILD_TAG = r"cpu|cu\d{3}"
_PYTORCH = re.compile(
    rf"(?:--[a-z-]+=)?https://download\.pytorch\.org/whl/?(?:({BUILD_TAG})/?)?(torch_stable\.html)?"
)


@dataclass(frozen=True)
class RequestIndexes:
    """Any URL here may hold credentials."""

    options: tuple[str, ...] = ()  # pip's, such as "--extra-index-url=..."
    uv: tuple[UvIndex, ...] = ()  # in order of priority
    tied: tuple[tuple[Requirement, str], ...] = ()  # each with the only index that may supply it
    strategy: str | None = None  # uv's index-strategy

    def values(self, option: str) -> list[str]:
        return [one.partition("=")[2] for one in self.options if one.startswith(f"{option}=")]

    @property
    def needed_to_install(self) -> bool:
        places = (
            *self.values("--index-url"),
            *self.values("--extra-index-url"),
            *self.values("--find-links"),
        )
        urls = (*places, *(one.url for one in self.uv if not one.explicit), *(url for _, url in self.tied))
        return any(not re.match(r"https://pypi\.(python\.)?org/", url) for url in urls)

    def settings(self) -> IndexSettings:
        """As the project's own installer would join them with the user's."""
        main, extra = self.values("--index-url")[-1:], self.values("--extra-index-url")
        users = index_settings(replaced=bool(main))
        of_the_project = (Index(one.url, "the project", one.default, _keys(one)) for one in self.uv)
        indexes = [
            *(Index(url, "--index-url", default=True) for url in main),
            *(Index(url, "--extra-index-url") for url in extra),
            *(one for one in users.indexes if one.origin in INDEX_VARIABLES),
            *of_the_project,
            # uv's settings are read from the current folder too, which may be the project's.
            *(
                one
                for one in users.indexes
                if one.origin not in INDEX_VARIABLES
                and not (one.origin.startswith("uv") and is_pytorchs(one.url))
            ),
        ]
        keys = dict(users.keys)
        for key, option in (("find-links", "--find-links"), ("allow-insecure-host", "--trusted-host")):
            if more := self.values(option):
                keys[key] = [*keys.get(key, ()), *more]
        if "--no-index" in self.options:
            keys["no-index"] = True
        if self.strategy:
            keys["index-strategy"] = self.strategy
        # uv reads no pip.conf, so the extra indexes there cannot undo the order of a project's.
        if any(not one.explicit for one in self.uv) and not extra and users.has_pips_extra:
            indexes = [one for one in indexes if one.default or not one.origin.lower().startswith("pip")]
            return IndexSettings(tuple(indexes), keys, users.variables)
        return replace(
            users, indexes=tuple(indexes), keys=keys, has_pips_extra=users.has_pips_extra or bool(extra)
        )


def is_pytorchs(place: str) -> bool:
    """Whether a URL, or an option with one, names PyTorch's index of released builds."""
    return bool(_PYTORCH.fullmatch(place))


def pytorch_tag(place: str) -> str | None:
    found = _PYTORCH.fullmatch(place)
    return found[1] if found else None


def _keys(index: UvIndex) -> dict[str, object]:
    keys = {"name": index.name, "explicit": index.explicit, "format": index.flat and "flat"}
    return {key: value for key, value in keys.items() if value}
