"""Each limit, the token, overload, and how the server ends."""

import asyncio
import io
import re
import socket as sockets
import time
from contextlib import ExitStack

import av
import numpy as np
import psutil
import pytest
from starlette.datastructures import Headers

from lipwise.configs.settings import load_settings
from lipwise.service.access import Access
from lipwise.service.pressure import Pressure
from lipwise.service.queues import Inbox, Outbox
from tests.servers import packet, receive, rest, running_server, send, until, wait_until
from tests.voices import (
    DOOR,
    JPEG,
    PCM,
    PHRASES,
    codes,
    face,
    hiss,
    needs_voice,
    packets,
    play,
    speech,
    texts,
    wav,
)

TOKEN = "1234567890"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
FORCED = {"phrases": PHRASES, "reject": False}


@pytest.fixture(scope="module")
def running():
    with running_server(
        token=TOKEN,
        allowed_origins="https://kiosk.example, https://other.example",
        max_streams=2,
        max_uploads=1,
        max_message_bytes=100_000,
        max_picture_pixels=320 * 240,
        max_upload_bytes=200_000,
        max_upload_seconds=2,
        max_unread_bytes=2000,
        idle_seconds=3,
    ) as server:
        yield server


@pytest.fixture
def strict(running):
    wait_until(lambda: running.metric("lipwise_streams", headers=BEARER) == 0)
    return running


def upload(server, body):
    return server.http("POST", "/v1/recognize", content=body, headers=BEARER)


def test_the_token_guards_every_way_in(strict):
    for path in "/v1/stream", "/v1/live":
        for token in None, "wrong", "wröng":
            with strict.socket(path) as socket:
                send(socket, "start", token=token)
                assert codes(rest(socket)) == ["unauthorized"]
    with strict.socket("/v1/vosk") as socket:
        assert rest(socket) == []
    assert socket.close_reason.startswith("unauthorized")
    for method, path in [
        ("GET", "/metrics"),
        ("GET", "/v1/profiles"),
        ("DELETE", "/v1/profiles/me"),
        ("POST", "/v1/recognize"),
    ]:
        assert strict.http(method, path).status_code == 401
    assert strict.http("GET", "/v1/info").json()["token_required"] is True


def test_the_token_opens_every_way_in_and_is_never_logged(strict):
    with strict.stream(token=TOKEN), strict.socket(additional_headers=BEARER) as socket:
        send(socket, "start")
        assert receive(socket) == {"type": "ready"}
    wait_until(lambda: strict.metric("lipwise_streams", headers=BEARER) == 0)
    with strict.socket(f"/v1/vosk?token={TOKEN}") as socket:
        socket.send(bytes(320))
        assert receive(socket) == {"partial": ""}
    assert TOKEN not in strict.log + strict.output


def test_allowed_origins_may_call(strict):
    answer = strict.http("GET", "/v1/info", headers={"Origin": "https://kiosk.example"})
    assert answer.headers["access-control-allow-origin"] == "https://kiosk.example"
    assert (
        strict.http("GET", "/v1/info", headers={"Origin": "https://x.example"}).status_code == 403
    )


@pytest.mark.parametrize(
    ("settings", "headers", "code"),
    [
        ({}, {"host": "localhost:8000", "origin": "http://localhost:8000"}, None),
        ({}, {"host": "[::1]:8000", "origin": "http://[::1]:8000"}, None),
        ({}, {"host": "localhost.example"}, "bad_host"),
        ({"allowed_hosts": ["*.plant"]}, {"host": "a.plant", "origin": "https://a.plant"}, None),
        (
            {"token": "t"},
            {"host": "asr:8000", "x-forwarded-host": "a.b:8443", "origin": "https://a.b:8443"},
            None,
        ),
        ({"token": "t"}, {"host": "a.b", "origin": "https://c.d"}, "bad_origin"),
        ({"token": "t", "allowed_hosts": ["a.b"]}, {"host": "c.d"}, "bad_host"),
    ],
)
def test_hosts_and_origins_also_behind_a_proxy(settings, headers, code):
    objection = Access(load_settings(server=settings).server).objection(Headers(headers))
    assert (objection and objection.code) == code


def test_settings_come_from_file_then_environment_then_flags(tmp_path, monkeypatch):
    usual = load_settings().server
    assert (usual.host, usual.port, usual.token, usual.capture) == ("127.0.0.1", 8000, None, False)
    (tmp_path / "own.toml").write_text(
        "[server]\nport = 1\nworkers = 1\nmax_streams = 1\ncamera = 2"
    )
    monkeypatch.setenv("LIPWISE_SERVER__PORT", "2")
    monkeypatch.setenv("LIPWISE_SERVER__WORKERS", "2")
    monkeypatch.setenv("LIPWISE_SERVER__ALLOWED_HOSTS", '["a.example", "b.example"]')
    own = load_settings(tmp_path / "own.toml", server={"port": 3}).server
    assert (own.max_streams, own.workers, own.port, own.camera) == (1, 2, 3, "2")
    assert own.allowed_hosts == ["a.example", "b.example"]


