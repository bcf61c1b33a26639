"""Real-time clients of /v1/stream that take little of the CPU that they share with the server.

Their frames are made beforehand and their answers are read afterwards, so while the clock runs they
only call `send` and `recv`.

An event's lag runs from when the message that allows it was due to be sent until the event is
received. Which message that is comes from a `Recognizer` that is given the same messages.
"""

import heapq
import json
import selectors
import socket
import time
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from benchmarks.traffic import Clip
from harness.recordings import TICK
from harness.servers import PATIENCE, Server
from lipwise.recognizer.recognizer import Recognizer
from lipwise.service.codec import encode
from lipwise.service.messages import AudioFormat
from lipwise.service.protocols.packets import Unpacker

_START = {"type": "start", "grammar": "grid", "after": "stream"}
_NORMAL_CLOSE = Frame(Opcode.CLOSE, b"\x03\xe8").serialize(mask=False)
# The senders wake this often. Each wait counts in the lag.
_QUANTUM = 0.001


def _frame(message: bytes | str) -> bytes:
    if isinstance(message, str):
        return Frame(Opcode.TEXT, message.encode()).serialize(mask=True)
    return Frame(Opcode.BINARY, message).serialize(mask=True)


class Script:
    """What a stream sends in each tick, and the library's events, with when each could be known."""

    def __init__(self, clip: Clip) -> None:
        ticks = list(clip.messages(0))
        self.frames = [list(map(_frame, messages)) for messages in ticks]
        self.speech_ends, self.seconds = clip.speech_ends, len(ticks) * TICK
        unpack = Unpacker(AudioFormat(), 640 * 480, print)
        media = [list(map(unpack, messages)) for messages in ticks]
        began, recognizer = time.process_time(), Recognizer("grid")
        events = [[event for one in tick for event in recognizer.push(one)] for tick in media]
        self.library_cpu = time.process_time() - began
        self.events = [
            ((index + 1) * TICK, json.loads(encode(event)))
            for index, found in enumerate(events)
            for event in found
        ]


class Sender:
    """A stream that has been told `ready`. Its media begin `delay` after `play` does."""

    def __init__(self, server: Server, script: Script, delay: float) -> None:
        self.script, self.delay, self.began = script, delay, 0.0
        self.received: list[tuple[float, bytes]] = []
        self.socket = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1:{server.port}/v1/stream"))
        self._protocol.send_request(self._protocol.connect())
        self._exchange(b"".join(self._protocol.data_to_send()))
        first = json.loads(self._exchange(_frame(json.dumps(_START))).data)
        assert first["type"] == "ready", first
        # With a time-out, Python would poll before every call.
        self.socket.settimeout(None)

    def _exchange(self, request: bytes) -> Any:
        self.socket.sendall(request)
        while not (answers := self._protocol.events_received()):
            self._protocol.receive_data(self.socket.recv(2**16))
        return answers[0]

    def events(self) -> Iterator[tuple[float, dict[str, Any]]]:
        """Each with when it came, on the stream's own clock."""
        for at, data in self.received:
            self._protocol.receive_data(data)
            for frame in self._protocol.events_received():
                if isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                    yield at - self.began, json.loads(frame.data)


def play(senders: list[Sender], before_stop: Callable[[], None] = lambda: None) -> None:
    """Send every script in real time. When all have been sent, stop the streams."""
    start, due = time.monotonic(), []
    with selectors.DefaultSelector() as waiting:

        def receive(patience: float) -> bool:
            ready, now = waiting.select(patience), time.monotonic()
            for key, _ in ready:
                try:
                    data = key.data.socket.recv(2**16)
                except ConnectionError:
                    data = b""
                if data:
                    key.data.received.append((now, data))
                if not data or data.endswith(_NORMAL_CLOSE):
                    waiting.unregister(key.fileobj)
                    key.data.socket.close()
            return bool(ready)

        for number, sender in enumerate(senders):
            sender.began = start + sender.delay
            waiting.register(sender.socket, selectors.EVENT_READ, sender)
            heapq.heappush(due, (sender.began + TICK, number, 0))
        while due:
            time.sleep(_QUANTUM)
            now = time.monotonic()
            while due and due[0][0] <= now:
                at, number, tick = heapq.heappop(due)
                frames = senders[number].script.frames
                if _send(senders[number], frames[tick]) and tick + 1 < len(frames):
                    heapq.heappush(due, (at + TICK, number, tick + 1))
            receive(0)
        # Stopping is work too, and must not delay the last events.
        while receive(0.2):
            pass
        before_stop()
        for sender in senders:
            _send(sender, [_frame('{"type": "stop"}')])
        while waiting.get_map():
            assert receive(PATIENCE), "a stream was not closed"


def _send(sender: Sender, frames: list[bytes]) -> bool:
    try:
        for frame in frames:
            sender.socket.sendall(frame)
    except OSError:
        return False
    return True


class Timing:
    """What senders received, against their scripts. An event that never came counts as late."""

    def __init__(self, senders: list[Sender]) -> None:
        self.expected = self.unlike_library = 0
        self.lags: list[float] = []
        self.final_lags: list[float] = []
        self.final_delays: list[float] = []
        self.outcomes: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        for sender in senders:
            self._add(sender.script, list(sender.events()))

    def _add(self, script: Script, received: list[tuple[float, dict[str, Any]]]) -> None:
        self.errors.update(event["code"] for _, event in received if event["type"] == "error")
        for kind in "weights", "partial", "final":
            wanted, got = (
                [pair for pair in events if pair[1]["type"] == kind]
                for events in (script.events, received)
            )
            self.expected += len(wanted) * (kind != "final")
            for (allowed, library), (at, event) in zip(wanted, got, strict=False):
                self.unlike_library += event != library
                (self.final_lags if kind == "final" else self.lags).append(at - allowed)
                if kind == "final":
                    self.outcomes[
                        "unsure" if event["unsure"] else event["reason"] or "accepted"
                    ] += 1
                    if ended := bisect(script.speech_ends, event["time"]):
                        self.final_delays.append(at - script.speech_ends[ended - 1])

    def report(self) -> dict[str, object]:
        return {
            "weights_and_partials": f"{len(self.lags)} of {self.expected}",
            "share_within_100_ms": round(sum(lag <= 0.1 for lag in self.lags) / self.expected, 4),
            "lag_ms": _milliseconds(self.lags),
            "finals": self.outcomes,
            "final_lag_ms": _milliseconds(self.final_lags),
            "final_after_speech_ms": _milliseconds(self.final_delays),
            "events_unlike_the_librarys": self.unlike_library,
            "errors": self.errors,
        }


def _milliseconds(values: list[float]) -> dict[str, float]:
    shares = (50, 95, 99, 100) if values else ()
    return {f"p{share}": round(1000 * float(np.percentile(values, share)), 1) for share in shares}
