from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from harken_offline.datasets import Clip
from harken_offline.extension.comparison import count_examples, split
from harken_offline.extension.examples import LabelledClip


def example(label, group):
    return LabelledClip(Clip(Path("a"), "a", 8000, 0, 1, labels=(label,)), str(group))


@settings(max_examples=200)
@given(st.lists(st.builds(example, st.sampled_from("abc"), st.integers(0, 12))))
def test_every_label_is_learnt_and_no_group_is_on_both_sides(examples):
    learnt, held_out = split(examples)
    assert count_examples(learnt).keys() == count_examples(examples).keys()
    assert not {each.group for each in learnt} & {each.group for each in held_out}
