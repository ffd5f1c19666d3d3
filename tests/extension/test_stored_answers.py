"""What a store's answers teach, where they overlap."""

from contextlib import closing
from datetime import UTC, datetime

from harken.store import edits
from harken.store.database import open_for_notes
from harken.store.sounds import stored_clips
from harken_offline.extension.stored import checked_clips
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
