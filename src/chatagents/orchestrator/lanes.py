"""Works through the inbox: in order within a conversation, conversations in parallel."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from chatagents.domain.clock import wait_for_event
from chatagents.domain.events import Event, Filled, Message, Tap, command_in, unattended
from chatagents.domain.files import MOST_FILES
from chatagents.domain.tasks import Tasks
from chatagents.store import inbox, runs
from chatagents.store.database import Database
from chatagents.store.inbox import Entry
from chatagents.store.transaction import Tx

WAIT_FOR_THE_REST = 1.5
LONGEST_PASTE = 200_000


def is_stop(event: Event) -> bool:
    if not isinstance(event, Message) or event.revises:
        return False
    command = command_in(event.text)
    return command is not None and command.name == "stop"


@dataclass
class _Lane:
    waiting: deque[Entry] = field(default_factory=deque)
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    current: tuple[Entry, asyncio.Task[None]] | None = None
    has_edits: bool = False


class Lanes:
    def __init__(self, database: Database, handle: Callable[[Entry], Awaitable[None]]) -> None:
        self._database, self._handle = database, handle
        self._lanes: dict[tuple[int, str], _Lane] = {}
        self.tasks = Tasks()
        self.at_work: set[int] = set()
        """The unattended entries that have got their turn."""
        self.paused = False
        """Set for shutdown: what has not begun stays in the inbox for the next start."""

    def push(self, entry: Entry) -> None:
        if self.paused:
            return
        if isinstance(entry.event, Tap | Filled) or is_stop(entry.event):
            self.tasks.spawn(self._work(entry, _Lane()))
            return
        key = entry.conversation, unattended(entry.event)  # People never queue behind work that nobody waits for.
        if (lane := self._lanes.get(key)) is None:
            lane = self._lanes[key] = _Lane()
            self.tasks.spawn(self._drain(key, lane))
        lane.waiting.append(entry)
        lane.has_edits |= isinstance(entry.event, Message) and bool(entry.event.revises)
        lane.arrived.set()

    async def cancel(
        self, unwanted: Callable[[Entry], bool], unless_queued: Callable[[Entry], bool] = lambda entry: False
    ) -> list[Entry]:
        """Drop or interrupt these entries, and return them. The caller must close them."""
        dropped: list[Entry] = []
        interrupted = []
        for lane in self._lanes.values():
            if lane.current and unwanted(lane.current[0]) and lane.current[1].cancel():
                dropped.append(lane.current[0])
                interrupted.append(lane.current[1])
            queued = {entry.id: entry for entry in lane.waiting if unwanted(entry) and not unless_queued(entry)}
            dropped += queued.values()
            lane.waiting = deque(entry for entry in lane.waiting if entry.id not in queued)
        await asyncio.gather(*interrupted, return_exceptions=True)
        return dropped

    async def _drain(self, key: tuple[int, str], lane: _Lane) -> None:
        try:
            while lane.waiting and not self.paused:
                entry = lane.waiting.popleft()
                lane.current = entry, self.tasks.spawn(self._work(entry, lane))
                await asyncio.wait([lane.current[1]])
        finally:
            del self._lanes[key]

    async def _work(self, entry: Entry, lane: _Lane) -> None:
        while isinstance(entry.event, Message) and (addition := await _next_addition(entry.event, lane)):
            if (joined := await self._absorb(entry, addition)) is None:
                break
            entry = joined
            lane.waiting.remove(addition)
        await self._handle(entry)

    async def _absorb(self, entry: Entry, addition: Entry) -> Entry | None:
        message, more = entry.event, addition.event
        assert isinstance(message, Message) and isinstance(more, Message)
        if more.revises:
            attachments = more.attachments + message.attachments[len(more.attachments) :]  # The rest of an album stays.
            message = replace(more, key=message.key, revises=message.revises, joint=None, attachments=attachments)
        else:
            message = replace(
                message,
                text=(message.joint or "").join(filter(None, (message.text, more.text))),
                addressed=message.addressed or more.addressed,
                attachments=tuple(dict.fromkeys(message.attachments + more.attachments)),
                joint=more.joint,
            )
        joined = replace(entry, event=message)

        def absorb(tx: Tx) -> Entry | None:
            if runs.running_for(tx, entry.id):  # Its run began before a restart, with the text as it was.
                return None
            inbox.replace(tx, joined)
            inbox.close(tx, addition)
            if not more.revises:
                inbox.mark_taken(tx, more)
            return joined

        return await self._database.write(absorb)


async def _next_addition(message: Message, lane: _Lane) -> Entry | None:
    """An edit of the message, or the rest of an album or of a paste that the client cut in two."""
    cut = message.joint is not None and len(message.text) < LONGEST_PASTE and len(message.attachments) < MOST_FILES
    if message.enclosed or not (cut or lane.has_edits):
        return None
    deadline = time.monotonic() + (WAIT_FOR_THE_REST if cut else 0)
    while True:
        for entry in lane.waiting:
            more = entry.event
            if not isinstance(more, Message) or more.spot.user != message.spot.user:
                continue
            if more.revises == message.key:
                return entry
            if cut and not more.revises:
                if more.sealed or more.leaks:  # It has to be deleted by its own id.
                    return None
                return entry if more.album == message.album and (more.album or not command_in(more.text)) else None
        if (left := deadline - time.monotonic()) <= 0:
            return None
        lane.arrived.clear()
        await wait_for_event(lane.arrived, left)
