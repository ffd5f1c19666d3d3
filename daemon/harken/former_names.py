"""Other names of the shipped models' species: outdated, misspelt, or from another checklist."""

from collections.abc import Container

from harken.names import name_key

_CURRENT_NAMES = {
    "Accipiter gentilis": "Astur gentilis",
    "Curruca cantillans": "Curruca iberiae",
    "Regulus ignicapillus": "Regulus ignicapilla",
    "Sylvia cantillans": "Curruca iberiae",
    "Sylvia melanocephala": "Curruca melanocephala",
    "Sylvia undata": "Curruca undata",
    "Blue Tit": "Eurasian Blue Tit",
    "Common Chifchaff": "Common Chiffchaff",
    "Common Raven": "Northern Raven",
    "Common Redpoll": "Redpoll",
    "Eurasian Chaffinch": "Common Chaffinch",
    "European Crested Tit": "Crested Tit",
    "Mediterranean Warbler": "Sardinian Warbler",
    "Northern Goshawk": "Eurasian Goshawk",
    "Subalpine Warbler": "Western Subalpine Warbler",
    "Thekla Lark": "Thekla's Lark",
    "Tomentous Cicada": "Tomentose Cicada",
    "Winter Wren": "Eurasian Wren",
}
_CURRENT_KEYS = {name_key(former): name_key(name) for former, name in _CURRENT_NAMES.items()}


def current_key(key: str, known: Container[str]) -> str:
    """The `name_key` by which a name is known today.

    A key that is `known` stays: after a split, the former name may belong to another species.
    """
    return key if key in known else _CURRENT_KEYS.get(key, key)
