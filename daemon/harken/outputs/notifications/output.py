"""Notifications as an output: a thread for each address, and one that saves what is unsent."""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from datetime import tzinfo
from math import inf

import msgspec

from harken.config import NotifyConfig
from harken.errors import HarkenError
from harken.messages import Detection, Message, Status
from harken.outputs.base import Output
from harken.outputs.notifications.address import Address, addresses_of
from harken.outputs.notifications.rules import HealthRules, SpeciesRules
from harken.outputs.notifications.state import (
    Notification,
    NotificationState,
    Outbox,
    read_state,
    write_state,
)
from harken.outputs.store.writer import StoreWriter
from harken.species_list import Named, listed_indices, read_species
from harken.state_folder import NOTIFICATIONS_NOTE

MAX_WAITING_NOTIFICATIONS = 500  # for each address
_MAX_NOTIFICATIONS_IN_MESSAGE = 30
# News that comes together leaves as one message, so a new station's first dawn is not a flood.
_GATHER_S = 2.0
_BETWEEN_MESSAGES_S = 10.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 5.0, 900.0
# How long the end of a run waits for an answer: after the last file, and then after any stop.
_LAST_ANSWER_WAIT_S, _CLOSING_S = 5.0, 1.5
_SAVE_EVERY_S = 1800.0  # so that a power cut forgets little of how long a source has been deaf
_POLL_S = 0.02

log = logging.getLogger(__name__)


class _Sender:
    """The state of one address's thread."""

    def __init__(self, address: Address, outbox: Outbox) -> None:
        self.address = address
        self.outbox = outbox
        self.has_work = threading.Event()
        self.problem: str | None = None
        self.sending_since = inf

    def is_busy(self) -> bool:
        is_slow = time.monotonic() - self.sending_since > _LAST_ANSWER_WAIT_S
        return bool(self.outbox.waiting or self.outbox.unanswered) and not (self.problem or is_slow)


