"""A worker process: it holds an engine and some streams' sessions, and answers the server's calls.

Calls come on standard input, in lists of (number, `Call`), and are answered in lists of (number,
result or `ServiceError`). The worker ends when its input does.
"""

import faulthandler
import gc
import io
import logging
import os
import signal
import sys
import threading
from dataclasses import asdict
from functools import partial
from types import GeneratorType
from typing import BinaryIO, cast

from lipwise.configs.settings import ServerSettings, Settings
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.errors import USER_ERRORS
from lipwise.service.messages import GrammarOptions, Options, ServiceError, Transcript
from lipwise.service.protocols.adapter import Adapter
from lipwise.service.protocols.stream import StreamAdapter
from lipwise.service.protocols.vosk import VoskAdapter
from lipwise.service.server.logs import configure_logs
from lipwise.service.workers.choices import chosen_settings, coded_errors
from lipwise.service.workers.conversation import Conversation
from lipwise.service.workers.grammars import Grammars
from lipwise.service.workers.lanes import Abandoned, Job, Lane, Lanes, Steps
from lipwise.service.workers.profiles import ProfileStore
from lipwise.service.workers.session import Session
from lipwise.service.workers.warmup import warm_up
from lipwise.service.workers.work import Call, Item, Kind, Reply, framed, rounds

# How long the real-time thread may wait for the interpreter lock before other jobs give way.
_SWITCH_INTERVAL = 0.0002


def _adapter(kind: Kind, limits: ServerSettings) -> Adapter:
    match kind:
        case "stream" | "live":
            return StreamAdapter(limits)
        case "vosk" | "vosk_words":
            return VoskAdapter(whole_phrases=kind == "vosk")
        case "wyoming":
            from lipwise.service.protocols.wyoming import WyomingAdapter

            return WyomingAdapter()


class Host:
    """The methods that the server calls, each for a client: a stream or an upload.

    A client has one job in progress at most. A method that gives steps is a job on the lanes.
    """

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._conversations: dict[int, Conversation] = {}
        self._uploads: dict[int, io.BytesIO] = {}

    def load(self, client: int, settings: Settings) -> None:
        configure_logs(settings.server.log_level)
        try:
            self._engine, self._limits = Engine(settings.recognizer), settings.server
            warm_up(self._engine)
        except USER_ERRORS as error:
            raise ServiceError("bad_settings", str(error)) from error
        self._store = ProfileStore(self._limits)
        # Full collections would otherwise stall every stream, to walk objects that never die.
        gc.freeze()

    def handle(self, client: int, kind: Kind, batch: list[Item]) -> Steps[Reply]:
        if client not in self._conversations:
            own_profile = self._limits.capture_profile if kind == "live" else None
            session = Session(self._engine, self._store, own_profile)
            self._conversations[client] = Conversation(_adapter(kind, self._limits), session)
        return self._conversations[client].handle(batch)

    def close(self, client: int) -> Steps[None]:
        if conversation := self._conversations.pop(client, None):
            yield from conversation.session.close()

    def receive(self, client: int, part: bytes) -> None:
        self._uploads.setdefault(client, io.BytesIO()).write(part)

    def recognize(self, client: int, options: Options) -> Steps[Transcript]:
        recording = self._uploads.setdefault(client, io.BytesIO())
        yield Lane.GRAMMAR
        # Most servers never get an upload, and start sooner without PyAV.
        from lipwise.service.workers.uploads import recognize_upload

        return (
            yield from recognize_upload(
                recording, options, self._engine, self._limits, self._lanes.give_way
            )
        )

    def own_grammar(self, client: int) -> object:
        return {"text": self._engine.default_source, "keywords": self._engine.settings.keywords}

    def own_warnings(self, client: int) -> list[str]:
        return self._engine.compile().warnings

    def check(self, client: int, options: GrammarOptions) -> Steps[object]:
        yield Lane.GRAMMAR
        from lipwise.recognizer.checking import check

        with coded_errors():
            settings = chosen_settings(options, self._engine, channels=1)
            findings = check(Grammars(self._engine, settings, options).current.compiled, settings)
        # Unpickling the findings' own classes would load the models into the server's process.
        return asdict(findings)

    def abandon(self, client: int) -> None:
        """Nobody waits for this client's job any more, and its upload is not needed."""
        self._lanes.abandon(client)
        if recording := self._uploads.pop(client, None):
            recording.truncate(0)


def _silence_native_libraries() -> None:
    """libjpeg prints a line for each damaged picture, which would let a client flood the log."""
    sys.stderr = sys.stdout = os.fdopen(os.dup(2), "w", buffering=1)
    faulthandler.enable(sys.stderr)
    with open(os.devnull, "wb") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)


def _steps(host: Host, call: Call) -> Steps[object]:
    method, client, arguments = call
    result = getattr(host, method)(client, *arguments)
    return (yield from result) if isinstance(result, GeneratorType) else result


def _for_the_server(outcome: object) -> object:
    if isinstance(outcome, Abandoned):
        return ServiceError("abandoned", "the client has gone")
    if isinstance(outcome, Exception) and not isinstance(outcome, ServiceError):
        logging.getLogger("lipwise").error("a call failed", exc_info=outcome)
        return ServiceError("internal", "the server failed; its log says where")
    return outcome


class _Answers:
    """Those of a round go out together. One from another thread goes at once."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._writing = pipe, threading.Lock()
        self._real_time_thread = threading.get_ident()
        self._round: list[tuple[int, object]] = []

    def give(self, number: int, outcome: object) -> None:
        answer = number, _for_the_server(outcome)
        if threading.get_ident() == self._real_time_thread:
            self._round.append(answer)
        else:
            self._write([answer])

    def end_round(self) -> None:
        if self._round:
            self._write(self._round)
            self._round = []

    def _write(self, answers: list[tuple[int, object]]) -> None:
        data = b"".join(framed(answers))
        with self._writing:
            try:
                self._pipe.write(data)
                self._pipe.flush()
            except OSError:
                os._exit(0)


def main() -> None:
    # Ctrl-C and service managers signal the whole group, but pending finals are still owed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    answers = _Answers(os.fdopen(os.dup(1), "wb"))
    _silence_native_libraries()
    lanes = Lanes()
    host = Host(lanes)
    for calls in rounds(cast(io.BufferedIOBase, sys.stdin.buffer)):
        lanes.run(
            Job(call[1], _steps(host, call), partial(answers.give, number))
            for number, call in calls
        )
        answers.end_round()
    # Nobody is left to wait for any other job.
    lanes.finish_profiles()
    os._exit(0)


if __name__ == "__main__":
    main()
