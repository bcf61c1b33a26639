"""The sample, recordings and devices, and changing between them."""

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from harness.browser import write_wav
from harness.page import FIRST_COMMAND, apply, listen
from lipwise.cli.demo import SAMPLE
from lipwise.frontends.files import read_audio
from lipwise.frontends.media import SAMPLE_RATE

MARKUP = "<img src=x id=injected>"
DOWN = "The server is down"
PLAIN_HEVC = {"x265-params": "pools=none:bframes=0:log-level=none"}


@pytest.fixture(scope="module")
def first_command():
    return read_audio(SAMPLE)[:56_000]


def record(path, samples, sound, pictures):
    with av.open(path, "w") as file:
        ears = file.add_stream(sound, 48_000, layout="mono")
        if pictures:
            options = PLAIN_HEVC if pictures == "libx265" else {}
            eyes = file.add_stream(pictures, 25, options, width=64, height=64)
            black = av.VideoFrame.from_ndarray(np.zeros((64, 64), np.uint8), "gray")
            file.mux([*eyes.encode(black), *eyes.encode()])
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = SAMPLE_RATE
        file.mux([*ears.encode(frame), *ears.encode()])
    return path


def test_the_sample_has_its_own_grammar_and_leaves_the_users(ada, page, wire, server):
    apply(page, "lights on\n")
    page.select_option("#profile", ada)
    wire.pass_media()
    page.click("#sample")
    expect(page.locator("#caption")).to_contain_text("Synthetic")
    expect(page.locator("#fused .history")).to_contain_text(FIRST_COMMAND)
    expect(page.locator("#mouth")).to_be_visible()
    page.click("#stop")
    listen(page)
    expect(page.locator("#grammar")).to_have_value("lights on\n")
    starts = [(start["grammar"], start["profile"]) for start in wire.sent("start")]
    assert starts == [("machine", None), ("lights on\n", ada)]

    loaded = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded
    assert all(url.startswith(server.url) for url in loaded)


def test_a_new_source_begins_with_no_results_and_sound_files_play(listening, wire, tmp_path):
    for stream in ("fused", "heard"):
        wire.final("old words", stream)
    write_wav(tmp_path / "quiet.wav", np.zeros(60 * SAMPLE_RATE))
    listening.set_input_files("#file", tmp_path / "quiet.wav")
    expect(listening.locator("#caption")).to_have_text("quiet.wav")
    expect(listening.locator("#words")).not_to_contain_text("old words")
    expect(listening.locator("#score")).to_be_empty()


def test_what_the_browser_cannot_decode_the_server_reads_with_the_pages_choices(
    ada, page, first_command, tmp_path
):
    # Too long for a query.
    apply(page, f"// {'-' * 100_000}\npublic <only> = {FIRST_COMMAND} {{note={MARKUP}}};")
    page.select_option("#profile", ada)
    page.evaluate("""() => {
        const send = window.fetch;
        window.fetch = (url, options) => {
            if (options.body instanceof FormData) window.profile = options.body.get("profile");
            return send(url, options);
        };
    }""")
    for name, sound, pictures, lack in [
        ("speech.au", "pcm_s16be", None, "cannot play"),
        ("ac3.mp4", "ac3", "libx264", "no sound that it can play in"),
        ("hevc.mp4", "aac", "libx265", "no picture that it can show in"),
    ]:
        page.set_input_files("#file", record(tmp_path / name, first_command, sound, pictures))
        expect(page.locator("#notice")).to_contain_text(f"{lack} {name}, so the server read it")
        expect(page.locator("#fused .history li span")).to_have_text([FIRST_COMMAND])
        expect(page.locator("#fused .facts")).to_contain_text(MARKUP)
    assert page.evaluate("profile") == ada
    expect(page.locator("#injected")).to_have_count(0)


@pytest.mark.parametrize("behind_a_proxy", [False, True])
def test_everything_says_that_the_server_is_down(page, behind_a_proxy):
    if behind_a_proxy:
        page.route("**/*", lambda route: route.fulfill(status=503, body="<h1>503</h1>"))
    else:
        page.context.set_offline(True)
    page.fill("#grammar", "lights on")
    page.click("#apply")
    expect(page.locator("#grammar-note")).to_contain_text(DOWN)
    expect(page.locator("#grammar")).to_have_attribute("aria-invalid", "false")
    for act in [
        lambda: page.click("#sample"),
        lambda: page.click("#start"),
        lambda: page.set_input_files("#file", SAMPLE),
    ]:
        act()
        expect(page.locator("#notice")).to_contain_text(DOWN)


def test_the_cards_say_when_the_connection_is_lost_and_when_it_has_stopped(listening, wire):
    states = listening.locator(".result .state")
    wire.receive("partial", text="open bay")
    wire.withhold("start")
    wire.cut()
    expect(states).to_have_text(["Connection lost. Reconnecting…"] * 2)
    expect(listening.locator("#fused .now")).to_be_empty()
    wire.sent("start", 2)
    wire.withhold()
    wire.cut()
    expect(states).to_have_text(["Listening"] * 2)
    listening.click("#stop")
    expect(states).to_have_text(["Not listening"] * 2)
    expect(listening.locator("#status")).to_have_text("Not listening")


def test_interrupted_sound_is_resumed_or_reported_and_its_times_show_the_gap(listening, wire):
    page = listening
    page.evaluate("wire.context.suspend()")
    page.wait_for_function("() => wire.context.state === 'running' && wire.times.length")

    # As Safari does during a call, and afterwards until a click.
    page.evaluate("""() => {
        wire.context.resume = () => Promise.reject(new DOMException("", "InvalidStateError"));
        return wire.context.suspend();
    }""")
    expect(page.locator("#status")).to_have_text("Paused by the browser")
    before = page.evaluate("delete wire.context.resume, wire.times.splice(0).at(-1)")
    page.click("#resume")
    expect(page.locator("#status")).to_have_text("Listening")
    page.wait_for_function("() => wire.times.length > 10")
    times = page.evaluate("wire.times")
    assert times[-1] - before - 0.04 * len(times) > 0.5
