"""What a decoder says of a flawed file."""

UNKNOWN_LENGTH = 1 << 62  # `n_samples` is at least this when the header does not say

DAMAGED_AT = "damaged or cut at {time}"  # a problem, unlike the notes below: reading has stopped

CUT_SHORT = "it holds less audio than its header says; all that is there was read"
NEVER_COMPLETED = "its header was never completed; all of its audio was read"
OTHER_TRACKS = "only the first of its sound tracks was read"
JOINED = "it holds several files joined end to end; all were read"
AUDIO_LOST = "it is damaged; what was lost was left as a gap, so later audio is at its true time"
PARTS_SKIPPED = (
    "bytes that are not audio were passed over, as at a join or in padding; "
    "if they were damaged audio, the times after them may be early"
)
# A summary names every file with one of these, however many there are.
ALWAYS_NAMED = frozenset({CUT_SHORT, OTHER_TRACKS, JOINED, AUDIO_LOST, PARTS_SKIPPED})
