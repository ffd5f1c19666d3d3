import numpy as np

from harken.speech.features import detector_input
from harken_offline.speech import corpus, mixing, training
from harken_offline.speech.synthetic import synthetic_calls


def test_no_file_or_site_is_in_two_splits(shared_data):
    for collection in (corpus.READERS, *corpus.NOT_SPEECH.values()):
        splits = [
            set(map(collection.group, collection.files(shared_data, split)))
            for split in ("training", "validation", "test")
        ]
        assert all(splits)
        assert sum(map(len, splits)) == len(set().union(*splits))
        assert collection.folder not in ("xeno-canto", "forest-day", "humpback-song")


def test_a_brief_training_gives_a_graph_that_tells_voices_from_calls(shared_data, monkeypatch):
    rng = np.random.default_rng(0)
    voices = list(map(corpus.load, corpus.READERS.files(shared_data, "validation")))
    calls = [synthetic_calls(rng) for _ in range(10)]
    sounds = dict.fromkeys(mixing.VOICE_SHARES, voices)
    sounds |= dict.fromkeys(mixing.DISTRACTOR_SHARES, calls)
    sounds |= dict.fromkeys(mixing.BACKGROUND_SHARES, calls)
    mixer = mixing.SpeechMixer(sounds, rng)
    monkeypatch.setattr(training, "_N_VALIDATION_CLIPS", 20)
    monkeypatch.setattr(training, "_BATCH_FRAMES", 1280)
    graph = training.export_detector(training.fit_network(mixer, rng, n_batches=60), mixer)
    spoken, called = (
        [graph(detector_input(clip, corpus.RATE_HZ)).max() for clip in clips]
        for clips in (voices, calls)
    )
    assert np.mean(np.greater.outer(spoken, called)) > 0.8
