"""Back-pressure, overload, a lost worker, and how the server ends."""

import asyncio
import re
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from harness.servers import (
    LIPWISE,
    PATIENCE,
    of_type,
    packet,
    receive,
    rest,
    running_server,
    send,
    until,
    wait_until,
)
from harness.voices import (
    DOOR,
    FORCED,
    PCM,
    codes,
    hiss,
    packets,
    play,
    speech,
    texts,
)
from lipwise.configs.settings import load_settings
from lipwise.service.workers.pool import Pool
from lipwise.service.workers.pressure import Pressure
from lipwise.service.workers.queues import Inbox, Outbox


def test_a_slow_reader_loses_old_weights_and_never_a_final():
    async def unread():
        outbox = Outbox()
        for number in range(2000):
            outbox.put(
                [(f"weights {number}", True), *[(f"final {number}", False)] * (number % 100 == 0)]
            )
        outbox.close()
        return [text.split() for text in [await outbox.get() for _ in range(400)] if text]

    read = asyncio.run(unread())
    assert [int(n) for kind, n in read if kind == "final"] == list(range(0, 2000, 100))
    assert [int(n) for kind, n in read if kind == "weights"] == list(range(1749, 2000))
    assert [int(n) for _, n in read] == sorted(int(n) for _, n in read)


def test_media_is_held_until_it_completes_a_block_and_a_fast_sender_waits():
    async def check():
        inbox = Inbox()
        inbox.expect(2560)
        for message in packets(bytes(2560), chunk=640, video=True):
            assert inbox.due_since is None
            inbox.put(message)
        assert inbox.due_since is not None
        assert len(inbox.take()) == 8
        inbox.put(packet(PCM, 0, hiss(2)))
        waiting = asyncio.create_task(inbox.room())
        await asyncio.sleep(0.01)
        assert not waiting.done()
        inbox.take()
        await waiting

    asyncio.run(check())


def test_a_hiccup_is_not_overload():
    pressure = Pressure(0.5)
    for lag, now in (0.01, 0), (4, 4), (0.01, 4.1), (2, 10), (2, 100):
        pressure.observe(lag, now)
        assert not pressure.sheds_video(now)
    for now in 100.6, 101.2:
        pressure.observe(0.6, now)
    assert (pressure.sheds_video(102), pressure.refuses(102)) == (True, False)
    assert not pressure.sheds_video(110)


def test_overload_sheds_video_then_refuses_streams_and_keeps_the_sound():
    def refused():
        with server.socket() as other:
            send(other, "start")
            return receive(other).get("code") == "overloaded"

    # With this allowance, all work is late.
    with running_server(overload_lag=1e-9) as server, server.stream(**FORCED) as socket:
        for index, message in enumerate(packets(hiss(60), video=True)):
            socket.send(message)
            time.sleep(0.02)
            if index % 20 == 19 and refused():
                break
        else:
            pytest.fail("no stream was refused")
        assert server.metric("lipwise_dropped_frames_total") > 0
        play(socket, speech(DOOR), start=(index + 1) / 50)
        events = until(socket, "final")
        assert (texts(events), codes(events)) == ([DOOR], ["video_shed"])


def test_streams_spread_over_workers_and_one_that_dies_is_replaced():
    with running_server(workers=2) as server, ExitStack() as stack:
        streams = [stack.enter_context(server.stream(**FORCED)) for _ in range(2)]
        worker = server.workers[0]
        # The template that it was forked from, if any, is replaced too.
        for process in {worker, worker.parent()} - {psutil.Process(server.process.pid)}:
            process.kill()
        wait_until(lambda: "worker lost" in server.log)
        for socket in streams:
            socket.send(packet(PCM, 0, speech(DOOR)))
        outcomes = []
        for socket in streams:
            while (event := receive(socket))["type"] not in ("final", "error"):
                pass
            outcomes.append(event.get("text") or event["code"])
        assert sorted(outcomes) == [DOOR, "worker_lost"]
        wait_until(lambda: server.metric("lipwise_workers") == 2)


def test_where_there_is_no_fork_a_worker_loads_for_itself(monkeypatch):
    async def call():
        pool = Pool(load_settings(server={"workers": 1}))
        await pool.spawn()
        try:
            with pool.lease() as (worker, client):
                assert await worker.call("own_warnings", client) == []
                process = psutil.Process(worker.pid)
                assert process.parent() == psutil.Process()
        finally:
            await pool.stop(PATIENCE)
        assert not process.is_running()

    monkeypatch.setattr("lipwise.service.workers.launching.FORKS", False)
    asyncio.run(call())


def test_beyond_loopback_a_token_is_made_and_sigterm_rejects_half_a_command():
    with running_server("--host", "0.0.0.0") as server:
        token = re.search(r"Token: (\S+)", server.output)[1]
        assert server.http("GET", "/v1/profiles").status_code == 401
        workers = server.workers
        with server.stream(token=token, grammar="digits", reject=False) as socket:
            play(socket, speech("four two", after=1.6) + speech("seven nine", after=0))
            for process in [server.process, *workers]:
                process.terminate()
            events = rest(socket)
        assert [final["reason"] for final in of_type(events, "final")] == [None, "incomplete"]
        assert codes(events) == ["shutting_down"]
        assert socket.close_code == 1001
        assert server.process.wait(60) == 0
        assert not any(worker.is_running() for worker in workers)
        assert (server.output.count(token), server.log.count(token)) == (1, 0)


def test_sigterm_while_starting_leaves_no_worker():
    def workers():
        # Libraries run short commands of their own as they load.
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(process.pid).children()
            return [child for child in children if ".workers.worker" in "".join(child.cmdline())]

    with subprocess.Popen([*LIPWISE, "serve", "--port", "0", "--workers", "1"]) as process:
        try:
            wait_until(workers)
            (worker,) = workers()
            process.terminate()
            assert process.wait(PATIENCE) == 0
            assert not worker.is_running()
        finally:
            process.kill()
