"""Which classes can be expected at a place in a given week, by a range model."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

import msgspec
import numpy as np

from harken.arrays import Booleans
from harken.runtime.network import Network, running

WEEKS = range(1, 49)
MIN_OCCURRENCE = 0.03  # the default of BirdNET's makers, for both versions
NOT_COVERED = -1
V2_WHOLE_YEAR = -1  # the week at which V2.4's range model answers for the whole year

# V2.4's range model learnt from lists of birds. It has outputs for the other classes too, but they
# are near 0 everywhere. These are the first words of their labels.
_V2_NOT_BIRDS = {
    "sounds": "Dog Engine Environmental Fireworks Gun Human Noise Power Siren",
    "mammals": "Alouatta Canis Odocoileus Sciurus Tamias Tamiasciurus",
    "amphibians": (
        "Acris Anaxyrus Dryophytes Eleutherodactylus Gastrophryne Hyliola Incilius Lithobates "
        "Pseudacris Scaphiopus Spea"
    ),
    "insects": (
        "Allonemobius Amblycorypha Anaxipha Apis Atlanticus Conocephalus Cyrtoxipha Eunemobius "
        "Gryllus Microcentrum Miogryllus Neoconocephalus Neonemobius Oecanthus Orchelimum "
        "Orocharis Phyllopalpus Pterophylla Scudderia"
    ),
}


class RangeModel(msgspec.Struct, frozen=True, kw_only=True):
    """network: (latitude, longitude, week from 1 to 48) -> how likely each species is there."""

    network: Network
    outputs: np.ndarray  # the network's output for each class of the embedder, or NOT_COVERED
    # The week that stands for the whole year. Without one, that is the maximum over the weeks.
    whole_year_week: int | None = None

    @classmethod
    def of_birdnet_v2(cls, network: Network, labels: Sequence[str], outputs: Sequence[int]) -> Self:
        not_birds = set(" ".join(_V2_NOT_BIRDS.values()).split())
        is_bird = [label.replace("_", " ").partition(" ")[0] not in not_birds for label in labels]
        covered = np.where(is_bird, outputs, NOT_COVERED).astype(np.int32)
        return cls(network=network, outputs=covered, whole_year_week=V2_WHOLE_YEAR)

    def expected(self, place: tuple[float, float]) -> Booleans:
        """Shaped (49, classes): the whole year, then each week. True where it is not covered."""
        weeks = [self.whole_year_week or WEEKS[0], *WEEKS]
        with running("its range model does not run"):
            rows = np.array([(*place, week) for week in weeks], np.float32)
            likely = self.network.run_once(rows)[0][:, self.outputs] >= MIN_OCCURRENCE
        if self.whole_year_week is None:
            likely[0] = likely.any(axis=0)
        return likely | (self.outputs == NOT_COVERED)


def pack_expected(expected: Booleans, *, week: int | None) -> bytes:
    """A table like `RangeModel.expected`'s, in bits. A fixed `week` stands for every other."""
    return np.packbits(expected[[week] * len(expected)] if week else expected, axis=1).tobytes()


def unpack_expected(bits: bytes) -> Booleans:
    """The inverse of `pack_expected`, except that up to seven extra columns pad each row."""
    return np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(len(WEEKS) + 1, -1).astype(np.bool_)


def week_of(time: datetime) -> int:
    """BirdNET's year has four weeks in every month."""
    return 4 * (time.month - 1) + min(3, (time.day - 1) // 7) + 1
