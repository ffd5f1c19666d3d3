"""Other names of a species: outdated, newer than the model's, or from another checklist.

The birds follow the eBird checklists of 2021 to 2024 and AviList 2025. No rule here takes two
species of one of those lists, or of BirdNET's labels, for the same.
"""

import itertools
import re
from collections.abc import Container, Iterator
from functools import lru_cache

from harken.names import name_key

# Genera between which well-known species have moved, keeping their epithets. A genus may be in
# several groups, so that distant ones with an epithet in common stay apart.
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
    Calandrella Alaudala; Hirundo Cecropis Ptyonoprogne; Hirundo Petrochelidon;
    Hippolais Iduna;
    Sylvia Curruca; Regulus Corthylio; Luscinia Cyanecula Calliope Larvivora; Sturnus Pastor;
    Thryothorus Pheugopedius Thryophilus Cantorchilus; Carduelis Chloris Spinus Linaria Acanthis;
    Carpodacus Haemorhous; Serinus Crithagra; Coccothraustes Hesperiphona; Emberiza Miliaria;
    Ammodramus Ammospiza Centronyx; Aimophila Peucaea; Pipilo Melozone; Spizella Spizelloides;
    Calcarius Rhynchophanes; Dendroica Setophaga Parula Wilsonia Cardellina;
    Vermivora Oreothlypis Leiothlypis; Seiurus Parkesia; Oporornis Geothlypis;
    Accipiter Aerospiza Lophospiza Microspizias; Dryotriorchis Circaetus; Bubo Ketupa;
    Milvago Phalcoboenus Daptrius; Eupodotis Afrotis Heterotetrax Lophotis; Anthropoides Grus;
    Corythaixoides Crinifer; Tauraco Menelikornis Gallirex Musophaga; Chrysococcyx Chalcites;
    Cacomantis Caliechthrus Heteroscenes; Columba Aplopelia; Ptilinopus Megaloprepia Ramphiculus;
    Systellura Quechuavis; Hydropsalis Antiurus; Nyctibius Phyllaemulor; Clytolaema Heliodoxa;
    Leucolia Ramosomyia; Micropygia Anurolimnas Laterallus Rufirallus Hapalocrex;
    Porzana Laterallus;
    Burhinus Hesperoburhinus; Vanellus Hoploxypterus; Charadrius Zonibyx; Elseyornis Thinornis;
    Buceros Rhinoplax; Stactolaema Cryptolybia; Lybius Pogonornis; Chloropicus Dendropicos;
    Reinwardtipicus Chrysocolaptes; Dinopium Gecinulus; Dryobates Veniliornis;
    Calyptorhynchus Zanda; Lophochroa Cacatua; Psephotus Psephotellus; Pseudeos Chalcopsitta;
    Parvipsitta Glossopsitta Psitteuteles; Glossopsitta Trichoglossus; Sakesphorus Sakesphoroides;
    Herpsilochmus Radinopsyche; Philydor Neophilydor; Cranioleuca Thripophaga;
    Antilophia Chiroxiphia; Phylloscartes Pogonotriccus; Phaeomyias Nesotriccus;
    Phyllomyias Tyranniscus Acrochordopus; Ochthoeca Silvicultrix Tumbezia; Pitangus Philohydor;
    Amblyornis Prionodura; Sericornis Neosericornis Aethomyias; Crateroscelis Origma;
    Coracina Ceblepyris; Cracticus Melloria; Platysteira Dyaphorophyia; Telophorus Chlorophoneus;
    Cicinnurus Diphyllodes; Lanius Corvinella; Calocitta Psilorhinus Cyanocorax;
    Peneothello Melanodryas; Tregellasia Eopsaltria; Mirafra Corypha Plocealauda Amirafra;
    Pycnonotus Alcurus; Alophoixus Iole Acritillas; Brachypodius Euptilotus Microtarsus;
    Urosphena Hemitesia; Conostoma Cholornis Psittiparus Paradoxornis; Sinosuthora Suthora;
    Neocossyphus Stizorhina; Otocichla Psophocichla Turdus; Melaenornis Sigelus;
    Cercotrichas Tychaedon; Cyornis Eumyias Leucoptilon; Cossypha Dessonornis Sheppardia;
    Dicaeum Pachyglossa; Montifringilla Onychostruthus Pyrgilauda; Habia Driophlox;
    Rhodothraupis Caryothraustes Periporphyrus; Spodiornis Haplospiza;
    Lichenostomus Caligavis Gavicalis Ptilotula Nesoptilotis;
    Rana Lithobates Pelophylax Aquarana;
    Hyla Dryophytes; Bufo Anaxyrus Epidalea Bufotes Rhinella Incilius; Litoria Ranoidea;
    Eptesicus Cnephaeus; Pipistrellus Hypsugo Perimyotis Parastrellus;
    Lagenorhynchus Leucopleurus Sagmatias Aethalodelphis; Metrioptera Roeseliana Bicolorana;
    Chorthippus Pseudochorthippus; Lyristes Tibicen Neotibicen