def test_the_stream_limit_harms_no_open_stream(strict):
    with strict.stream(token=TOKEN) as first, strict.stream(token=TOKEN), strict.socket() as third:
        send(third, "start", token=TOKEN)
        assert codes(rest(third)) == ["too_many_streams"]
        assert third.close_code == 1013
        send(first, "flush")
        assert receive(first) == {"type": "flushed"}


def test_message_and_picture_limits(strict):
    # Only the header claims this size, so the error shows that nothing was decoded.
    at = face().index(b"\xff\xc0") + 5
    huge = face()[:at] + b"\xfd\xe8\xfd\xe8" + face()[at + 4 :]
    with strict.stream(token=TOKEN) as socket:
        socket.send(packet(PCM, 0, bytes(100_000)))
        socket.send(packet(JPEG, 0, huge))
        socket.send(packet(JPEG, 0, face()))
        send(socket, "flush")
        assert codes(until(socket, "flushed")) == ["too_large", "picture_too_large"]
        socket.send(bytes(400_001))
        rest(socket)
    assert socket.close_code == 1009


@needs_voice
def test_idle_sockets_are_closed_after_their_pending_final(strict):
    with strict.socket() as mute, strict.stream(token=TOKEN, **FORCED) as socket:
        play(socket, speech(DOOR, after=0))
        events = rest(socket)
        assert (texts(events), codes(events), events[-1]["fatal"]) == ([DOOR], ["idle"], True)
        assert codes(rest(mute)) == ["idle"]


def test_upload_limits(strict):
    film = io.BytesIO()
    with av.open(film, "w", "matroska") as container:
        track = container.add_stream("mpeg4", 25, width=640, height=480)
        black = av.VideoFrame.from_ndarray(np.zeros((480, 640), np.uint8), "gray")
        container.mux([*track.encode(black), *track.encode()])
    for body, code in [
        (bytes(200_001), "too_large"),
        (iter([bytes(150_000)] * 2), "too_large"),
        (wav(hiss(3)), "too_long"),
        (film.getvalue(), "picture_too_large"),
    ]:
        answer = upload(strict, body)
        assert (answer.status_code, answer.json()["code"]) == (413, code)
    with sockets.create_connection(("127.0.0.1", strict.port)) as stalled:
        head = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9"
        stalled.sendall(f"POST /v1/recognize HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert upload(strict, b"").json()["code"] == "too_many_uploads"
        assert b" 408 " in stalled.recv(1000)
    assert upload(strict, wav(hiss(1))).status_code == 200


def test_a_client_that_never_reads_is_closed(strict):
    with sockets.socket() as tcp:
        tcp.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
        tcp.connect(("127.0.0.1", strict.port))
        with strict.socket(sock=tcp, max_queue=1, compression=None) as socket:
            send(socket, "start", token=TOKEN, phrases=["international " * 35])
            for _ in range(200):
                send(socket, "prompts", count=100)
            wait_until(lambda: "slow_reader" in strict.log)
            assert codes(rest(socket)) == ["slow_reader"]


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
        taking = asyncio.create_task(inbox.take(2560))
        for message in packets(bytes(2560), chunk=640, video=True):
            await asyncio.sleep(0)
            assert not taking.done()
            inbox.put(message)
        assert len(await taking) == 8
        inbox.put(packet(PCM, 0, hiss(2)))
        waiting = asyncio.create_task(inbox.room())
        await asyncio.sleep(0.01)
        assert not waiting.done()
        await inbox.take(0)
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


@needs_voice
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


@needs_voice
def test_streams_spread_over_workers_and_one_that_dies_is_replaced():
    with running_server(workers=2) as server, ExitStack() as stack:
        streams = [stack.enter_context(server.stream(**FORCED)) for _ in range(2)]
        psutil.Process(server.process.pid).children()[0].kill()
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


@needs_voice
def test_beyond_loopback_a_token_is_made_and_sigterm_delivers_pending_finals():
    with running_server("--host", "0.0.0.0") as server:
        token = re.search(r"Token: (\S+)", server.output)[1]
        assert server.http("GET", "/v1/profiles").status_code == 401
        workers = psutil.Process(server.process.pid).children()
        with server.stream(token=token, **FORCED) as socket:
            play(socket, speech(DOOR, after=0))
            for process in [server.process, *workers]:
                process.terminate()
            events = rest(socket)
        assert (texts(events), codes(events)) == ([DOOR], ["shutting_down"])
        assert socket.close_code == 1001
        assert server.process.wait(60) == 0
        assert not any(worker.is_running() for worker in workers)
        assert (server.output.count(token), server.log.count(token)) == (1, 0)
