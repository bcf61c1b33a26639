"""A worker's lanes: long jobs give way, and stop when nobody waits for them."""

import json
import os
import sys
import threading
import time
from dataclasses import asdict
from functools import partial
from queue import Queue
from types import SimpleNamespace

import numpy as np
import pytest

from harness.servers import PATIENCE, of_type, wait_until
from harness.voices import DOOR, FORCED, LIGHT, PHRASES, hiss, packets, pcm, speech
from lipwise.configs.settings import load_settings
from lipwise.models.grammar.text_normalisation import spoken_words
from lipwise.models.scorers.network import Batch
from lipwise.recognizer import recognizer
from lipwise.recognizer.engine import default_engine
from lipwise.recognizer.recognizer import Recognizer
from lipwise.recognizer.stages import rescoring
from lipwise.service.messages import AudioFormat, Start, Stop
from lipwise.service.protocols.packets import Unpacker
from lipwise.service.workers import lanes as module
from lipwise.service.workers.lanes import Abandoned, Job, Lane, Lanes
from lipwise.service.workers.warmup import warm_up
from lipwise.service.workers.worker import Host


def endless(lane, progress, stop):
    yield lane
    while not stop.is_set():
        progress.append(spoken_words("go"))
    return "finished"


@pytest.mark.parametrize("lane", [Lane.REAL_TIME, Lane.BULK])
def test_a_long_job_stands_still_while_a_streams_media_is_recognized(monkeypatch, lane):
    monkeypatch.setattr(module, "_LONGEST_WAIT", PATIENCE)
    lanes, outcomes, progress, stop = Lanes(), Queue(), [], threading.Event()

    def recognizing():
        yield lane
        before = len(progress)
        time.sleep(0.1)
        return len(progress) - before

    lanes.run([Job(1, endless(Lane.GRAMMAR, progress, stop), outcomes.put)])
    wait_until(lambda: progress)
    lanes.run([Job(2, recognizing(), outcomes.put)])
    assert outcomes.get(timeout=PATIENCE) <= 1
    stop.set()
    assert outcomes.get(timeout=PATIENCE) == "finished"


def test_a_job_that_holds_a_lock_is_let_go_on():
    lanes, outcomes, lock = Lanes(), Queue(), threading.Lock()

    def holder():
        yield Lane.GRAMMAR
        with lock:
            wait_until(lambda: waiting)
            return spoken_words("go")

    def real_time():
        yield from ()
        waiting.append(True)
        return lock.acquire(timeout=PATIENCE)

    waiting = []
    lanes.run([Job(1, holder(), lambda outcome: None)])
    wait_until(lock.locked)
    lanes.run([Job(2, real_time(), outcomes.put)])
    assert outcomes.get_nowait() is True


def test_an_abandoned_compilation_stops_but_a_profile_is_still_saved():
    lanes, compiling, saving, stop = Lanes(), Queue(), Queue(), threading.Event()
    compiled, saved = [], []
    lanes.run([Job(1, endless(Lane.GRAMMAR, compiled, stop), compiling.put)])
    lanes.run([Job(1, endless(Lane.PROFILE, saved, stop), saving.put)])
    wait_until(lambda: compiled and saved)
    lanes.abandon(1)
    assert isinstance(compiling.get(timeout=PATIENCE), Abandoned)
    stop.set()
    assert saving.get(timeout=PATIENCE) == "finished"


def test_only_its_own_stream_waits_for_the_end_of_an_utterance(monkeypatch):
    judging, go_on, judge = threading.Event(), threading.Event(), recognizer.judge

    def slow_judge(*arguments):
        judging.set()
        go_on.wait(PATIENCE)
        return judge(*arguments)

    def handle(client, *items):
        host.lanes.run([Job(client, host.handle(client, "stream", items), replies.put)])

    monkeypatch.setattr(recognizer, "judge", slow_judge)
    host, replies = Host(default_engine(), load_settings().server), Queue()
    for client in 0, 1:
        handle(client, Start(**FORCED))
        replies.get(timeout=PATIENCE)
    handle(0, *packets(speech(DOOR)))
    assert judging.wait(PATIENCE)
    handle(1, *packets(hiss(0.4)))
    assert replies.get(timeout=PATIENCE).video_weight is not None
    go_on.set()
    reply = replies.get(timeout=PATIENCE)
    assert (reply.lane, reply.outcomes) == (Lane.SECOND_PASS, ["accepted"])


