import re

import numpy as np
import pytest

from harness.corpus import CORPUS, entries, needs_corpus
from lipwise.configs.systems import load_system
from lipwise.frontends.media import BLOCK_SAMPLES, SAMPLE_RATE
from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.recognizer.engine import default_engine
from lipwise.training.papers import common, makkook, teissier
from lipwise.training.papers.isolated_words import DIGITS
from lipwise.training.papers.reliability_study import Trial, study
from lipwise.training.papers.vowels import Vowels, cut_vowels


def test_accuracy_counts_only_the_tests_that_were_made():
    rate = common.accuracy(np.array([[1, 0, np.nan], [1, np.nan, 1]]))
    assert (rate.percent, rate.words) == (75, 4)
    assert rate.low < 75 < rate.high


def test_context_lets_the_lips_take_over_from_synthetic_vowels(tmp_path):
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(3), 40)
    formants = np.array([[300, 2300], [700, 1200], [350, 800]])[classes]
    phases = 2 * np.pi / SAMPLE_RATE * rng.normal(formants, 20)[..., None] * range(BLOCK_SAMPLES)
    blocks = rng.normal(0.2 * np.sin(phases).sum(axis=1), 0.003).astype(np.float32)
    lips = rng.normal(np.eye(3)[classes], 0.4).astype(np.float32)
    vowels = Vowels(["IY", "AA", "UW"], classes, blocks, lips)
    results = teissier.measure(vowels, load_system("teissier"), partitions=1)
    right = {key: np.nanmean(tests) for key, tests in results.right.items()}
    for front_end in ("PCA", "CCA"):
        video = right[front_end, "video", -24]
        assert right[front_end, "audio", np.inf] > 0.95 > video
        assert right[front_end, "audio", -24] < 0.7
        assert right[front_end, "given context", -24] > video - 0.05
        clean, noisy = (results.alphas[front_end, "estimated context", s] for s in (np.inf, -12))
        assert min(clean) > max(noisy) + 0.2
    assert "60 tests in each cell" in teissier.report(vowels, results, tmp_path)
    assert len(list(tmp_path.glob("teissier-?.png"))) == 3


@needs_corpus
def test_vowels_are_cut_from_the_loud_parts_of_sentences():
    pytest.importorskip("pocketsphinx")
    vowels = cut_vowels(entries("grid", "train")[:8], 2, 4, load_system("teissier"), None)
    assert np.bincount(vowels.classes).tolist() == [4, 4]
    assert vowels.blocks.std(axis=1).min() > 0.03
    assert (vowels.lips > 0).all()


@needs_corpus
@pytest.mark.usefixtures("brief_sigmoid_fits")
def test_makkooks_experiment_on_a_small_corpus(tmp_path):
    clips, rows = entries("grid", "train"), ["path,speaker,split,text,word_times"]
    for digit in DIGITS:
        saying = [clip for clip in clips if digit in clip.text.split()]
        for clip, split in zip(saying, ["train"] * 3 + ["valid", "test"], strict=False):
            rows.append(f"{clip.path},s01,{split},{clip.text},{clip.extra['word_times']}")
    for folder in ("grid", "noise/train", "noise/test"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "grid/manifest.csv").write_text("\n".join(rows))
    for split, noise in (("train", "city.opus"), ("test", "rain.opus")):
        (tmp_path / "noise" / split / noise).write_bytes(
            (CORPUS / "noise/train" / noise).read_bytes()
        )
    report = makkook.run(tmp_path, tmp_path, None)
    clean, noisy = (
        list(map(float, re.findall(r"\| ([\d.]+) \(", re.search(f"\n(. {level}.*)", report)[1])))
        for level in ("clean", "-12 dB")
    )
    assert clean[0] >= 80 > 50 >= noisy[0]
    assert clean[1] == noisy[1] > 30
    assert "| L of words, calibrated |" in report
    assert len(list(tmp_path.glob("makkook-?.png"))) == 2


def test_the_study_credits_a_measure_that_tells_when_the_sound_is_to_be_trusted():
    """In noise the sound is as sure as ever, of a word at random."""
    engine, words, rng = default_engine(), ["go", "up"], np.random.default_rng(0)

    def scores(word, noise):
        said = np.repeat(engine.compile(words).hmm_of(word).classes, 2)
        return rng.normal(3 * np.eye(STATE_COUNT)[said], noise).astype(np.float32)

    trials = []
    for token, word in enumerate(words * 20):
        lips = scores(word, 4)
        for snr, heard in ((np.inf, word), (-12, rng.choice(words))):
            trials.append(Trial(token, word, snr, [scores(heard, 0.5), lips]))
    rules, _ = study(engine, words, [(trials[:40], trials[40:])])
    noisy, clean = re.search(r"The true SNR, raw .* ([\d.]+) to ([\d.]+)", rules).groups()
    assert float(noisy) < 0.4 < 0.6 < float(clean)
