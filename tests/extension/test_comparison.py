from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from harken_offline.datasets import Clip
from harken_offline.extension.comparison import count_examples, count_mistakes, split
from harken_offline.extension.examples import EmbeddingCache, LabelledClip


def example(label, group):
    return LabelledClip(Clip(Path("a"), "a", 8000, 0, 1, labels=(label,)), str(group))


@settings(max_examples=200)
@given(st.lists(st.builds(example, st.sampled_from("abc"), st.integers(0, 12))))
def test_every_label_is_learnt_and_no_group_is_on_both_sides(examples):
    learnt, held_out = split(examples)
    assert count_examples(learnt).keys() == count_examples(examples).keys()
    assert not {each.group for each in learnt} & {each.group for each in held_out}


def test_two_confirmed_singers_are_not_false_in_each_others_clips(birds, monkeypatch):
    cache, labels = EmbeddingCache(birds.species), [c.label for c in birds.species.classes]
    scores = np.zeros((1, len(labels)))
    scores[0, :2] = 1
    monkeypatch.setattr(cache, "scores", lambda *_: scores)
    first, second = (replace(example(each, 0), is_complete=False) for each in labels[:2])

    def false(*examples):
        return count_mistakes(cache, birds.species, examples).false

    assert not false(first, second)
    assert false(first, replace(second, group="later")).total() == 2
    assert false(replace(first, absent=frozenset(labels[1:2])), second) == {labels[1]: 1}
