"""Search by example: find the sounds that are like a given one.

An example's time-frequency box is cut from a spectrogram as a patch. The places where that patch
correlates best are the candidates. They are ranked by kernel regression on their patches and on a
model's embeddings, from the examples and a person's answers. docs/figures/search.md says on which
data the constants in this package were chosen.
"""
