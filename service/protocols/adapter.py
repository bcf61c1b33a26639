"""What a protocol must provide. An adapter only translates: the session does the work."""

from collections.abc import Iterable
from typing import Protocol

from lipwise.frontends.media import Media, Seconds
from lipwise.service.messages import Command, Error, ServerEvent
from lipwise.service.workers.work import Item, Outgoing

# An `Error` is a warning to pass on to the client.
type Request = Command | Media | Error


class Adapter(Protocol):
    """One connection's. `write` is called once after each `read`, with the events it led to."""

    # Whether a stream can go on after an error. If not, each error ends it.
    survives_errors: bool

    def read(self, message: Item) -> Iterable[Request]:
        """What a client's message asks of the session. Raises `ServiceError` if it is bad."""

    def write(self, events: list[ServerEvent]) -> list[Outgoing]:
        """What to send to the client."""

    def may_hold(self, sound: Seconds) -> int:
        """How many bytes of PCM may wait unanswered, when no event can come before `sound`."""
