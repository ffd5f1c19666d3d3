"""Other names of a species: outdated, newer than the model's, or from another checklist."""

import re
from collections.abc import Container, Iterator

from harken.names import name_key

# Genera between which well-known species have moved, keeping their epithets.
_RELATED_GENERA = """
    Accipiter Astur Tachyspiza; Aquila Clanga Hieraaetus; Haliaeetus Icthyophaga;
    Ardea Bubulcus Casmerodius Egretta Mesophoyx; Ixobrychus Botaurus;
    Anas Mareca Spatula Sibirionetta; Anser Chen; Mergus Mergellus; Tetrao Lyrurus;
    Bonasa Tetrastes; Falcipennis Canachites; Porzana Zapornia; Grus Antigone;
    Charadrius Anarhynchus Eudromias Thinornis; Calidris Philomachus Limicola;
    Larus Chroicocephalus Ichthyaetus Leucophaeus Hydrocoloeus;
    Sterna Sternula Thalasseus Hydroprogne Onychoprion Gelochelidon; Puffinus Ardenna;
    Oceanodroma Hydrobates; Phalacrocorax Gulosus Microcarbo Nannopterum Urile;
    Streptopelia Spilopelia; Otus Megascops Psiloscops; Bubo Nyctea; Strix Ciccaba;
    Caprimulgus Antrostomus; Apus Tachymarptis; Ceryle Megaceryle;
    Dendrocopos Dryobates Picoides Leuconotopicus Dendrocoptes Yungipicus; Megalaima Psilopogon;
    Cacatua Eolophus; Corvus Coloeus; Parus Cyanistes Periparus Poecile Lophophanes Baeolophus;
    Calandrella Alaudala; Hirundo Cecropis Ptyonoprogne Petrochelidon; Hippolais Iduna;
    Sylvia Curruca; Regulus Corthylio; Luscinia Cyanecula Calliope Larvivora; Sturnus Pastor;
    Thryothorus Pheugopedius Thryophilus Cantorchilus; Carduelis Chloris Spinus Linaria Acanthis;
    Carpodacus Haemorhous; Serinus Crithagra; Coccothraustes Hesperiphona; Emberiza Miliaria;
    Ammodramus Ammospiza Centronyx; Aimophila Peucaea; Pipilo Melozone; Spizella Spizelloides;
    Calcarius Rhynchophanes; Dendroica Setophaga Parula Wilsonia Cardellina;
    Vermivora Oreothlypis Leiothlypis; Seiurus Parkesia; Oporornis Geothlypis;
    Lichenostomus Caligavis Gavicalis Ptilotula Nesoptilotis; Rana Lithobates Pelophylax Aquarana;
    Hyla Dryophytes; Bufo Anaxyrus Epidalea Bufotes Rhinella Incilius; Litoria Ranoidea;
    Eptesicus Cnephaeus; Pipistrellus Hypsugo Perimyotis Parastrellus;
    Lagenorhynchus Leucopleurus Sagmatias; Metrioptera Roeseliana Bicolorana;
    Chorthippus Pseudochorthippus; Lyristes Tibicen Neotibicen
"""
# Each line names one species.
_SYNONYMS = """
    Physeter macrocephalus, Physeter catodon
    Myotis daubentonii, Myotis daubentoni
    Eptesicus nilssonii, Eptesicus nilssoni
    Common Chiffchaff, Common Chifchaff, Chiffchaff
    Common Raven, Northern Raven
    Common Redpoll, Redpoll
    Crested Tit, European Crested Tit
    Eurasian Blue Tit, Blue Tit
    Eurasian Blackcap, Blackcap
    Eurasian Golden Oriole, Golden Oriole
    Eurasian Jackdaw, Western Jackdaw, Jackdaw
    Eurasian Skylark, Skylark
    Eurasian Nuthatch, Wood Nuthatch
    Eurasian Thick-knee, Eurasian Stone-curlew, Stone-curlew
    Eurasian Bittern, Great Bittern
    Common Chaffinch, Chaffinch
    Common Firecrest, Firecrest
    Common Reed Warbler, Reed Warbler
    Common Whitethroat, Greater Whitethroat
    Common Wood Pigeon, Wood Pigeon
    Common Pheasant, Ring-necked Pheasant
    Common Loon, Great Northern Diver
    Common Gull, Mew Gull
    Common Merganser, Goosander
    Red Crossbill, Common Crossbill
    Rock Pigeon, Rock Dove, Feral Pigeon
    Bank Swallow, Sand Martin
    Bearded Reedling, Bearded Tit
    Black-bellied Plover, Grey Plover
    Canada Jay, Gray Jay
    Dunnock, Hedge Accentor
    Eared Grebe, Black-necked Grebe
    Horned Grebe, Slavonian Grebe
    Horned Lark, Shore Lark
    Boreal Owl, Tengmalm's Owl
    Long-tailed Duck, Oldsquaw
    Rose-ringed Parakeet, Ring-necked Parakeet
    Sardinian Warbler, Mediterranean Warbler
    Thekla's Lark, Thekla Lark
    Thick-billed Longspur, McCown's Longspur
    Tomentose Cicada, Tomentous Cicada
    Killer Whale, Orca
"""
# Species that have been split or lumped. The name before the colon may mean the one after it.
_REDRAWN = """
    Barn Owl: Western Barn Owl
    Cattle Egret: Western Cattle Egret
    Common House Martin: Western House Martin
    Common Stonechat: European Stonechat
    House Wren: Northern House Wren
    Northern Goshawk: Eurasian Goshawk
    Subalpine Warbler: Western Subalpine Warbler
    Winter Wren: Eurasian Wren
    Lesser Redpoll: Redpoll
    Acanthis cabaret: Acanthis flammea
    Carduelis cabaret: Acanthis flammea
    Curruca cantillans: Curruca iberiae
    Curruca iberiae: Sylvia cantillans
    Sylvia cantillans: Curruca iberiae
    Saxicola torquatus: Saxicola rubicola
    Saxicola torquata: Saxicola rubicola
"""
# Checklists differ in these words alone.
_INTERCHANGEABLE_STARTS = ("common", "eurasian", "european")
_SPELLINGS = (("grey", "gray"), ("colour", "color"))
# An epithet follows the gender of its genus.
_GENDERED_ENDINGS = (("us", "a", "um"), ("is", "e"), ("er", "ra", "rum"))
_SHORTEST_BINOMIAL = 10