def test_the_real_time_load_is_the_share_of_a_core_lately_taken(monkeypatch):
    def busy():
        clocks["cpu"] += 0.03
        clocks["wall"] += 0.1
        yield from ()

    clocks, lanes = {"cpu": 0.0, "wall": 0.0}, Lanes()
    faked = SimpleNamespace(thread_time=lambda: clocks["cpu"], monotonic=lambda: clocks["wall"])
    monkeypatch.setattr(module, "time", faked)
    for _ in range(100):
        lanes.run([Job(0, busy(), lambda _: None)])
    assert lanes.real_time_load == pytest.approx(0.3, abs=0.02)
    clocks["wall"] += 10
    assert lanes.real_time_load < 0.01


@pytest.mark.parametrize(("streams", "load", "runs"), [(20, 0.5, 0), (20, 0.1, 1), (2, 0.5, 1)])
def test_only_a_crowded_worker_spares_the_large_encoder(monkeypatch, streams, load, runs):
    def handle(client, *items):
        host.lanes.run([Job(client, host.handle(client, "stream", items), replies.put)])
        return replies.get(timeout=PATIENCE)

    host, replies, large = Host(default_engine(), load_settings().server), Queue(), []
    monkeypatch.setattr(Lanes, "real_time_load", load)
    monkeypatch.setattr(rescoring, "_is_decided", lambda *_: False)
    monkeypatch.setattr(rescoring, "_by_large_encoder", lambda *_: large.append(1))
    for client in range(streams):
        handle(client, Start(**FORCED))
    assert handle(0, *packets(speech(DOOR))).outcomes == ["accepted"]
    assert len(large) == runs


def test_streams_that_share_network_calls_get_the_librarys_events(monkeypatch):
    def round_of(batches):
        """Whatever a stream leaves unfinished is asked for in the next."""
        host.lanes.run(
            Job(client, host.handle(client, "stream", batch), partial(answered, client))
            for client, batch in batches.items()
        )
        done = [replies.get(timeout=PATIENCE) for _ in batches]
        if unfinished := {client: [] for client, reply in done if reply.unfinished}:
            round_of(unfinished)

    def answered(client, reply):
        received[client] += [json.loads(text) for text, _ in reply.messages]
        replies.put((client, reply))

    sizes, run = [], Batch._run
    monkeypatch.setattr(Batch, "_run", staticmethod(lambda own: sizes.append(len(own)) or run(own)))
    # Rounds that come faster than real time would soon leave its thread.
    monkeypatch.setattr("lipwise.service.workers.conversation._BURST", PATIENCE)
    faint = pcm(np.frombuffer(speech(DOOR), "<i2") / 1e6)
    sounds = [speech(DOOR), hiss(0.2) + speech(LIGHT), faint]
    sent = [list(packets(sound, chunk=1280 * (1 + n))) for n, sound in enumerate(sounds)]
    host, replies, received = Host(default_engine(), load_settings().server), Queue(), [[], [], []]
    round_of({client: [Start(phrases=PHRASES, after="stream")] for client in range(3)})
    for at in range(0, max(map(len, sent)), 2):
        round_of({client: own[at : at + 2] for client, own in enumerate(sent)})
    round_of({client: [Stop()] for client in range(3)})
    assert 3 in sizes
    for own, (_ready, *events) in zip(sent, received, strict=True):
        media = map(Unpacker(AudioFormat(), 1, print), own)
        assert events == [asdict(event) for event in Recognizer(PHRASES).run(media)]
        assert len(of_type(events, "final")) == 1


def test_warming_up_reaches_the_second_pass(monkeypatch):
    asked, needs = [], recognizer.needs_second_pass
    monkeypatch.setattr(
        recognizer, "needs_second_pass", lambda *given: asked.append(needs(*given)) or asked[-1]
    )
    warm_up(default_engine())
    assert asked
    assert any(asked) == (default_engine().bundle.second_pass is not None)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ranks a process's threads")
def test_a_second_pass_ranks_below_the_real_time_thread():
    def niceness():
        yield Lane.SECOND_PASS
        return os.nice(0)

    usual, outcomes = os.nice(0), Queue()
    Lanes().run([Job(1, niceness(), outcomes.put)])
    assert outcomes.get(timeout=PATIENCE) >= min(usual + 1, 19)
    assert os.nice(0) == usual
