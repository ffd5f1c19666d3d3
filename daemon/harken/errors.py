"""The errors that a user can fix. The command line prints each as one line."""


class HarkenError(Exception):
    """Bad input, a bad setting or a missing part; the message says which."""


class AudioError(HarkenError):
    """One source of audio cannot be used. Other sources are not affected."""


class ConflictError(HarkenError):
    """Someone else has changed what an edit would replace. Nothing was changed."""
