"""CPU time of each species stage for a second of audio, in the blocks that files are read in.

python -m benchmarks.field_speed [MODEL]
"""

import sys
import time

import numpy as np

import harken
from benchmarks.workloads import DATA
from harken.audio.files import BLOCK_SAMPLES, AudioFile
from harken.features import FrontEnd
from harken.species import WindowPool


def main():
    part = harken.load_model(sys.argv[1] if sys.argv[1:] else "birds").species
    blocks = []
    for path in sorted((DATA / "nips4b/audio").iterdir())[:150]:
        with AudioFile(path) as audio:
            blocks += [block[:, 0] for block in audio.blocks()]
    samples = np.concatenate(blocks)
    rounds = []
    for _ in range(5):
        front_end = FrontEnd(part.front_end, source_rate_hz=audio.rate_hz)
        stages = [front_end.push, WindowPool(part).push, lambda got: part.classifier(got.features)]
        spent_s = np.zeros(len(stages))
        for first in range(0, len(samples) - BLOCK_SAMPLES, BLOCK_SAMPLES):
            value = samples[first : first + BLOCK_SAMPLES]
            for index, stage in enumerate(stages):
                started = time.thread_time()
                value = stage(value)
                spent_s[index] += time.thread_time() - started
        rounds.append(1000 * spent_s * audio.rate_hz / (first + BLOCK_SAMPLES))
    for name, ms in zip(("front end", "encoder", "classifier"), np.median(rounds, 0), strict=True):
        print(f"{name}: {ms:.3f} ms")


if __name__ == "__main__":
    main()
