"""The speed at which people can hear a sound."""

_ULTRASOUND_HZ = 15_000
_TOO_DEEP_HZ = 300  # for a phone or a laptop to play


def playback_speed(low_hz: float, high_hz: float) -> float:
    """Bats are slowed down and the largest whales sped up."""
    if low_hz > _ULTRASOUND_HZ or high_hz > 2 * _ULTRASOUND_HZ:
        return 0.1
    return 8.0 if high_hz < _TOO_DEEP_HZ else 1.0
