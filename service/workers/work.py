"""What passes between the server and its worker processes."""

import pickle
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from io import BufferedIOBase
from operator import attrgetter
from typing import Any, Literal

from lipwise.frontends.media import Media, Seconds
from lipwise.service.messages import Command, Error
from lipwise.service.workers.lanes import Lane

LENGTH = struct.Struct("<Q")

# vosk on /v1/vosk keeps phrases whole; "vosk_words" is vosk on the root path.
type Kind = Literal["stream", "live", "vosk", "vosk_words", "wyoming"]
# A client's message: parsed on /v1/stream, and as it came in the other protocols. An `Error` is the
# server's own, passed on in its turn; a fatal one ends the stream.
type Item = bytes | str | Media | Command | Error
# A message for the client, and whether a slow reader may lose it.
type Outgoing = tuple[str, bool]
# A method of the worker's `Host`, the client that it is for, and its arguments.
type Call = tuple[str, int, tuple[Any, ...]]


@dataclass(slots=True)
class Reply:
    """The outcome of one call with a stream's items."""

    messages: list[Outgoing] = field(default_factory=list)
    ended: bool = False
    failure: Error | None = None
    # Some items are still to be handled, by a call with no new ones.
    unfinished: bool = False
    # The next batch is worth sending once it has this many bytes of PCM.
    needed_bytes: int = 0
    hears: bool = True
    # The last of the worker's lanes that the call ran on.
    lane: Lane = Lane.REAL_TIME
    # For the metrics.
    media_time: Seconds = 0.0
    cpu: Seconds = 0.0
    video_weight: float | None = None
    outcomes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def __reduce__(self) -> tuple[type[Reply], tuple[Any, ...]]:
        """A third of the cost of pickling the fields by name."""
        return Reply, _reply_fields(self)


_reply_fields = attrgetter(*(one.name for one in fields(Reply)))


def framed(value: list[Any]) -> tuple[bytes, bytes]:
    """Pickle is safe here: the pipe joins a process to its own child."""
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)), data


def rounds(pipe: BufferedIOBase) -> Iterator[list[Any]]:
    """The lists that were `framed`. Those that are waiting come as one, so delay makes batches."""
    space, unread = memoryview(bytearray(2**20)), bytearray()
    while count := pipe.readinto1(space):
        unread += space[:count]
        values: list[Any] = []
        while len(unread) >= LENGTH.size:
            if (end := LENGTH.size + LENGTH.unpack_from(unread)[0]) > len(unread):
                break
            values += pickle.loads(unread[LENGTH.size : end])
            del unread[:end]
        if values:
            yield values
            values.clear()
