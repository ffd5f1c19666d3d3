"""The public address of `stored_clips`, which docs/store.md describes."""

from harken.store.sounds import StoredClip, stored_clips

__all__ = ["StoredClip", "stored_clips"]
