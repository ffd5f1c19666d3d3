"""The running totals hold more than one of their slots can."""

from contextlib import closing

import numpy as np

from harken.store.database import open_for_writing
from harken.store.tallies import (
    ALL_SITES,
    SLOT_S,
    Tallies,
    effort_by_site,
    filled_span,
    read_counts,
)


def test_the_effort_of_thousands_of_recorders_adds_up_and_can_be_taken_away(tmp_path):
    slot = 2_000_000
    with closing(open_for_writing(tmp_path)) as database:
        tallies, n_listening = Tallies(database), 0
        for n_recorders in (2000, 1000, 3000, -5999, -1):
            for _ in range(abs(n_recorders)):
                tallies.add_effort("array", slot * SLOT_S, 0, SLOT_S, sign=np.sign(n_recorders))
            tallies.write()
            n_listening += n_recorders
            counts = read_counts(database, "effort", ALL_SITES, slot, np.arange(2), 2)
            assert counts.table.sum(axis=0).tolist() == [1000 * SLOT_S * n_listening, 0]
            assert effort_by_site(database) == {"array": SLOT_S * n_listening}
            span = filled_span(database, "effort", "array")
            assert span == ((slot * SLOT_S,) * 2 if n_listening else None)
