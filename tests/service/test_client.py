"""The Python client, against real servers."""

import asyncio
import json
import queue
import socket
import subprocess
import sys
import threading
import wave
from dataclasses import asdict

import numpy as np
import psutil
import pytest
import soxr
from typer.testing import CliRunner
from websockets.sync.server import serve

from harness.servers import PATIENCE, running_server, wait_until
from harness.voices import DOOR, FORCED, LIGHT, PHRASES, speech, wav
from lipwise.cli.main import app
from lipwise.frontends.media import AudioChunk, MediaError, VideoFrame
from lipwise.recognizer.events import Final, Weights
from lipwise.service.client import AsyncClient, Client
from lipwise.service.messages import Enroll, Flush, ServiceError, SetGrammar
from lipwise.service.workers.warmup import drawn_face


@pytest.fixture(scope="module")
def server():
    with running_server(token="secret") as running:
        yield running


def spoken(text, start=0.0, rate=16_000):
    samples = soxr.resample(np.frombuffer(speech(text), "<i2") / 32768, 16_000, rate)
    size = rate // 25
    return [
        AudioChunk(samples[at : at + size].astype(np.float32), rate, start + at / rate)
        for at in range(0, len(samples), size)
    ]


def finals(events):
    return [event for event in events if event.type == "final"]


def test_the_async_client_takes_an_async_source_of_media_and_commands(server):
    async def source():
        for index, chunk in enumerate(spoken(DOOR, 50, 44_100)):
            yield VideoFrame(drawn_face(index % 7), chunk.time)
            yield chunk
        yield Flush()

    async def gather():
        return [
            event async for event in AsyncClient(server.url, "secret").stream(source(), **FORCED)
        ]

    events = asyncio.run(gather())
    assert [final.text for final in finals(events)] == [DOOR]
    assert {event.type for event in events} == {"ready", "weights", "partial", "final", "flushed"}
    assert any(event.face for event in events if event.type == "weights")


def test_fatal_errors_are_raised_with_their_code(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for client, options, code in [
            (Client(server.url, "wrong"), {}, "unauthorized"),
            (Client(server.url, "secret"), {"grammar": "public <a> = (;"}, "bad_grammar"),
            (Client(f"127.0.0.1:{unused.getsockname()[1]}"), {}, "disconnected"),
        ]:
            with pytest.raises(ServiceError) as raised:
                list(client.stream([], **options))
            assert raised.value.code == code


def test_a_sources_failure_comes_after_the_words_before_it_and_cuts_the_rest(server):
    def source():
        yield from spoken(DOOR) + spoken(LIGHT, len(speech(DOOR)) / 32_000)[:30]
        raise MediaError("the tape has snapped")

    events = []
    with pytest.raises(MediaError, match="snapped"):
        events.extend(Client(server.url, "secret").stream(source(), **FORCED))
    assert [final.text for final in finals(events)] == [DOOR, ""]


def test_leaving_the_loop_ends_the_stream(server):
    events = Client(server.url, "secret").stream(iter(lambda: spoken(DOOR)[0], None))
    assert next(events).type == "ready"
    events.close()
    bearer = {"Authorization": "Bearer secret"}
    wait_until(lambda: server.metric("lipwise_streams", headers=bearer) == 0)


def test_a_server_killed_in_mid_sentence_costs_no_words_times_or_grammar(server):
    first, second = spoken(DOOR), spoken(LIGHT, len(speech(DOOR)) / 32_000)
    replaced = threading.Event()

    def source():
        yield from (SetGrammar(phrases=PHRASES), *first, *second[:30])
        replaced.wait(PATIENCE)
        yield from second[30:]

    seen = []
    with running_server() as doomed:
        events = Client(doomed.url, patience=PATIENCE).stream(source(), reject=False)
        while not (finals(seen) and seen[-1].type == "partial"):
            seen.append(next(events))
        (worker,) = doomed.workers
        doomed.process.kill()
        wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    with running_server(port=doomed.port):
        replaced.set()
        seen += events
    assert [event.code for event in seen if event.type == "error"] == ["reconnecting"]
    unbroken = finals(Client(server.url, "secret").stream(first + second, **FORCED))
    assert [final.text for final in finals(seen)] == [DOOR, LIGHT]
    assert finals(seen)[1].words[-1].end == pytest.approx(unbroken[1].words[-1].end, abs=0.15)


def test_a_dialogue_outlives_its_connection_with_no_command_invented(server, monkeypatch):
    links, connect = [], AsyncClient._connect

    async def watched(self, path):
        links.append(await connect(self, path))
        return links[-1]

    def say_until(text, kind):
        for chunk in spoken(text, len(speech(DOOR)) / 32_000 * (text == LIGHT)) if text else ():
            microphone.put(chunk)
        seen.append(next(stream))
        while seen[-1].type != kind:
            seen.append(next(stream))

    monkeypatch.setattr(AsyncClient, "_connect", watched)
    microphone, seen = queue.Queue(), []
    stream = Client(server.url, "secret").stream(iter(microphone.get, None), reject=False)
    stream.send(SetGrammar(phrases=PHRASES))
    stream.send(SetGrammar(grammar="public <a> = (;"))
    stream.send(Enroll(text=DOOR))
    say_until(DOOR, "enrolled")
    links[0].loop.call_soon_threadsafe(links[0].transport.abort)
    say_until(None, "ready")
    say_until(LIGHT, "final")
    microphone.put(None)
    seen += stream
    assert [final.text for final in finals(seen)] == [LIGHT]
    assert [e.code for e in seen if e.type == "error"] == ["bad_grammar", "reconnecting"]
    assert [event.type for event in seen].count("grammar_set") == 1


def test_one_channel_of_an_array_is_sent(server):
    array = [
        AudioChunk(np.stack([other.samples, ours.samples], 1), 16_000, ours.time)
        for other, ours in zip(spoken(LIGHT)[:-2], spoken(DOOR)[:-2], strict=False)
        if len(other.samples) == len(ours.samples)
    ]
    events = Client(server.url, "secret").stream(array, channel=2, phrases=PHRASES)
    assert [final.text for final in finals(events)] == [DOOR]


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="no option 'phrase'; did you mean phrases"):
        Client().stream([], phrase=PHRASES)


