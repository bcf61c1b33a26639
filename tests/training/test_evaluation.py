import json
import math

import av
import numpy as np
import pytest
from scipy.io import wavfile
from typer.testing import CliRunner

from harness.corpus import CORPUS, needs_corpus
from harness.recordings import heard
from harness.voices import hiss, speech, wav
from lipwise.cli.main import app
from lipwise.frontends.files import FileSource
from lipwise.models.profile import Profile
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.training.evaluation.outcomes import OUTCOMES
from lipwise.training.evaluation.replay import replay, score, score_file
from lipwise.training.evaluation.statistics import effective_gain, error_rate, word_errors
from lipwise.training.noise import mix, speech_power
from tests.recognizer.test_recognizer import SAMPLE, forced


def test_snr_counts_only_frames_within_30_db_of_the_loudest():
    rng = np.random.default_rng(0)
    speech = np.repeat(np.float32([0.1, 0.001, 0.05]), 3200)
    assert speech_power(speech) == pytest.approx((0.1**2 + 0.05**2) / 2)
    added = mix(speech, rng.normal(size=999).astype(np.float32), 6, rng) - speech
    assert 10 * np.log10(speech_power(speech) / np.mean(added**2)) == pytest.approx(6, abs=0.01)


def test_error_rates_and_their_intervals():
    assert word_errors("a b c d", "a x c d e") == 2
    rate = error_rate([1, 0] * 200, [5] * 400)
    assert (rate.percent, rate.words) == (10, 2000)
    assert (rate.low, rate.high) == pytest.approx((9, 11), abs=0.2)
    assert error_rate([0] * 10, [10] * 10).high == pytest.approx(3.6, abs=0.1)


def test_effective_gain():
    audio = {-10: 80, 0: 40, 10: 10, 20: 5}
    assert effective_gain(audio, {-10: 30, 0: 5, 10: 2, 20: 2}, 50).decibels == pytest.approx(
        12, abs=0.11
    )
    assert effective_gain(audio, {-10: 90, 0: 50, 10: 20, 20: 0}, 50).decibels == pytest.approx(
        -5, abs=0.11
    )
    assert str(effective_gain(audio, dict.fromkeys(audio, 9), 50)) == "at least 20.0 dB"
    assert math.isinf(effective_gain(audio, dict.fromkeys(audio, 5), 6).decibels)


def test_cached_rows_replay_to_the_recognizers_words(tmp_path):
    engine, expected = default_engine(), heard(forced().run(FileSource(SAMPLE)))
    for _ in range(2):
        scored = score_file(engine, SAMPLE, tmp_path)
        rows = scored.hearing(engine, scored.samples)
        settings = engine.settings.changed(reject=False)
        assert heard(replay(engine, engine.compile("machine"), settings, rows)) == expected
    assert len(list(tmp_path.iterdir())) == 1


def test_a_recording_is_heard_with_its_reference_channel_cancelled(tmp_path):
    voice, played = (np.frombuffer(sound, "<i2") for sound in (speech("open the door"), hiss(9)))
    played = 100 * played[: len(voice)]
    wavfile.write(tmp_path / "a.wav", 16_000, np.column_stack([played, voice + played // 4]))
    engine = Engine(default_engine().settings.changed(reference_channel=1), default_engine().bundle)
    scored = score_file(engine, tmp_path / "a.wav")
    live = score(engine, FileSource(tmp_path / "a.wav"), ["audio"], reference_channel=1)
    np.testing.assert_allclose(scored.hearing(engine, scored.samples)[0], live[0], atol=1e-3)


def copy_beginning(source, target, seconds):
    with av.open(source) as whole, av.open(target, "w") as part:
        tracks = {track: part.add_stream_from_template(track) for track in whole.streams}
        for packet in whole.demux():
            if packet.dts is not None and packet.dts * packet.time_base < seconds:
                packet.stream = tracks[packet.stream]
                part.mux(packet)


def test_evaluate_writes_json_and_a_page_that_stands_alone(tmp_path):
    copy_beginning(SAMPLE, tmp_path / "a.mp4", seconds=3.4)
    (tmp_path / "m.csv").write_text("path,text\na.mp4,open bay 3\n")
    (tmp_path / "<i>hiss.wav").write_bytes(wav(hiss(2)))
    flags = f"--manifest {tmp_path}/m.csv --noise {tmp_path}/<i>hiss.wav --out {tmp_path}"
    run = CliRunner().invoke(app, f"evaluate {flags} --grammar machine --levels=-24,20")
    assert run.exit_code == 0, run.output
    clean, _, loud, switching, *_ = json.loads((tmp_path / "report.json").read_text())["results"]
    assert set(clean["wer"]) == {"audio", "video", "default", "makkook", "equal", "best fixed"}
    assert clean["wer"]["default"]["percent"] == 0 < loud["wer"]["audio"]["percent"]
    assert switching["condition"]["switching"]
    page = (tmp_path / "report.html").read_text()
    assert "<svg" in page
    assert "&lt;i&gt;hiss" in page
    assert not any(outside in page for outside in ("<i>", "<script", "<link", "src="))


def test_evaluate_takes_slot_columns_and_rows_that_should_be_rejected(tmp_path):
    grammar = "#JSGF V1.0; grammar g; public <go> = open the (door | window) {Thing};"
    (tmp_path / "g.jsgf").write_text(grammar)
    (tmp_path / "door.wav").write_bytes(wav(speech("open the door")))
    (tmp_path / "hiss.wav").write_bytes(wav(hiss(1)))
    rows = "Path;thing\ndoor.wav;Door\ndoor.wav;<b>window\x1b\nhiss.wav;\n"
    (tmp_path / "m.csv").write_text(rows)
    flags = f"--manifest {tmp_path}/m.csv --grammar {tmp_path}/g.jsgf --out {tmp_path}/out"
    run = CliRunner().invoke(app, f"evaluate {flags}")
    assert run.exit_code == 0, run.output
    assert run.stdout.split()[:7] == ["Commands,", "%", "trials", *OUTCOMES]
    assert "\x1b" not in run.output
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    (clean,) = report["outcomes"]
    assert [clean["commands"][outcome]["count"] for outcome in OUTCOMES] == [1, 0, 0, 1]
    assert [clean["others"][outcome]["count"] for outcome in OUTCOMES] == [0, 0, 1, 0]
    now = next(p for p in report["curves"][0]["points"] if p["sensitivity"] == 0.5)
    assert (now["right"]["count"], now["wrong"]["count"]) == (1, 1)
    assert [(c["heard"], c["accepted"]) for c in report["confusions"]] == [("door", 1)]
    assert "thing: &lt;b&gt;window" in (tmp_path / "out" / "report.html").read_text()


@needs_corpus
def test_enroll_makes_a_profile_that_recognize_takes_and_replaces_no_other_file(tmp_path):
    path, runner = tmp_path / "me", CliRunner()
    recordings = f"--manifest {CORPUS}/grid/manifest.csv --split enrol"
    enroll = f"enroll --profile {path} {recordings} --grammar grid"
    run = runner.invoke(app, enroll)
    assert "are now misread" in run.stdout
    assert Profile.load(path).phrases == 10
    clip = next((CORPUS / "grid" / "s05").iterdir())
    run = runner.invoke(app, f"recognize {clip} --profile {path} --grammar grid --no-reject")
    assert len(run.stdout.split()) == 6
    path.write_text("my notes")
    assert runner.invoke(app, enroll).exit_code == 1
    assert path.read_text() == "my notes"