class Notifications(Output):
    """`sources` are the names of those for which a loss of signal is notified.

    `zone` is the station's, for a site that has none in the store, as before its first file.
    """

    def __init__(
        self,
        config: NotifyConfig,
        store: StoreWriter,
        sources: Collection[str],
        *,
        zone: tzinfo | None = None,
    ) -> None:
        super().__init__("notify")

        def zone_of(site: str) -> tzinfo | None:
            return store.zone_of(site) or zone

        addresses = addresses_of(config)
        self._chosen_names = read_species(config.species)
        self._store = store
        self._path = store.state / NOTIFICATIONS_NOTE
        self._saved = saved = self._load_state(addresses)
        self._species = SpeciesRules(config, saved, zone_of)
        self._health = HealthRules(config, saved, zone_of, sources)
        self._senders = [_Sender(each, saved.outboxes[each.key]) for each in addresses]
        self._mutex = threading.Lock()  # guards `_saved`; never held while waiting
        self._saving = threading.Lock()
        self._save_problem: str | None = None
        self._has_changed, self._hurry = threading.Event(), threading.Event()
        self._is_closed = False
        self._last_status = time.monotonic()
        self._saver = threading.Thread(target=self._save_on_change, name="notify", daemon=True)
        self._saver.start()
        for each in self._senders:
            threading.Thread(target=self._deliver, args=[each], name="notify", daemon=True).start()

    def choose_among(self, classes: Sequence[Named]) -> None:
        """Find the chosen species among the classes that the station reports."""
        if names := self._chosen_names:
            indices = listed_indices(classes, names, owner="notify: this station")
            self._species.chosen = {classes[index].label for index in indices}

    def send(self, message: Message) -> None:
        if isinstance(message, Detection):
            with self._mutex:
                if notification := self._species.of(message, time.time()):
                    self._post(notification)
                    self._store.hurry()  # unsaved, it would be a first again after a crash
        elif isinstance(message, Status) and message.state != "stopped":
            before, self._last_status = self._last_status, time.monotonic()
            with self._mutex:
                for notification in self._health.of(message, self._last_status - before):
                    self._post(notification)

    def busy(self) -> bool:
        self._hurry.set()
        return any(each.is_busy() for each in self._senders)

    def close(self, timeout_s: float) -> None:
        started = time.monotonic()
        while time.monotonic() - started < min(timeout_s / 2, _CLOSING_S) and (
            self.busy() or any(each.sending_since < inf for each in self._senders)
        ):
            time.sleep(_POLL_S)
        with self._mutex:
            self._is_closed = True
            for each in self._senders:
                each.has_work.set()
                if n := len(each.outbox.waiting):
                    log.warning("notify: %d for %s wait for the next start", n, each.address.name)
                self._warn_of_unanswered(each.address, each.outbox)
        self._has_changed.set()
        self._saver.join(timeout_s / 2)

    def _load_state(self, addresses: list[Address]) -> NotificationState:
        try:
            saved = read_state(self._path)
        except (OSError, ValueError, msgspec.MsgspecError) as error:
            saved = NotificationState()
            self.notice(f"{self._path} cannot be read, so what it held is forgotten: {error}")
        new = [each for each in addresses if each.key not in saved.outboxes]
        outboxes = {each.key: saved.outboxes.pop(each.key, Outbox()) for each in addresses}
        # An address that has gone was most likely corrected, so new addresses inherit its outbox.
        orphans = dict.fromkeys(
            notification for box in saved.outboxes.values() for notification in box.waiting
        )
        for each in new:
            outboxes[each.key].waiting += orphans
        if orphans and not new:
            self.notice(f"{len(orphans)} for an address that has been removed are dropped")
        for each in addresses:
            self._warn_of_unanswered(each, outboxes[each.key])
        saved.outboxes = outboxes
        return saved

    def _warn_of_unanswered(self, address: Address, outbox: Outbox) -> None:
        """Log and drop what was being sent. It most likely arrived, and must not come twice."""
        if texts := " ".join(each.text for each in outbox.unanswered):
            self.notice(f"{address.name} had not yet confirmed this when harken stopped: {texts}")
        outbox.unanswered = []

    def _post(self, notification: Notification) -> None:
        for each in self._senders:
            each.outbox.waiting.append(notification)
            if len(each.outbox.waiting) > MAX_WAITING_NOTIFICATIONS:
                self.status.dropped += 1
                self.notice(f"dropped for {each.address.name}: {each.outbox.waiting.pop(0).text}")
            each.has_work.set()
        self._has_changed.set()

    def _save_on_change(self) -> None:
        is_last = False
        while not is_last:
            self._has_changed.wait(_FIRST_RETRY_S if self._save_problem else _SAVE_EVERY_S)
            self._has_changed.clear()
            is_last = self._is_closed
            self._save()

    def _save(self) -> None:
        with self._saving:
            with self._mutex:
                content = msgspec.json.encode(self._saved)
            try:
                write_state(self._path, content)
                self._save_problem = None
            except (OSError, HarkenError) as error:
                self._save_problem = f"cannot note what has been sent: {error}"
            problems = [*(each.problem for each in self._senders), self._save_problem]
            self._report("; ".join(filter(None, problems)) or None)

    def _deliver(self, sender: _Sender) -> None:
        retry_s = _FIRST_RETRY_S
        while not self._is_closed:
            if not sender.outbox.waiting:
                sender.has_work.wait()
                sender.has_work.clear()
                self._hurry.wait(_GATHER_S if sender.outbox.waiting else 0)
            elif self._send_next(sender):
                retry_s = _FIRST_RETRY_S
                self._hurry.wait(_BETWEEN_MESSAGES_S)
            else:
                time.sleep(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _send_next(self, sender: _Sender) -> bool:
        address, outbox = sender.address, sender.outbox
        with self._mutex:
            if self._is_closed:
                return False
            batch = _next_message(outbox.waiting, address.max_characters)
            # A retry will most likely fail again, so it stays waiting until it has succeeded.
            if not sender.problem:
                outbox.unanswered = batch
                del outbox.waiting[: len(batch)]
            sender.sending_since = time.monotonic()
        self._save()  # first, so that a kill from now on cannot have them sent twice
        title = batch[0].title + (f", and {len(batch) - 1} more" if batch[1:] else "")
        failure = address.send(title, "\n".join(each.text for each in batch))
        log.debug("%s: %s: %s", address.name, title, failure or "sent")
        with self._mutex:
            if failure:
                outbox.waiting[:0] = outbox.unanswered
            elif sender.problem:
                sent = set(map(id, batch))  # a full outbox may have dropped some meanwhile
                outbox.waiting = [each for each in outbox.waiting if id(each) not in sent]
            outbox.unanswered, sender.sending_since = [], inf
            sender.problem = failure and f"{address.name}: {failure}; trying again"
        self._has_changed.set()
        return not failure


def _next_message(waiting: list[Notification], max_characters: int) -> list[Notification]:
    """The oldest notification, and as many more as the service takes in one message."""
    notifications = waiting[:_MAX_NOTIFICATIONS_IN_MESSAGE]
    # Some services put the title in the text, and ours may grow by ", and 29 more".
    room = max_characters - 2 * len(notifications[0].title)
    while notifications[1:] and sum(len(each.text) + 1 for each in notifications) > room:
        notifications.pop()
    return notifications
