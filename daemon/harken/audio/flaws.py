"""What a decoder says of a file whose flaw did not stop the reading."""

UNKNOWN_LENGTH = 1 << 62  # `n_samples` is at least this when the header does not say

CUT_SHORT = "it holds less audio than its header says; all that is there was read"
NEVER_COMPLETED = "its header was never completed; all of its audio was read"
OTHER_TRACKS = "only the first of its sound tracks was read"
PARTS_SKIPPED = (
    "bytes that are not audio were passed over, as at a join or in padding; "
    "if they were damaged audio, the times after them are early"
)
# A summary names every file with one of these, however many there are.
MAY_LACK_AUDIO = frozenset({CUT_SHORT, OTHER_TRACKS, PARTS_SKIPPED})
