"""A wheel, and an install from a git URL, work from outside the checkout with no network."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lipwise
from harness.corpus import ROOT
from harness.servers import LIPWISE, of_type, running_server
from harness.voices import speech, wav
from tests.service.test_examples import dialogue

pytestmark = pytest.mark.skipif(
    not (ROOT / ".git").exists() or not shutil.which("git"), reason="needs git"
)
UV = [sys.executable, "-m", "uv"]
# Every Python process loads this. The dependencies come from this environment, but Lipwise itself
# must come from the install, and may reach nothing but loopback.
WATCH = """
import os, sys, lipwise
site = os.path.dirname(__file__)
lipwise.__path__ = [os.path.join(site, "lipwise")]

def watch(event, arguments):
    if event == "socket.connect":
        wrong = isinstance(arguments[1], tuple) and arguments[1][0] != "127.0.0.1"
    elif event == "socket.getaddrinfo":
        wrong = arguments[0] != "127.0.0.1"
    else:
        return
    if wrong:
        with open(os.path.join(site, "faults"), "a") as faults:
            print(event, arguments, file=faults)
        raise PermissionError(event)

sys.addaudithook(watch)
"""


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def installed(source, site):
    run(*UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site, source)
    assert {path.name.split("-")[0] for path in site.glob("[!.]*")} == {"lipwise", "bin"}
    files = (path for path in site.glob("lipwise/**/*") if path.is_file())
    return {path.relative_to(site): hash(path.read_bytes()) for path in files}


def lend_kernels(site):
    """Those that earlier tests compiled. numba takes one only if its source has the same bytes."""
    for package in (site / "lipwise").iterdir():
        for own in (Path(root, package.name) for root in lipwise.__path__):
            for kernel in own.glob("**/__pycache__/*.nb[ci]"):
                copy = package / kernel.relative_to(own)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(kernel, copy)


def test_an_installed_copy_runs_the_demo_the_server_and_the_examples(tmp_path, monkeypatch):
    site, home = tmp_path / "site", tmp_path / "home"
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    run(*UV, "build", "--wheel", "--out-dir", tmp_path, tmp_path / "clone")
    (wheel,) = tmp_path.glob("*.whl")
    # The two are the same byte for byte, so only one has to run.
    assert installed(wheel, site) == installed(f"git+{ROOT.as_uri()}", tmp_path / "from-git")

    lend_kernels(site)
    (site / "sitecustomize.py").write_text(WATCH)
    (tmp_path / "said.wav").write_bytes(wav(speech("set lamp two to forty five percent")))
    home.mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PYTHONPATH", str(site))

    assert run(sys.executable, site / "bin" / "lipwise", "--version").split()[1] in wheel.name
    events = map(json.loads, run(*LIPWISE, "demo", "--json").splitlines())
    assert of_type(events, "final")[0]["text"] == "open bay three"
    flags = ["--grammar", ROOT / "examples" / "home.yaml", "--wyoming-port", 0]
    with running_server(*flags) as server:
        assert "Lipwise" in server.http("GET", "/").text
        with dialogue(server, "picking.py") as reply_to:
            assert reply_to().startswith("Go to A4")
            assert reply_to("six two").startswith("Take 15")
            assert reply_to("i have twelve") == "Picked 12 of 15 from A4."
            assert reply_to().startswith("Go to C9")
            assert reply_to("five two").startswith("Take 250")
            assert reply_to("i have two hundred and forty").startswith("Picked 240")
        with dialogue(server, "kiosk.py") as reply_to:
            assert reply_to().startswith("On the menu")
            assert reply_to("three tomato soups please") == "Serving 3 x soup."
        example = [sys.executable, ROOT / "examples" / "home_assistant.py", tmp_path / "said.wav"]
        assert run(*example, server.wyoming).startswith("HassLightSet")
    assert not (site / "faults").exists(), (site / "faults").read_text()
    # A dependency that reports usage would leave its identifier here.
    assert list(home.iterdir()) == []
