"""What to tell the user when a run ends."""

import logging
from collections import defaultdict

from harken.archive.plan import Plan
from harken.archive.run import FileOutcome
from harken.audio.flaws import ALWAYS_NAMED
from harken.audio.scanning import UNFINISHED
from harken.audio.start_time import time_warning
from harken.store.entries import Calibrated

_NAMED_FILES = 3
_COPY = "another file holds the same recording, which counts once"

log = logging.getLogger(__name__)


def warn_of_replacing(plan: Plan) -> None:
    """This comes before the work, since the cause may be a forgotten option."""
    if plan.n_replaced:
        log.warning(
            "%d recording(s) were last analysed with another model or other options, and this "
            "run's results take the place of those; to get them back, give that command again",
            plan.n_replaced,
        )


class Summary:
    def __init__(self, plan: Plan) -> None:
        self.problems = list(plan.problems)
        self._n_files = 0
        self._n_done_before = len(plan.recordings) - len(plan.files)
        self._n_calibrated = len({each.key for each in plan.entries if type(each) is Calibrated})
        self._heard_s = 0.0
        self._warned: dict[str, list[str]] = defaultdict(list)
        if plan.copies:
            self._warned[_COPY] = plan.copies
        for name, reason in plan.passed_over.items():
            self._warned[reason].append(name)

    def add(self, outcome: FileOutcome) -> None:
        recording = outcome.file.recording
        self._n_files += 1
        self._heard_s += sum(end_s - start_s for start_s, end_s in outcome.heard_s)
        self.problems += filter(None, [outcome.problem])
        for warning in filter(None, [*outcome.warnings, time_warning(recording.time_source)]):
            self._warned[warning].append(recording.name)

    def log(self, *, n_resumed: int, ended_by: BaseException | None) -> None:
        for warning, files in self._warned.items():
            if warning in ALWAYS_NAMED or warning == UNFINISHED:
                log.warning("%s: %s", ", ".join(files), warning)
                continue
            more = f" and {len(files) - _NAMED_FILES} more" if len(files) > _NAMED_FILES else ""
            log.warning("%s%s: %s", ", ".join(files[:_NAMED_FILES]), more, warning)
        for problem in self.problems:
            log.error("%s", problem)
        if n_resumed:
            log.info("resumed: %d finished file(s) or section(s) were not read again", n_resumed)
        if self._n_done_before:
            log.info("%d recording(s) were in the store already", self._n_done_before)
        if self._n_calibrated:
            log.info("the given sensitivity applies to %d stored recording(s)", self._n_calibrated)
        if isinstance(ended_by, KeyboardInterrupt):
            log.warning("interrupted before the end; give the same command again to finish")
        elif not ended_by and (self._n_files + len(self.problems) > 1 or self._n_done_before):
            counts = (self._n_files, self._heard_s / 3600, len(self.problems))
            log.info("%d files, %.2f hours analysed, %d with problems", *counts)