def _keys_by_line(text: str, separator: str) -> list[list[str]]:
    return [[name_key(name) for name in line.split(separator)] for line in text.strip().split("\n")]


_OTHER_KEYS = {key: keys for keys in _keys_by_line(_SYNONYMS, ",") for key in keys}
_REDRAWN_KEYS = {former: keys for former, *keys in _keys_by_line(_REDRAWN, ":")}
_GENERA = {
    genus: group for group in map(str.split, _RELATED_GENERA.lower().split(";")) for genus in group
}
_GENUS = re.compile("|".join(sorted(_GENERA, key=len, reverse=True)))


def current_key(key: str, known: Container[str], *, exact: bool = False) -> str:
    """The `name_key` among `known` that names the same species as `key`; `key` itself if none does.

    A key that is `known` stays: after a split, the former name may belong to another species.
    With `exact`, splits and lumps are not followed, so two species are never taken for one.
    """
    if key in known:
        return key
    names = (key, *_OTHER_KEYS.get(key, ()), *(() if exact else _REDRAWN_KEYS.get(key, ())))
    return next((each for name in names for each in _variants(name) if each in known), key)


def _variants(key: str) -> Iterator[str]:
    yield key
    for start in filter(key.startswith, _INTERCHANGEABLE_STARTS):
        for other in _INTERCHANGEABLE_STARTS:
            yield (renamed := other + key.removeprefix(start))
            yield from _OTHER_KEYS.get(renamed, ())
    for one, other in _SPELLINGS:
        yield from (key.replace(one, other), key.replace(other, one))
    moved = [key]
    if genus := _GENUS.match(key):
        moved += [other + key[genus.end() :] for other in _GENERA[genus[0]]]
    yield from moved
    for endings in _GENDERED_ENDINGS if len(key) >= _SHORTEST_BINOMIAL else ():
        for ending in filter(key.endswith, endings):
            yield from (name.removesuffix(ending) + other for name in moved for other in endings)
