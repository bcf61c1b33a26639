"""The protocols, against one server with the default settings."""

import json
import math
import random
import socket as sockets
import subprocess
import sys
from dataclasses import asdict

import jsonschema
import numpy as np
import psutil
import pytest
import soxr
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from lipwise.frontends.files import FileSource
from lipwise.frontends.media import AudioChunk, VideoFrame
from lipwise.recognizer.recognizer import Recognizer
from lipwise.service.client import Client
from lipwise.service.messages import Enroll, Flush, SaveProfile
from tests.corpus import ROOT, entries, needs_corpus
from tests.servers import (
    LIPWISE,
    PATIENCE,
    of_type,
    packet,
    receive,
    rest,
    send,
    server,
    until,
    wait_until,
)
from tests.voices import (
    DOOR,
    JPEG,
    LIGHT,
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

__all__ = ["server"]
pytestmark = needs_voice
FORCED = {"phrases": PHRASES, "reject": False}


def heard(server, messages, **start):
    with server.stream(**FORCED | start) as socket:
        for message in messages:
            socket.send(message)
        send(socket, "stop")
        events = rest(socket)
    assert socket.close_code == 1000
    return events


def test_the_socket_gives_the_librarys_events_and_they_fit_the_schema(server):
    messages = list(packets(speech(DOOR) + speech(LIGHT), start=500, video=True))
    events = heard(server, messages, reject=True, unknown_field=1)
    media = []
    for message in messages:
        time, payload = np.frombuffer(message[1:9])[0], message[9:]
        sound = message[0] == PCM and np.frombuffer(payload, "<i2").astype(np.float32) / 32768
        media.append(
            VideoFrame(payload, time) if sound is False else AudioChunk(sound, 16_000, time)
        )
    assert events == [asdict(event) for event in Recognizer(PHRASES).run(media)]
    assert len(of_type(events, "final")) == 2
    assert any(event["face"] for event in of_type(events, "weights"))
    validator = jsonschema.Draft202012Validator(server.http("GET", "/v1/schema").json())
    assert all(map(validator.is_valid, events))
    assert not validator.is_valid({"type": "final", "text": 3})


@pytest.mark.parametrize("chunk", [34, 640, 5000, 10**6])
def test_chunks_of_any_size_with_jittery_times(server, chunk):
    sound, jitter = speech(LIGHT), random.Random(0)
    events = heard(
        server,
        [
            packet(PCM, at / 32_000 + jitter.uniform(0, 0.05), sound[at : at + chunk])
            for at in range(0, len(sound), chunk)
        ],
    )
    assert (texts(events), codes(events)) == ([LIGHT], [])
    assert len(of_type(events, "weights")) >= 10 * len(sound) / 32_000


def test_48_khz_stereo(server):
    mono = soxr.resample(np.frombuffer(speech(DOOR), "<i2"), 16_000, 48_000)
    sound = np.repeat(mono, 2).tobytes()
    messages = [packet(PCM, at / 192e3, sound[at : at + 3840]) for at in range(0, len(sound), 3840)]
    assert texts(heard(server, messages, audio={"sample_rate": 48_000, "channels": 2})) == [DOOR]


def test_a_final_comes_without_stop_or_flush(server):
    with server.stream(**FORCED) as socket:
        play(socket, speech(DOOR), chunk=640)
        assert until(socket, "final")[-1]["text"] == DOOR


def test_flush_mute_and_a_change_of_grammar(server):
    with server.stream(**FORCED) as socket:
        play(socket, speech(DOOR, after=0))
        send(socket, "flush")
        assert texts(until(socket, "flushed")) == [DOOR]
        send(socket, "grammar", grammar="#JSGF V1.0;\ngrammar g;\npublic <a> = (open;")
        error = until(socket, "error")[-1]
        assert (error["code"], error["line"], error["fatal"]) == ("bad_grammar", 3, False)
        play(socket, speech(LIGHT), start=100)
        send(socket, "mute", muted=True)
        play(socket, speech(DOOR), start=200)
        send(socket, "mute", muted=False)
        send(socket, "grammar", phrases=["close the window"])
        events = until(socket, "grammar_set")
        assert (texts(events), codes(events)) == ([LIGHT], [])
        send(socket, "prompts", count=1)
        assert receive(socket)["prompts"] == ["close the window"]


@pytest.mark.parametrize(
    ("message", "code", "cause"),
    [
        (wav(hiss(0.1)), "bad_audio", "WAV"),
        (packet(PCM, 10.5, wav(hiss(0.1))), "bad_audio", "WAV"),
        (packet(PCM, 10.5, b"\x1aE\xdf\xa3" + bytes(60)), "bad_audio", "WebM"),
        (packet(PCM, 10.5, bytes(641)), "bad_audio", "odd"),
        (packet(PCM, math.nan, bytes(64)), "bad_time", "nan"),
        (packet(PCM, 10.0, bytes(64)), "bad_time", "repeats"),
        (packet(PCM, 3.0, bytes(64)), "bad_time", "backwards"),
        (packet(PCM, 900.0, bytes(64)), "bad_time", "jumps"),
        (packet(JPEG, math.inf, face()), "bad_time", "inf"),
        (packet(JPEG, 10.0, face()), "bad_time", "repeats"),
        (packet(JPEG, 9.0, face()), "bad_time", "backwards"),
        (packet(JPEG, 900.0, face()), "bad_time", "jumps"),
        (packet(JPEG, 10.04, b"not a picture"), "bad_frame", "JPEG"),
        (packet(JPEG, 10.04, face()[:1500]), "bad_frame", "cut short"),
        (packet(7, 10.5, b""), "bad_message", "kind"),
        (b"\x01", "bad_message", "8 bytes"),
        ("{not json", "bad_json", "JSON"),
        ("[]", "bad_message", "object"),
        ('{"type": "dance"}', "unknown_type", "flush"),
        ('{"type": "mute", "muted": []}', "bad_message", "muted"),
        ('{"type": "start"}', "out_of_order", "already"),
        ('{"type": "save_profile", "name": "../me"}', "bad_profile", "letters"),
        ('{"type": "save_profile", "name": "me"}', "nothing_learned", "enrol"),
    ],
    ids=lambda value: value if isinstance(value, str) else "binary",
)
def test_bad_input_is_named_and_the_stream_goes_on(server, message, code, cause):
    with server.stream(**FORCED) as socket:
        socket.send(packet(JPEG, 10.0, face()))
        socket.send(packet(PCM, 10.0, hiss(0.04)))
        socket.send(message)
        error = until(socket, "error")[-1]
        assert (error["code"], error["fatal"]) == (code, False)
        assert cause in error["message"]
        play(socket, speech(DOOR), start=10.04)
        assert until(socket, "final")[-1]["text"] == DOOR


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (packet(PCM, 0, bytes(64)), "out_of_order"),
        ({"type": "flush"}, "out_of_order"),
        ({"audio": {"sample_rate": 0}}, "bad_message"),
        ({"grammar": str(ROOT / "configs" / "stock" / "grid.jsgf")}, "bad_grammar"),
        ({"grammar": "public <a> = " + "(" * 500 + "go" + ")" * 500 + ";"}, "bad_grammar"),
        ({"grammar": "public <a> = " + "go " * 400_000 + ";"}, "bad_grammar"),
        ({"phrases": ["go"] * 10_001}, "bad_grammar"),
        ({"profile": "../../elsewhere"}, "bad_profile"),
    ],
    ids=["media", "flush", "rate", "path", "nesting", "size", "phrases", "profile"],
)
def test_a_bad_start_is_fatal(server, first, code):
    with server.socket() as socket:
        socket.send(first if isinstance(first, bytes) else json.dumps({"type": "start"} | first))
        assert [(error["code"], error["fatal"]) for error in rest(socket)] == [(code, True)]
    assert socket.close_code == 1008


