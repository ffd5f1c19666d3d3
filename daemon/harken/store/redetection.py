"""Make detections again from stored window scores, with the detector that made them at first."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from harken.messages import Detection
from harken.species.detections import Detector, Stretch, window_threshold
from harken.store.database import Database
from harken.store.entries import ReportedClass
from harken.store.events import utc_time
from harken.window_scores import unpack_windows

if TYPE_CHECKING:
    from harken.store.counted import CountedAnalysis


def redetect(
    database: Database,
    analysis: "CountedAnalysis",
    classes: Sequence[ReportedClass],
    given: Sequence[float | None],
    *,
    each_window: bool = False,
) -> Iterator[Detection]:
    """`given` has a new threshold, or None, for each class."""
    usual = [
        window_threshold(each.threshold) if each_window else each.threshold for each in classes
    ]
    thresholds = [new or old for new, old in zip(given, usual, strict=True)]
    recording, start_time = analysis.recording, None
    detectors: dict[int, Detector] = {}

    def detection(channel: int, stretch: Stretch) -> Detection:
        start_s = round(stretch.start_s, 4)
        where = {
            "source": recording.source,
            "site": recording.site,
            "file": recording.file,
            "channel": channel,
            "start_s": start_s,
            "end_s": stretch.end_s,
            "time": start_time and start_time + timedelta(seconds=start_s),
            "time_source": recording.time_source,
            "model": analysis.model,
        }
        return stretch.detection(classes[stretch.class_index][:3], where)

    query = "SELECT start_time, windows FROM scores WHERE analysis = ? ORDER BY id"
    for unix_time, windows in database.execute(query, (analysis.id,)):
        start_time = utc_time(unix_time)
        for window in unpack_windows(windows):
            if window.channel not in detectors:
                detectors[window.channel] = Detector(thresholds, each_window=each_window)
            scores = window.all_scores(len(classes))
            for stretch in detectors[window.channel].push(window.start_s, window.end_s, scores):
                yield detection(window.channel, stretch)
    for channel, detector in sorted(detectors.items()):
        yield from (detection(channel, stretch) for stretch in detector.finish())
