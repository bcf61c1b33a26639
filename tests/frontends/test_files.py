"""Files as people really save them."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
import soxr
from typer.testing import CliRunner

from harness.recordings import heard
from lipwise.cli.main import app
from lipwise.configs.settings import load_settings
from lipwise.configs.text import ConfigError
from lipwise.frontends.files import FileSource
from lipwise.frontends.media import MediaError, VideoFrame
from lipwise.recognizer.engine import default_engine
from lipwise.training.data.manifest import read_manifest
from tests.recognizer.test_recognizer import forced, sample, stream, weights


def write(
    path, audio=None, video=None, rate=16_000, gain=1.0, stereo=False, turned=False, **options
):
    sound, pictures = sample()
    with av.open(str(path), "w", options=options) as file:
        layout = "stereo" if stereo else "mono"
        ears = audio and file.add_stream(audio, rate, layout=layout)
        if video:
            eyes = file.add_stream(video, 25)
            shown = [np.rot90(f.image, -turned) for f in pictures]
            eyes.codec_context.height, eyes.codec_context.width = shown[0].shape
            eyes.codec_context.time_base = Fraction(1, 1000)
            if turned:
                eyes.set_display_rotation(90)
            # Leaving some out makes the frame rate variable.
            for number in (n for n in range(len(shown)) if n % 7 not in (2, 3)):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(shown[number]), "gray")
                frame.pts, frame.time_base = round(pictures[number].time * 1000), Fraction(1, 1000)
                file.mux(eyes.encode(frame))
            file.mux(eyes.encode())
        if ears:
            channel = soxr.resample(sound * np.float32(gain), 16_000, rate)
            frame = av.AudioFrame.from_ndarray(
                np.stack([channel * 0] * stereo + [channel]), "fltp", layout
            )
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*ears.encode(frame), *ears.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", {"audio": "pcm_mulaw", "rate": 8000}),
        ("a.wav", {"audio": "pcm_s24le", "rate": 96_000, "stereo": True}),
        ("a.wav", {"audio": "pcm_s16le", "gain": 0.01}),
        ("a: b.MP3", {"audio": "libmp3lame", "rate": 44_100}),
        ("a.flac", {"audio": "flac", "rate": 22_050}),
        ("a.mp4", {"audio": "aac", "video": "libx264", "rate": 48_000, "turned": True}),
        ("a.mov", {"audio": "pcm_s16le", "video": "mpeg4"}),
        ("a.mkv", {"audio": "flac", "video": "libx264"}),
        ("a.webm", {"audio": "libopus", "video": "libvpx", "rate": 48_000, "live": "1"}),
    ],
)
def test_ordinary_media_give_the_same_words(tmp_path, name, options):
    source = FileSource(write(tmp_path / name, **options))
    events = list(forced().run(source))
    assert heard(events) == heard(forced().run(stream()))
    assert np.mean([event.face for event in weights(events)]) == pytest.approx(
        int("video" in options), abs=0.1
    )
    for picture in [item.image for item in source if isinstance(item, VideoFrame)][:1]:
        assert np.corrcoef(picture.ravel(), sample()[1][0].image.ravel())[0, 1] > 0.98


def test_one_unreadable_file_does_not_lose_the_batch(tmp_path):
    (tmp_path / "junk.wav").write_bytes(b"junk" * 99)
    good, silent = write(tmp_path / "a.flac", "flac"), write(tmp_path / "b.mp4", video="libx264")
    files = list(map(str, [tmp_path / "junk.wav", good, tmp_path / "gone.wav", silent]))
    run = CliRunner().invoke(
        app, ["recognize", "--json", "--no-reject", "--grammar", "machine", *files]
    )
    lines = [json.loads(line) for line in run.stdout.splitlines()]
    assert [line["path"] for line in lines] == files
    assert [bool(line["text"]) for line in lines] == [False, True, False, True]
    assert "no such file" in lines[2]["error"]
    assert "lips alone" in run.stderr
    assert run.exit_code == 1


def test_a_name_is_never_taken_for_an_address():
    with pytest.raises(MediaError, match="no such file"):
        list(FileSource("data:audio/wav;base64,AAAA"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_files_in_any_usual_encoding(tmp_path, encoding, line_end):
    def saved(name, text):
        (tmp_path / name).write_bytes(text.replace("\n", line_end).encode(encoding))
        return tmp_path / name

    engine = default_engine()
    for text in (
        "# Doors\nOpen the café\n\n  stop \n",
        "#JSGF V1.0;\n// é\npublic <a> = Open the café | stop;\n",
    ):
        assert engine.compile_file(saved("g", text)).graph.words[2:] == [
            "open",
            "stop",
            "the",
            "cafe",
        ]
    settings = load_settings(saved("s.toml", '[recognizer]\nwake = "héy"\n'))
    assert settings.recognizer.wake == "héy"
    assert read_manifest(saved("m.csv", "path,text\nzoë.wav,Go!\n"))[0].path.name == "zoë.wav"


@pytest.mark.parametrize(
    "text",
    [
        'path,text,split\nclips/a.wav,"Bay 12, open",train\n',
        "My recordings\n\n Path ; TEXT ; Split \n;;\nclips\\a.wav;Bay 12, open; Train\n\n",
        "sep=\t\nsplit\tnotes\ttext\tpath\t\ntrain\t\tbay twelve open\tclips/a.wav\t\n",
    ],
)
def test_manifests_from_spreadsheets(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    (entry,) = read_manifest(tmp_path / "m.csv", "TRAIN")
    assert (entry.path, entry.text) == (tmp_path / "clips" / "a.wav", "bay twelve open")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("file,words\na.wav,go\n", "no header"),
        ("path,text\na.wav,bay 12, open\n", "line 2: has 3 cells"),
        ("path,text,split\na.wav,go,train\n", "its splits: train"),
    ],
)
def test_an_ambiguous_manifest_names_the_cause(tmp_path, text, complaint):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(ConfigError, match=complaint):
        read_manifest(tmp_path / "m.csv", "test")


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text(
        "[recognizer]\nsensitivity = 0.1\npause_open = 2\nlearn = false\n"
    )
    monkeypatch.setenv("LIPWISE_RECOGNIZER__SENSITIVITY", "0.2")
    monkeypatch.setenv("LIPWISE_RECOGNIZER__PAUSE_OPEN", "3")
    found = load_settings(
        tmp_path / "s.toml", recognizer={"sensitivity": 0.3, "wake": None}
    ).recognizer
    assert (found.sensitivity, found.pause_open, found.learn) == (0.3, 3, False)
    with pytest.raises(ConfigError, match=r"recognizer\.sensitivty"):
        load_settings(recognizer={"sensitivty": 1})