def test_a_later_servers_types_fields_and_values_do_not_stop_the_client():
    sent = [
        {"type": "ready"},
        {"type": "weather", "rain": True},
        asdict(Final("", True, 0, 1, reason="sneezed")) | {"mood": "calm"},
        asdict(Weights(1, {}, {}, {}, None, True, None, "upside_down", 0)),
    ]

    def answer(link):
        link.recv()
        for event in sent:
            link.send(json.dumps(event))
        link.recv()

    with serve(answer, "127.0.0.1", 0) as later:
        threading.Thread(target=later.serve_forever).start()
        _, final, weights = Client(f"127.0.0.1:{later.socket.getsockname()[1]}").stream([])
    assert (final.reason, final.time, weights.hint) == ("sneezed", 1, "upside_down")


def test_importing_the_client_loads_no_recognizer():
    program = "import sys, lipwise.service.client, lipwise.frontends.devices; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "websockets" in loaded
    assert not {"numba", "onnxruntime", "fastapi", "scipy"} & set(loaded)


def test_send_reads_a_grammar_as_the_other_commands_do_and_shows_its_warnings(server, tmp_path):
    (tmp_path / "phrases.txt").write_text(f"# {LIGHT}\n{DOOR}\nright\nwrite\n")
    (tmp_path / "said.wav").write_bytes(wav(speech(DOOR) + speech(LIGHT)))
    flags = [str(tmp_path / "said.wav"), "--grammar", str(tmp_path / "phrases.txt")]
    sent = CliRunner().invoke(app, ["send", *flags, "--url", server.url, "--token", "secret"])
    local = CliRunner().invoke(app, ["recognize", *flags])
    assert sent.stdout == local.stdout == DOOR + "\n", sent.stderr
    assert "warning: line 4" in sent.stderr.splitlines()[0] == local.stderr.splitlines()[0]


@pytest.mark.parametrize("command", ["recognize", "send"])
def test_keywords_and_a_reference_channel_reach_the_recognizer(server, tmp_path, command):
    user = np.frombuffer(speech("ask the computer for help", after=2), "<i2")
    prompt = np.frombuffer(speech(DOOR, after=1.5), "<i2")
    microphone = np.concatenate([prompt // 2, user])
    with wave.open(str(tmp_path / "said.wav"), "wb") as file:
        file.setparams((2, 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.stack([np.pad(prompt, (0, len(user))), microphone], 1).tobytes())
    (tmp_path / "phrases").write_text("\n".join(PHRASES))
    flags = [tmp_path / "said.wav", "--grammar", tmp_path / "phrases", "--json"]
    flags += ["--reference-channel", 1, "--keywords", "computer, fire alarm"]
    flags += ["--url", server.url, "--token", "secret"] * (command == "send")
    lines = CliRunner().invoke(app, [command, *map(str, flags)]).stdout.splitlines()
    events = list(map(json.loads, lines))
    if command == "recognize":
        events = events[0]["finals"] + events[0]["keywords"]
    said = [(e["type"], e["text"]) for e in events if e.get("text") and e["type"] != "partial"]
    assert said == [("keyword", "computer")]
