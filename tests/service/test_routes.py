"""Uploads, vosk, the page and the guards, against a server with the default settings."""

import json
import socket as sockets
import subprocess
import sys

import psutil
import pytest
import yaml
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from harness.corpus import ROOT
from harness.servers import (
    LIPWISE,
    PATIENCE,
    rest,
    until,
    wait_until,
)
from harness.voices import (
    DOOR,
    FORCED,
    LIGHT,
    PHRASES,
    codes,
    hiss,
    play,
    speech,
    texts,
    wav,
)
from lipwise.configs.settings import load_settings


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


def test_a_form_carries_a_long_phrase_list(server):
    phrases = [*PHRASES, *(f"show the shelf with {number} boxes on it" for number in range(2500))]
    files = {"file": wav(speech(LIGHT))}
    answer = server.http("POST", "/v1/recognize", files=files, data={"phrases": phrases})
    assert answer.json()["text"] == LIGHT
    misnamed = server.http("POST", "/v1/recognize", files={"clip": wav(hiss(0.2))})
    assert "named 'file'" in misnamed.json()["message"]


def test_an_uploaded_playlist_cannot_read_the_servers_files(server, tmp_path):
    (tmp_path / "private.wav").write_bytes(wav(speech(DOOR)))
    playlist = (
        f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:3,\n{tmp_path}/private.wav\n#EXT-X-ENDLIST\n"
    )
    for body in playlist, f"ffconcat version 1.0\nfile {tmp_path}/private.wav\n":
        assert server.http("POST", "/v1/recognize", content=body).status_code == 415


def test_an_abandoned_upload_is_stopped(server):
    def worker_cpu():
        (worker,) = server.workers
        return sum(worker.cpu_times()[:2])

    body = wav(speech(DOOR) * 600)
    with sockets.create_connection(("127.0.0.1", server.port)) as tcp:
        head = f"POST /v1/recognize HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        before = worker_cpu()
        tcp.sendall(f"{head}\r\n\r\n".encode() + body)
        wait_until(lambda: worker_cpu() > before + 0.5)
    # A worker takes uploads in turn, so this one would wait for all 25 minutes of that one.
    answer = server.http("POST", "/v1/recognize", content=wav(speech(DOOR)), params=FORCED)
    assert answer.json()["text"] == DOOR
    assert worker_cpu() < before + 3


@pytest.mark.skipif(sys.platform != "linux", reason="process metrics come from /proc")
def test_the_process_metrics_count_the_workers(server):
    own = psutil.Process(server.process.pid)
    (worker,) = server.workers
    cpu = sum(own.cpu_times()[:2]) + sum(worker.cpu_times()[:2])
    memory = own.memory_info().rss + worker.memory_info().rss
    assert server.metric("process_cpu_seconds_total") == pytest.approx(cpu, abs=0.2)
    assert server.metric("process_resident_memory_bytes") == pytest.approx(memory, rel=0.1)


def test_the_ingress_allows_what_the_server_does():
    limits = load_settings().server
    objects = yaml.safe_load_all((ROOT / "docker" / "kubernetes.yaml").read_text())
    (ingress,) = (found["metadata"] for found in objects if found["kind"] == "Ingress")
    nginx = {name.partition("/")[2]: value for name, value in ingress["annotations"].items()}
    assert nginx["proxy-body-size"] == f"{limits.max_upload_bytes // 2**20}m"
    assert int(nginx["proxy-read-timeout"]) > limits.idle_seconds < int(nginx["proxy-send-timeout"])
    assert nginx["proxy-request-buffering"] == "off"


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


@pytest.mark.parametrize("path", ["/v1/stream", "/v1/live", "/v1/vosk", "/"])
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
    with server.stream(**FORCED) as socket:
        play(socket, speech(DOOR))
        assert texts(until(socket, "final")) == [DOOR]
    process = psutil.Process(server.process.pid)
    ends = {c.laddr for p in [process, *process.children(True)] for c in p.net_connections()}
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
