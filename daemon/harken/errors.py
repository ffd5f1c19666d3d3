"""The errors that a user can fix. The command line prints each as one line."""

import re


class HarkenError(Exception):
    """Bad input, a bad setting or a missing part; the message says which."""

    def __str__(self) -> str:
        """Valid Unicode, so that it can be published and stored whatever file it names."""
        return re.sub(r"[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", super().__str__())


class AudioError(HarkenError):
    """One source of audio cannot be used. Other sources are not affected."""


class ConflictError(HarkenError):
    """Someone else has changed what an edit would replace. Nothing was changed."""
