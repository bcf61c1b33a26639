import json
import sys
import wave

import numpy as np
import pytest
from typer.testing import CliRunner

from harness.corpus import entries, needs_corpus
from lipwise.cli.main import app
from lipwise.configs.systems import load_system
from lipwise.configs.text import ConfigError
from lipwise.frontends.files import FileSource
from lipwise.frontends.media import SAMPLE_RATE, MediaError
from lipwise.models.bundle import Bundle
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Final, Weights
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.data.manifest import read_manifest
from lipwise.training.gaussian.examples import ExampleReader
from lipwise.training.gaussian.feature_cache import cached
from lipwise.training.gaussian.trainer import choose_entries, train_bundle
from lipwise.training.gaussian.word_hmms import find_spans

TUNES = {"stop": (400, 900, 1600), "go": (3000, 2200, 600), "don't": (1200, 4000, 2600)}


def whistle(path, words, rng):
    """Write a recording in which each word is three tones. Returns the words' times."""
    parts, times = [np.zeros(rng.integers(4000, 8000))], []
    for word in words:
        start = sum(map(len, parts))
        for hertz in TUNES[word]:
            steps = np.arange(rng.integers(1200, 2000))
            parts.append(0.3 * np.sin(2 * np.pi * hertz / SAMPLE_RATE * steps))
        times.append([start / SAMPLE_RATE, sum(map(len, parts)) / SAMPLE_RATE])
    samples = np.concatenate([*parts, np.zeros(5000)])
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((32767 * rng.normal(samples, 0.004)).astype("<i2").tobytes())
    return times


@pytest.fixture(scope="module")
def whistles(tmp_path_factory):
    """A manifest without word times, and the true ones."""
    folder, rng = tmp_path_factory.mktemp("whistles"), np.random.default_rng(0)
    sentences = [rng.choice(list(TUNES), 2) for _ in range(16)]
    times = [whistle(folder / f"{n}.wav", words, rng) for n, words in enumerate(sentences)]
    rows = [f"{n}.wav,{' '.join(words)}" for n, words in enumerate(sentences)]
    (folder / "manifest.csv").write_text("\n".join(["path,text", *rows]))
    return folder / "manifest.csv", times


def lipwise(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("system", ["makkook", "teissier"])
def test_a_trained_bundle_recognizes_a_new_sentence(whistles, system, tmp_path):
    trained = lipwise("train", whistles[0], "--system", system, "--out", tmp_path / "model")
    assert "sound alone" in trained.stderr
    whistle(tmp_path / "new.wav", ["go", "don't", "stop"], np.random.default_rng(1))
    heard = lipwise("recognize", tmp_path / "new.wav", "--json", "--model", tmp_path / "model")
    assert json.loads(heard.stdout)["text"] == "go don't stop"


def test_a_flat_start_finds_the_word_times(whistles):
    system = load_system("makkook").model_copy(update={"video": None})
    examples = list(map(ExampleReader(system), read_manifest(whistles[0])))
    found = np.array([example.spans for example in find_spans(examples, system)]) / 50
    assert np.abs(found - whistles[1]).mean() < 0.04


@pytest.mark.parametrize(
    ("row", "error", "advice"),
    [
        ("0.wav,go go,0.1-0.2", ConfigError, "word_times"),
        ("0.wav,go,soon", ConfigError, "word_times"),
        ("0.wav,go,300-600", ConfigError, "word_times"),
        ("0.wav,go,0.3-0.6", ConfigError, "at least 3"),
        ("missing.wav,go,", MediaError, "manifest's paths"),
    ],
)
def test_mistakes_in_a_manifest_are_explained(whistles, row, error, advice, tmp_path):
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(f"path,text,word_times\n{whistles[0].parent}/{row}\n")
    with pytest.raises(error, match=advice):
        lipwise("train", manifest, "--out", tmp_path / "model")


def test_mistakes_in_the_options_are_explained(whistles, tmp_path):
    (tmp_path / "bad.toml").write_text("method = 'makkook'\nstates = 0\n")
    for options, advice in [
        (["--system", "nobody"], "makkook, teissier"),
        (["--system", tmp_path / "bad.toml"], "states"),
        (["--noise", tmp_path], "holds no noise"),
        (["--out", tmp_path / "bad.toml"], "another --out"),
    ]:
        with pytest.raises(ConfigError, match=advice):
            lipwise("train", whistles[0], "--out", tmp_path / "model", *options)


def test_test_rows_are_left_alone(tmp_path):
    (tmp_path / "m.csv").write_text("path,text,split\na,go,train\nb,go,valid\nc,go,test\n")
    chosen = choose_entries(tmp_path / "m.csv", None, None)
    assert [[entry.path.name for entry in part] for part in chosen] == [["a"], ["b"]]


def test_the_cache_is_used_and_mended(tmp_path):
    def fetch(value):
        return cached(tmp_path, "key", lambda: [np.array(value)])[0]

    assert [fetch(1), fetch(2)] == [1, 1]
    next(tmp_path.iterdir()).write_bytes(b"PK\x03\x04 cut short")
    assert fetch(3) == 3


@needs_corpus
@pytest.mark.parametrize("name", ["makkook", "teissier"])
@pytest.mark.usefixtures("brief_sigmoid_fits")
def test_a_papers_system_fuses_live_with_each_of_its_rules(name, tmp_path):
    clips = entries("grid", "train")[:8]
    train_bundle(clips, clips[:2], load_system(name)).save(tmp_path)
    engine = Engine(bundle=Bundle.load(tmp_path))
    assert (engine.bundle.rule, len(engine.bundle.rules)) == (name, 3)
    for rule in engine.bundle.rules:
        settings = engine.settings.changed(fusion=rule, reject=False)
        recognizer = Recognizer([c.text for c in clips], engine=engine, settings=settings)
        events = list(recognizer.run(FileSource(clips[3].path)))
        assert [event.text for event in events if isinstance(event, Final)] == [clips[3].text]
        weights = np.array([list(e.weights.values()) for e in events if isinstance(e, Weights)])
        np.testing.assert_allclose(weights.sum(1), 2 if rule == "unweighted" else 1, atol=0.002)
        assert (np.ptp(weights[:, 0]) > 0) == (rule != "unweighted")


def test_without_hmmlearn_training_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "hmmlearn", None)
    result = CliRunner().invoke(app, ["train", "manifest.csv", "--out", str(tmp_path)])
    assert isinstance(result.exception, ConfigError)
    assert ".[hmm]" in str(result.exception)
