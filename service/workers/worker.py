"""A worker process: it holds an engine and some streams' sessions, and answers the server's calls.

The settings come first, and are answered with (0, the process's id or a `ServiceError`). Then calls
come in lists of (number, `Call`), and are answered in lists of (number, result or `ServiceError`).
The worker ends when its input does. `launching.py` says how it begins.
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
from lipwise.models.memory import release_freed_memory
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.errors import USER_ERRORS
from lipwise.service.messages import GrammarOptions, Options, ServiceError, Transcript
from lipwise.service.protocols.adapter import Adapter
from lipwise.service.protocols.stream import StreamAdapter
from lipwise.service.protocols.vosk import VoskAdapter
from lipwise.service.server.logs import configure_logs
from lipwise.service.workers.batching import SharedBatch
from lipwise.service.workers.choices import chosen_settings, coded_errors
from lipwise.service.workers.conversation import Conversation
from lipwise.service.workers.grammars import Grammars
from lipwise.service.workers.lanes import Abandoned, Job, Lane, Lanes, Steps
from lipwise.service.workers.launching import fork_on_request
from lipwise.service.workers.profiles import ProfileStore
from lipwise.service.workers.session import Session
from lipwise.service.workers.warmup import warm_up
from lipwise.service.workers.work import Call, Item, Kind, Reply, framed, rounds

# How long the real-time thread may wait for the interpreter lock before other jobs give way.
_SWITCH_INTERVAL = 0.0002
# With so many streams, and this share of a core in real time, long second passes would queue up.
_CROWD, _CROWDED_LOAD = 20, 0.25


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

    def __init__(self, engine: Engine, limits: ServerSettings) -> None:
        self._engine, self._limits, self._store = engine, limits, ProfileStore(limits)
        self._batch = SharedBatch()
        self.lanes = Lanes(self._batch.run)
        self._conversations: dict[int, Conversation] = {}
        self._uploads: dict[int, io.BytesIO] = {}

    def handle(self, client: int, kind: Kind, batch: list[Item]) -> Steps[Reply]:
        if client not in self._conversations:
            own_profile = self._limits.capture_profile if kind == "live" else None
            session = Session(self._engine, self._store, self._batch, own_profile, self._is_crowded)
            self._conversations[client] = Conversation(_adapter(kind, self._limits), session)
        return self._conversations[client].handle(batch)

    def _is_crowded(self) -> bool:
        return len(self._conversations) >= _CROWD and self.lanes.real_time_load > _CROWDED_LOAD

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
                recording, options, self._engine, self._limits, self.lanes.give_way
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

    def rest(self, client: int) -> None:
        release_freed_memory()

    def abandon(self, client: int) -> None:
        """Nobody waits for this client's job any more, and its upload is not needed."""
        self.lanes.abandon(client)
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


def _load(settings: Settings) -> Engine | ServiceError:
    configure_logs(settings.server.log_level)
    try:
        engine = Engine(settings.recognizer)
        warm_up(engine)
    except USER_ERRORS as error:
        return ServiceError("bad_settings", str(error))
    # Full collections would otherwise stall every stream, and copy pages that workers share.
    gc.freeze()
    return engine


def _serve(host: Host, pipe: io.BufferedIOBase, answers: _Answers) -> None:
    for calls in rounds(pipe):
        host.lanes.run(
            Job(call[1], _steps(host, call), partial(answers.give, number))
            for number, call in calls
        )
        answers.end_round()
    # Nobody is left to wait for any other job.
    host.lanes.finish_profiles()


def main() -> None:
    # Ctrl-C and service managers signal the whole group, but pending finals are still owed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    calls, output = cast(io.BufferedIOBase, sys.stdin.buffer), os.dup(1)
    _silence_native_libraries()
    (settings,) = next(rounds(calls))
    engine = _load(settings)
    if sys.argv[1:]:
        output = fork_on_request(int(sys.argv[1]), isinstance(engine, Engine))
        calls = os.fdopen(os.dup(output), "rb")
    answers = _Answers(os.fdopen(output, "wb"))
    answers.give(0, os.getpid() if isinstance(engine, Engine) else engine)
    answers.end_round()
    if isinstance(engine, Engine):
        _serve(Host(engine, settings.server), calls, answers)
    os._exit(0)


if __name__ == "__main__":
    main()
