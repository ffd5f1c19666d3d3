"""What a store's answers teach, where they overlap."""

from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from harken.store import edits
from harken.store.backup import back_up
from harken.store.database import open_for_notes
from harken.store.sounds import stored_clips
from harken_offline.extension.stored import checked_clips, stored_examples
from harken_offline.recipes.distillation.sources import gather
from tests.outputs.stores import MIXTURE, writing

NOISE, FROG = 1, 2


def test_a_noise_mark_does_not_silence_a_sound_that_a_person_heard(tmp_path):
    with writing(tmp_path, datetime(2027, 5, 1, tzinfo=UTC)) as scribe:
        for at_s in (10, 30, 50, 70):
            if at_s in (10, 30):
                scribe.detect(at_s)
            elif at_s == 50:
                scribe.unit(at_s, FROG)
            scribe.unit(at_s + 0.5, NOISE)
    confirmed, rejected = (each.event for each in stored_clips(tmp_path) if each.label)
    with closing(open_for_notes(tmp_path)) as database:
        edits.review(database, confirmed, "confirmed")
        edits.review(database, rejected, "rejected")
        edits.mark_cluster(database, MIXTURE, NOISE, noise=True)
        edits.mark_cluster(database, MIXTURE, FROG, name="frog")
    noise = [stored for stored, example in checked_clips(tmp_path, []) if example.is_complete]
    assert [round(each.offset_s + each.start_s, 1) for each in noise] == [30.5, 70.5]


@pytest.mark.parametrize("order", [1, -1])
def test_a_backup_adds_nothing_and_undoes_no_review(birds, tmp_path, order):
    """Since the backup, one review has been changed and another has been added."""
    state, backup = tmp_path / "state", tmp_path / "backup"
    with writing(state, datetime(2027, 5, 1, tzinfo=UTC)) as scribe:
        for at_s in (10, 30, 50, 70):
            scribe.detect(at_s)
    to_reject, to_confirm, unreviewed, _ = (each.event for each in stored_clips(state))
    with closing(open_for_notes(state)) as database:
        edits.review(database, to_reject, "confirmed")
        edits.review(database, to_confirm, "rejected")
        back_up(state, backup)
        edits.review(database, to_reject, "rejected")
        edits.review(database, to_confirm, "confirmed")
        edits.review(database, unreviewed, "rejected")

    def for_teacher(states):
        return gather(states, hours=1, rng=np.random.default_rng(0))[0]

    def for_retraining(states):
        return stored_examples(states, birds.species).examples

    for read in (for_teacher, for_retraining):
        alone = read([state])
        assert [len(each.absent) for each in alone] == [1, 0, 1, 0]
        assert read([state, backup][::order]) == alone