"""
# Each line names one species.
_SYNONYMS = """
    Physeter macrocephalus, Physeter catodon
    Anthus lutescens, Anthus chii
    Cyanocorax caeruleus, Cyanocorax coeruleus
    Icterus bullockii, Icterus bullockiorum
    Pica nuttalli, Pica nuttallii
    Platalea ajaja, Ajaia ajaja
    Porphyrio martinica, Porphyrula martinica
    Tringa semipalmata, Catoptrophorus semipalmatus
    Stercorarius skua, Catharacta skua
    Patagioenas fasciata, Columba fasciata
    Columbina inca, Scardafella inca
    Selasphorus calliope, Stellula calliope
    Psittacara holochlorus, Aratinga holochlora
    Cercotrichas galactotes, Erythropygia galactotes
    Oenanthe familiaris, Cercomela familiaris
    Passerina caerulea, Guiraca caerulea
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
    Alpine Chough, Yellow-billed Chough
    American Bushtit, Bushtit
    American Cliff Swallow, Cliff Swallow
    American White Ibis, White Ibis
    Arctic Loon, Black-throated Loon, Black-throated Diver
    Brant, Brant Goose, Brent Goose
    Chukar, Chukar Partridge
    Common Murre, Common Guillemot
    Common Reed Bunting, Reed Bunting
    Common Rock Thrush, Rufous-tailed Rock Thrush
    Dollarbird, Oriental Dollarbird
    Dovekie, Little Auk
    Eastern Imperial Eagle, Imperial Eagle
    Eurasian Griffon, Griffon Vulture
    Eurasian Marsh Harrier, Western Marsh Harrier, Marsh Harrier
    European Rock Pipit, Rock Pipit
    Hume's Warbler, Hume's Leaf Warbler
    Lapland Longspur, Lapland Bunting
    Parasitic Jaeger, Arctic Skua
    Red Phalarope, Grey Phalarope
    Rough-legged Hawk, Rough-legged Buzzard
    Spanish Eagle, Spanish Imperial Eagle
    White-winged Crossbill, Two-barred Crossbill
    Blue-throated Mountain-gem, Blue-throated Hummingbird
    Clay-colored Thrush, Clay-colored Robin, Clay-coloured Robin
    Scaly-breasted Munia, Nutmeg Mannikin
    Killer Whale, Orca
"""
# Species that have been split or lumped. Either name may stand for the other in a list.
_REDRAWN = """
    Barn Owl: Western Barn Owl
    Cattle Egret: Western Cattle Egret
    Common House Martin: Western House Martin
    Common Stonechat: European Stonechat
    Eurasian Nutcracker: Northern Nutcracker
    Herring Gull: European Herring Gull
    Pacific-slope Flycatcher: Western Flycatcher
    Cordilleran Flycatcher: Western Flycatcher
    Whimbrel: Eurasian Whimbrel
    House Wren: Northern House Wren
    Northern Goshawk: Eurasian Goshawk
    Subalpine Warbler: Western Subalpine Warbler
    Winter Wren: Eurasian Wren
    Whip-poor-will: Eastern Whip-poor-will
    Magnificent Hummingbird: Rivoli's Hummingbird
    Western Scrub-Jay: California Scrub-Jay
    Marsh Hawk: Northern Harrier
    Lesser Redpoll: Redpoll
    Acanthis cabaret: Acanthis flammea
    Carduelis cabaret: Acanthis flammea
    Curruca cantillans: Curruca iberiae
    Sylvia cantillans: Curruca iberiae
    Saxicola torquatus: Saxicola rubicola
    Saxicola torquata: Saxicola rubicola
"""
# Checklists differ in these words alone.
_INTERCHANGEABLE_STARTS = ("common", "eurasian", "european")
_SPELLINGS = (
    *(("grey", "gray"), ("colour", "color"), ("diver", "loon"), ("skua", "jaeger")),
    *(("stonecurlew", "thickknee"), ("megapode", "scrubfowl")),
    *(("amazon", "parrot"), ("whitestart", "redstart")),
)
# An epithet follows the gender of its genus.
_GENDERED_ENDINGS = (("us", "a", "um"), ("is", "e"), ("er", "ra", "rum"))
_SHORTEST_BINOMIAL = 10


def _keys_by_line(text: str, separator: str) -> list[list[str]]:
    return [[name_key(name) for name in line.split(separator)] for line in text.strip().split("\n")]


_OTHER_KEYS = {key: keys for keys in _keys_by_line(_SYNONYMS, ",") for key in keys}
_REDRAWN_PAIRS = _keys_by_line(_REDRAWN, ":")
_REDRAWN_KEYS = {
    key: [other for pair in _REDRAWN_PAIRS if key in pair for other in pair]
    for key in itertools.chain(*_REDRAWN_PAIRS)
}
_GROUPS = [group.split() for group in _RELATED_GENERA.lower().split(";")]
_GENERA = {
    genus: [other for group in _GROUPS if genus in group for other in group]
    for genus in itertools.chain(*_GROUPS)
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


@lru_cache(maxsize=4096)
def _variants(key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_spellings(key)))


def _spellings(key: str) -> Iterator[str]:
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
