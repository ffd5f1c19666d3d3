"""Read the headers of bare frames, which have no container: MP3, MP2, AAC (ADTS) and AC-3."""

import functools
import re
from typing import NamedTuple

HEADER_BYTES = 7  # enough for any of them
MIN_RUN_FRAMES = 4  # fewer in a row may be chance
# The first two bytes of a frame: of MPEG's layer II or III or of ADTS, or else of AC-3.
SYNC_WORD = re.compile(rb"\xff[\xe2\xe3\xf0-\xf5\xf8-\xfd]|\x0b\x77")
_AAC, LAYER_3, _LAYER_2 = 0, 1, 2  # as an MPEG header codes them
_AC3 = -1

# These tables are those of the frame headers in ISO/IEC 11172-3, 13818-3 and 13818-7.
_AAC_RATES_HZ = (
    *(96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050),
    *(16_000, 12_000, 11_025, 8000, 7350, 0, 0, 0),
)
AAC_FRAME_SAMPLES = 1024
_RATES_HZ = (44_100, 48_000, 32_000)  # of MPEG-1; MPEG-2 has half these, and MPEG-2.5 a quarter
_LAYER_2_KBIT_S = (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0)
_LAYER_3_KBIT_S = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_KBIT_S = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
# These are those of ATSC A/52, whose annex E defines Enhanced AC-3.
_AC3_RATES_HZ = (48_000, 44_100, 32_000)
_AC3_KBIT_S = (*_LAYER_3_KBIT_S[1:-1], 384, 448, 512, 576, 640)
_AC3_BLOCK_SAMPLES, _AC3_BLOCKS = 256, (1, 2, 3, 6)
_PLAIN_AC3_VERSIONS, _ENHANCED_AC3_VERSIONS = range(9), range(11, 17)


class Header(NamedTuple):
    n_bytes: int
    n_samples: int
    rate_hz: int
    is_mono: bool
    codec: int

    def has_format_of(self, other: "Header") -> bool:
        return self[1:] == other[1:]


def read_header(data: bytes) -> Header | None:
    """None unless a frame begins with these bytes."""
    if len(data) < HEADER_BYTES or not SYNC_WORD.match(data):
        return None
    if data[0] != 0xFF:
        return _ac3_header(data)
    return _aac_header(data) if data[1] >> 1 & 3 == _AAC else _layer_header(data[:4])


def _aac_header(data: bytes) -> Header | None:
    n_bytes, rate_hz = int.from_bytes(data[3:6]) >> 5 & 0x1FFF, _AAC_RATES_HZ[data[2] >> 2 & 15]
    n_samples, is_mono = AAC_FRAME_SAMPLES * (1 + data[6] % 4), data[3] >> 6 == 1
    is_valid = rate_hz and n_bytes > HEADER_BYTES
    return Header(n_bytes, n_samples, rate_hz, is_mono, _AAC) if is_valid else None


@functools.lru_cache(maxsize=4096)
def _layer_header(data: bytes) -> Header | None:
    layer, rate_code, halvings = data[1] >> 1 & 3, data[2] >> 2 & 3, (2, 2, 1, 0)[data[1] >> 3 & 3]
    bit_rates = _LAYER_2_KBIT_S if layer == _LAYER_2 else _LAYER_3_KBIT_S
    kbit_s = (_MPEG_2_KBIT_S if halvings else bit_rates)[data[2] >> 4]
    if not kbit_s or rate_code >= len(_RATES_HZ):
        return None
    rate_hz = _RATES_HZ[rate_code] >> halvings
    n_samples = 576 if halvings and layer == LAYER_3 else 1152
    n_bytes = n_samples * kbit_s * 125 // rate_hz + (data[2] >> 1 & 1)
    return Header(n_bytes, n_samples, rate_hz, data[3] >> 6 == 3, layer)


def _ac3_header(data: bytes) -> Header | None:
    """None also for the frames that only add channels to Enhanced AC-3, and so take no time."""
    rate_code, size_code, version = data[4] >> 6, data[4] & 63, data[5] >> 3
    if rate_code >= len(_AC3_RATES_HZ):
        return None
    rate_hz = _AC3_RATES_HZ[rate_code]
    if version in _PLAIN_AC3_VERSIONS and size_code // 2 < len(_AC3_KBIT_S):
        n_samples, channel_mode = _AC3_BLOCKS[-1] * _AC3_BLOCK_SAMPLES, data[6] >> 5
        n_words, remainder = divmod(n_samples * _AC3_KBIT_S[size_code // 2] * 1000, 16 * rate_hz)
        n_words += size_code % 2 if remainder else 0
    elif version in _ENHANCED_AC3_VERSIONS and not data[2] & 0b0111_1000:
        n_samples, channel_mode = (
            _AC3_BLOCKS[data[4] >> 4 & 3] * _AC3_BLOCK_SAMPLES,
            data[4] >> 1 & 7,
        )
        n_words = (int.from_bytes(data[2:4]) & 0x7FF) + 1
    else:
        return None
    return Header(2 * n_words, n_samples, rate_hz, channel_mode == 1, _AC3)
