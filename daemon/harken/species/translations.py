"""A model's common names in other languages."""

import gzip
from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from harken.errors import HarkenError
from harken.identity import Attachment


class Translations(Attachment):
    """Gzipped JSON: for each language, a name for each class, which is empty where it has none."""

    suffix = "json.gz"

    @classmethod
    def of(cls, names: Mapping[str, Sequence[str]]) -> Self:
        by_code = {_code(language): list(names[language]) for language in sorted(names)}
        return cls(gzip.compress(msgspec.json.encode(by_code), mtime=0))

    def names_in(self, language: str) -> list[str]:
        """`pt-BR` finds `pt` if there is nothing closer, and `zh` finds `zh_cn`."""
        lists = msgspec.json.decode(gzip.decompress(self.content), type=dict[str, msgspec.Raw])
        wanted, family = _code(language), _code(language).partition("_")[0]
        near = [each for each in lists if each.partition("_")[0] == family]
        if not near:
            raise HarkenError(f"no names in {language!r}; the languages are {', '.join(lists)}")
        return msgspec.json.decode(lists[wanted if wanted in near else near[0]], type=list[str])


def _code(language: str) -> str:
    return language.strip().lower().replace("-", "_")