@needs_corpus
def test_enrolment_is_stored_only_when_named(server):

    def enrolment(*last):
        for entry in entries("grid", "train", "s01")[:5]:
            yield from (Enroll(text=entry.text), *FileSource(entry.path), Flush())
        yield from last

    client = Client(server.url)
    events = list(client.stream(enrolment(SaveProfile(name=None)), grammar="grid"))
    verdicts = [event.accepted for event in events if event.type == "enrolled"]
    learned = sum(verdicts)
    assert len(verdicts) == 5
    assert learned >= 3
    (saved,) = (event for event in events if event.type == "profile_saved")
    assert (saved.name, saved.phrases, saved.benefit.words) == (None, learned, 6 * learned)
    assert server.http("GET", "/v1/profiles").json() == {"profiles": []}

    list(client.stream(enrolment(), grammar="grid", profile="Zoë B"))
    assert server.http("GET", "/v1/profiles").json() == {"profiles": ["Zoë B"]}
    stored = (server.profiles / "Zoë B.profile").stat().st_mtime_ns
    *_, saved = client.stream([SaveProfile(name="copy")], profile="Zoë B")
    assert (saved.name, saved.phrases) == ("copy", learned)
    assert (server.profiles / "Zoë B.profile").stat().st_mtime_ns == stored
    statuses = [
        server.http("DELETE", f"/v1/profiles/{n}").status_code for n in ["copy", "copy", ".x"]
    ]
    assert statuses == [200, 404, 400]


