"""Whose a data set is, and its licence, as the user states them. Nothing here has a default."""

from typing import NamedTuple

from harken.names import name_key


class Licence(NamedTuple):
    name: str
    identifier: str  # SPDX's
    url: str


_CC = "http://creativecommons.org"
# The three that GBIF accepts. It knows them by their addresses.
_LICENCES = (
    Licence("CC0 1.0", "CC0-1.0", f"{_CC}/publicdomain/zero/1.0/legalcode"),
    Licence("CC BY 4.0", "CC-BY-4.0", f"{_CC}/licenses/by/4.0/legalcode"),
    Licence("CC BY-NC 4.0", "CC-BY-NC-4.0", f"{_CC}/licenses/by-nc/4.0/legalcode"),
)
_BY_KEY = {name_key(each.name): each for each in _LICENCES} | {"cc0": _LICENCES[0]}


class Attribution(NamedTuple):
    title: str | None = None
    owner: str | None = None
    organisation: str | None = None
    email: str | None = None
    licence: str | None = None

    @property
    def known_licence(self) -> Licence | None:
        return _BY_KEY.get(name_key(self.licence or ""))

    def warnings(self) -> list[str]:
        """What would keep the archive from being published."""
        found = []
        if not (self.owner or self.organisation):
            found.append("the archive names no owner; give --owner or --organisation")
        if not self.known_licence:
            names = ", ".join(each.identifier for each in _LICENCES)
            stated = "has your own words as its" if self.licence else "states no"
            found.append(f"the archive {stated} licence; GBIF needs --licence with one of {names}")
        return found
