"""Real servers on loopback, for the tests and the benchmarks."""

import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

LIPWISE = [sys.executable, "-P", "-c", "from lipwise.cli.main import main; main()"]
# Generous: the first start compiles the kernels, and the machine may be busy.
PATIENCE = 120


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    folder: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def workers(self):
        """Without the template that they may be forked from."""
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        return [process for process in descendants if not process.children()]

    @property
    def profiles(self):
        return self.folder / "profiles"

    @property
    def wyoming(self):
        return re.search(r"tcp://\S+", self.output)[0]

    @property
    def output(self):
        return (self.folder / "output").read_text()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def http(self, method, path, **options):
        # Loading certificates for plain HTTP would cost more than the request.
        usual = {"timeout": PATIENCE, "trust_env": False, "verify": False}
        return httpx.request(method, self.url + path, **usual | options)

    def socket(self, path="/v1/stream", **options):
        usual = {"proxy": None, "open_timeout": PATIENCE, "ping_interval": None, "max_queue": None}
        return connect(f"ws://127.0.0.1:{self.port}{path}", **usual | options)

    @contextmanager
    def stream(self, **start):
        """A socket on /v1/stream that has been told `ready`."""
        with self.socket() as socket:
            send(socket, "start", **start)
            first = receive(socket)
            assert first["type"] == "ready", first
            yield socket

    def metric(self, name, **options):
        text = self.http("GET", "/metrics", **options).text
        found = re.search(rf"^{re.escape(name)} (\S+)$", text, re.M)
        return float(found[1]) if found else 0.0


@contextmanager
def running_server(*flags, environment=None, stdin=None, **settings):
    """`lipwise serve FLAGS` on a free port. `settings` are those of [server]."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A busy test machine must not look like overload, unless a test asks for that.
        usual = {"port": 0, "workers": 1, "profiles": folder / "profiles", "overload_lag": 60}
        variables = {k: v for k, v in os.environ.items() if not k.startswith("LIPWISE_SERVER")}
        for key, value in (usual | settings).items():
            variables[f"LIPWISE_SERVER__{key.upper()}"] = (
                json.dumps(value) if isinstance(value, list) else str(value)
            )
        with open(folder / "output", "w") as output, open(folder / "log", "w") as log:
            process = subprocess.Popen(
                [*LIPWISE, "serve", *map(str, flags)],
                env=variables | (environment or {}),
                stdin=stdin,
                stdout=output,
                stderr=log,
            )
        server = Server(process, 0, folder)
        try:
            wait_until(lambda: "ready at" in server.output or process.poll() is not None)
            assert process.poll() is None, server.log
            server.port = int(re.search(r"ready at .*:(\d+)/", server.output)[1])
            yield server
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def wait_until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def packet(kind, captured, payload):
    return struct.pack("<Bd", kind, captured) + payload


def send(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def receive(socket):
    return json.loads(socket.recv(PATIENCE))


def until(socket, kind):
    """The events up to and including the next of type `kind`."""
    events = [receive(socket)]
    while events[-1]["type"] != kind:
        events.append(receive(socket))
    return events


def rest(socket):
    """The events until the server closes."""
    events = []
    try:
        while True:
            events.append(receive(socket))
    except ConnectionClosed:
        return events


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]