def test_uploads(server):
    def post(body, **query):
        return server.http("POST", "/v1/recognize", content=body, params=query)

    answer = post(wav(speech(DOOR) + speech(LIGHT)), **FORCED, streams="audio,video").json()
    assert answer["text"] == f"{DOOR} {LIGHT}"
    assert [final["phrase"] for final in answer["finals"]] == PHRASES
    for body, query, status, code in [
        (b"", {}, 415, "bad_media"),
        (b"plain words", {}, 415, "bad_media"),
        (wav(hiss(0.2)), {"grammar": "nonesuch"}, 400, "bad_grammar"),
        (wav(hiss(0.2)), {"sensitivity": 7}, 400, "bad_message"),
        (wav(hiss(0.2)), {"profile": "nobody"}, 400, "bad_profile"),
    ]:
        refusal = post(body, **query)
        assert (refusal.status_code, refusal.json()["code"]) == (status, code)
    form = server.http("POST", "/v1/recognize", files={"file": wav(hiss(0.2))})
    assert "raw body" in form.json()["message"]


def test_an_uploaded_playlist_cannot_read_the_servers_files(server, tmp_path):
    (tmp_path / "private.wav").write_bytes(wav(speech(DOOR)))
    playlist = (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:3,\n{tmp_path}/private.wav\n#EXT-X-ENDLIST\n"
    )
    for body in playlist, f"ffconcat version 1.0\nfile {tmp_path}/private.wav\n":
        assert server.http("POST", "/v1/recognize", content=body).status_code == 415


def vosk(server, config, sound, chunk=4001):
    with server.socket("/v1/vosk") as socket:
        socket.send(json.dumps({"config": config}))
        answers = []
        for at in range(0, len(sound), chunk):
            socket.send(sound[at : at + chunk])
            answers.append(receive(socket))
        socket.send('{"reset":1}')
        answers.append(receive(socket))
        socket.send('{ "eof" :  1 }')
        (last,) = rest(socket)
    assert socket.close_code == 1000
    return [*answers, last]


def test_vosk_answers_each_chunk_once(server):
    config = {"sample_rate": 16000.0, "phrase_list": [*PHRASES, "[unk]"], "model": "/nowhere"}
    answers = vosk(server, config, wav(speech(DOOR)))
    assert answers[0] == {"partial": ""}
    assert answers[-1] == {"text": ""}
    (result,) = (answer for answer in answers if answer.get("text"))
    assert [word["word"] for word in result["result"]] == DOOR.split()
    assert set(result["result"][0]) == {"conf", "start", "end", "word"}


def test_vosk_defaults_to_8_khz_and_gives_alternatives(server):
    sound = soxr.resample(np.frombuffer(speech(LIGHT), "<i2"), 16_000, 8000).tobytes()
    answers = vosk(server, {"phrase_list": PHRASES, "words": False, "max_alternatives": 2}, sound)
    first = next(answer["alternatives"] for answer in answers if "alternatives" in answer)
    assert len(first) <= 2
    assert (first[0]["text"], set(first[0])) == (LIGHT, {"text", "confidence"})


def test_vosk_errors_go_in_the_close_frame(server):
    with server.socket("/v1/vosk") as socket:
        socket.send("{")
        assert rest(socket) == []
    assert (socket.close_code, socket.close_reason.split(":")[0]) == (1008, "bad_json")


