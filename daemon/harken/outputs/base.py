"""What the daemon asks of an output."""

import logging
from abc import ABC, abstractmethod
from collections import deque

from harken.messages import Message, OutputStatus

log = logging.getLogger(__name__)


class Output(ABC):
    """An output never blocks or raises in `send`: it falls behind, drops, and says so."""

    def __init__(self, name: str) -> None:
        self.status = OutputStatus(output=name)
        self.notices: deque[str] = deque(maxlen=8)

    @abstractmethod
    def send(self, message: Message) -> None: ...

    @abstractmethod
    def close(self, timeout_s: float) -> None:
        """Deliver what can be delivered in the time."""

    def congested(self) -> bool:
        """Whether it is so far behind that sources which can wait, such as files, should."""
        return False

    def busy(self) -> bool:
        """Whether it holds messages that it will deliver if given time."""
        return False

    def notice(self, text: str) -> None:
        """Tell the log and the next status of something that happened once."""
        log.warning("%s: %s", self.status.output, text)
        self.notices.append(text)

    def _report(self, problem: str | None) -> None:
        if problem != self.status.problem:
            log.warning("%s: %s", self.status.output, problem or "working again")
        self.status.problem = problem