def test_the_page_and_what_describes_the_server(server):
    page = server.http("GET", "/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert page.headers["content-type"].startswith("text/html")
    script = server.http("GET", "/page/lipwise.js")
    assert script.headers["content-type"].startswith("text/javascript")
    for path in "/page/..%2fapp.py", "/page/%2fetc%2fpasswd", "/docs", "/openapi.json":
        assert server.http("GET", path).status_code == 404
    assert server.http("GET", "/healthz").status_code == 200
    assert server.http("GET", "/v1/info").json() == {"capture": False, "token_required": False}
    assert "public <number>" in server.http("GET", "/v1/grammars").json()["digits"]
    with server.socket("/v1/live") as socket:
        assert codes(rest(socket)) == ["no_capture"]


@pytest.mark.parametrize("path", ["/v1/stream", "/v1/live", "/v1/vosk"])
def test_foreign_pages_and_rebound_names_cannot_open_a_socket(server, path):

    for origin in "https://other.example", "null", "http://127.0.0.1:1":
        with pytest.raises(InvalidStatus, match="403"):
            server.socket(path, origin=origin).close()
    rebound = f"rebound.example:{server.port}"
    with (
        sockets.create_connection(("127.0.0.1", server.port)) as tcp,
        pytest.raises(InvalidStatus, match="403"),
    ):
        connect(f"ws://{rebound}{path}", sock=tcp, origin=f"http://{rebound}").close()
    with server.socket(path, origin=server.url) as socket:
        assert socket.response.status_code == 101
        assert "Sec-WebSocket-Extensions" not in socket.response.headers


def test_foreign_pages_and_rebound_names_cannot_make_requests(server):
    for headers, code in [
        ({"Origin": "https://other.example"}, "bad_origin"),
        ({"Host": "rebound.example"}, "bad_host"),
        ({"X-Forwarded-Host": "rebound.example"}, "bad_host"),
    ]:
        assert server.http("POST", "/v1/recognize", headers=headers).json()["code"] == code
    assert server.http("GET", "/healthz", headers={"Host": "probe"}).status_code == 200


def test_abrupt_ends_free_their_streams_and_the_metrics_count(server):
    accepted = 'lipwise_finals_total{outcome="accepted"}'
    before = server.metric(accepted)
    for _ in range(5):
        with server.stream(**FORCED) as socket:
            play(socket, speech(DOOR))
            until(socket, "final")
            assert server.metric("lipwise_streams") >= 1
            socket.socket.shutdown(sockets.SHUT_RDWR)
    wait_until(lambda: server.metric("lipwise_streams") == 0)
    assert server.metric(accepted) == before + 5
    for name in "media_seconds_total", "recognition_cpu_seconds_total", "lag_seconds_count":
        assert server.metric(f"lipwise_{name}") > 0


def test_it_listens_on_loopback_connects_nowhere_and_logs_no_words(server):
    assert texts(heard(server, packets(speech(DOOR)))) == [DOOR]
    process = psutil.Process(server.process.pid)
    ends = {c.laddr for p in [process, *process.children()] for c in p.net_connections()}
    assert ends == {("127.0.0.1", server.port)}
    entries = [json.loads(line) for line in server.log.splitlines()]
    assert {entry["level"] for entry in entries} == {"info"}
    assert "door" not in server.log


def test_the_example_and_lipwise_send(server, tmp_path):
    (tmp_path / "said.wav").write_bytes(wav(speech(LIGHT)))
    (tmp_path / "phrases.txt").write_text("\r\n".join(PHRASES), "utf-16")
    for command in (
        [sys.executable, ROOT / "examples" / "stream_file.py", "said.wav", server.url],
        [*LIPWISE, "send", "said.wav", "--url", server.url, "--grammar", "phrases.txt"],
    ):
        run = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
        )
        assert (run.returncode, run.stderr) == (0, "")
        assert run.stdout.startswith(LIGHT)


def test_a_port_in_use_is_one_line(server):
    run = subprocess.run(
        [*LIPWISE, "serve", "--port", str(server.port)], capture_output=True, text=True
    )
    assert run.returncode == 1
    assert "--port" in run.stderr
    assert run.stderr.count("\n") == 1
