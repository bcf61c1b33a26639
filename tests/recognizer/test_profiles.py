import io
import json
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import log_softmax

from harness.corpus import ROOT, entries, needs_corpus
from harness.recordings import Take, media
from lipwise.models import bundle, profile
from lipwise.models.adaptation.examples import REST, Example, with_examples
from lipwise.models.adaptation.ownership import Owner
from lipwise.models.bundle import Bundle
from lipwise.models.decoding.alignment import align
from lipwise.models.grammar.phones import PHONE_STATES
from lipwise.models.profile import Profile, ProfileFolder, rounded
from lipwise.models.scorers.lip_layers import (
    Convolutions,
    LipLayers,
    StreamingLayers,
    log_posteriors,
)
from lipwise.models.scorers.network import NetworkScorer
from lipwise.models.scorers.rows import Rows
from lipwise.models.stored import ModelError
from lipwise.recognizer.engine import Engine, default_engine
from lipwise.recognizer.learning.learner import Learner
from lipwise.recognizer.recognizer import Recognizer
from lipwise.training.evaluation.replay import score

# Enrolled by b969fc1 from the first six clips of GRID's s05, with the mouth turned upside down:
# the lip network was trained on that face as it is.
RELEASED = ROOT / "tests" / "data" / "format-2.profile"


def lips():
    return default_engine().bundle.streams[1].scorer


@pytest.mark.parametrize("kind", [LipLayers, StreamingLayers])
def test_the_numpy_layers_give_the_networks_scores(kind):
    scorer = lips()
    score, layers = scorer.start(), kind(scorer.layers, scorer.convolutions)
    memory, rng = layers.memory(), np.random.default_rng(0)
    for _ in range(10):
        rows = score(rng.normal(120, 30, (2, 24, 32)).astype(np.float32))
        logits, _ = layers.forward(rows[:, 81:].reshape(2, -1), memory)
        # The network's matrices are rounded to seven bits.
        assert np.abs(log_posteriors(logits) - scorer.log_priors - rows[:, :79]).mean() < 0.15


@pytest.mark.parametrize("name", ["project", "temporal0", "temporal1", "temporal2"])
@pytest.mark.parametrize("normalised", [False, True])
def test_gradients_equal_finite_differences(name, normalised):
    rng, plan = np.random.default_rng(1), Convolutions(dilations=(1, 4, 1), normalised=normalised)
    shapes = dict(zip(plan.layer_names, [(7, 4), (13, 4), (13, 4), (13, 4), (5, 158)], strict=True))
    weights = {key: rng.normal(0, 0.4, shape) for key, shape in shapes.items()}
    features, states = rng.normal(size=(9, 6)), rng.integers(79, size=18)
    direction, offsets = rng.normal(size=shapes[name]), rng.normal(size=79)

    def loss(step):
        layers = LipLayers(weights | {name: weights[name] + step * direction}, plan)
        logits, _ = layers.forward(features, layers.memory())
        return -log_softmax(logits + offsets, axis=1)[np.arange(18), states].sum()

    gradients = LipLayers(weights, plan).gradients(features, np.eye(79)[states], offsets)
    slope = (gradients[name] * direction).sum()
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-4)


def test_a_phone_that_the_lips_never_saw_scores_with_its_viseme():
    logits = np.full((1, 79), -30, np.float32)
    logits[0, PHONE_STATES["JH"][0]] = 0
    scores = log_posteriors(logits)[0] - lips().log_priors
    assert scores[PHONE_STATES["ZH"][0]] > 2 > 0 > scores[PHONE_STATES["M"][0]]


def test_a_profile_is_private_and_opens_whole(tmp_path):
    path, arrays = tmp_path / "new" / "me", {"project": np.float16([[1, 2]])}
    Profile("abc", 3, arrays).save(path)
    opened = Profile.load(path)
    assert (opened.network, opened.phrases, opened.arrays["project"].tolist()) == (
        "abc",
        3,
        [[1, 2]],
    )
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(ModelError, match="another model"):
        Recognizer(profile=opened)


def test_a_released_profile_opens_whole():
    stored = Profile.load(RELEASED)
    again = Recognizer(profile=stored).profile()
    assert (again.network, again.phrases) == (stored.network, 6)
    assert len(stored.arrays) == 6
    assert all(np.array_equal(again.arrays[name], stored.arrays[name]) for name in stored.arrays)


@needs_corpus
def test_a_released_profile_keeps_its_benefit():
    """The benefit is the lips' log-likelihood per frame of speech, on the owner's other clips."""
    engine, gains = default_engine(), []
    for entry in entries("grid", "faces", "s05")[6:9]:
        take = Take.of(entry)
        take = take.showing([np.vstack([p[:190], p[234:189:-1], p[235:]]) for p in take.pictures])
        audio, video = map(
            Rows, score(engine, media([take]), ["audio", "video"]), engine.layouts, strict=True
        )
        states = align(take.text.split(), audio["scores"], engine.compile("grid").hmm_of).classes
        spoken = np.flatnonzero(states), states[states > 0]
        before = video["scores"][spoken]
        seen = Rows(video.values[: np.flatnonzero(video.present)[-1]], video.columns)
        Learner(engine, Profile.load(RELEASED)).adapt_lips(seen)
        gains += list(video["scores"][spoken] - before)
    assert np.mean(gains) > 0.35  # b969fc1 gains 0.36


def test_a_profile_gets_the_retired_lips_that_it_was_made_for(tmp_path):
    """New lip weights must keep the old among the bundle's `retired`; see docs/model.md."""
    shipped, stored = default_engine().bundle, Profile.load(RELEASED)
    audio, video = shipped.streams
    # An empty `doc_string` at the graph's end gives the same network another fingerprint.
    fields = {name: getattr(video.scorer, name) for name in NetworkScorer.model_fields}
    newer = NetworkScorer(**fields | {"graph": video.scorer.graph + b"\x32\x00"})
    streams = [audio, video.model_copy(update={"scorer": newer})]
    with pytest.raises(ModelError, match="enroll` again"):
        Recognizer(
            engine=Engine(bundle=shipped.model_copy(update={"streams": streams})), profile=stored
        )
    (tmp_path / "phrases.txt").write_text("open bay three\n")
    engine = Engine(
        default_engine().settings.changed(grammar=str(tmp_path / "phrases.txt")),
        shipped.model_copy(update={"streams": streams, "retired": [video]}),
    )
    (tmp_path / "phrases.txt").unlink()
    recognizer = Recognizer(engine=engine, profile=stored)
    assert recognizer.profile().network == stored.network != newer.fingerprint
    assert set(recognizer.prompts()) == {"open bay three"}


def test_being_killed_while_saving_leaves_the_old_profile_whole(tmp_path):
    path = tmp_path / "me.profile"
    Profile("old", 1, {}).save(path)
    script = (
        "import os, pathlib, sys; from lipwise.models.profile import Profile;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "Profile('new', 2, {}).save(pathlib.Path(sys.argv[1]))"
    )
    assert subprocess.run([sys.executable, "-P", "-c", script, path]).returncode == -signal.SIGKILL
    assert Profile.load(path).network == "old"
    assert ProfileFolder(tmp_path).names() == ["me"]


@pytest.mark.parametrize(
    "name", ["../up", "/etc/x", "a/b", "a\\b", "", ".", "x\n", "<b>", "x" * 65]
)
def test_a_name_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(ModelError):
        ProfileFolder(tmp_path).path(name)


def test_damaged_and_newer_files_are_refused_in_one_line(tmp_path, monkeypatch):
    for content in (b"", b"PK\x03\x04 broken", b"just text"):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(ModelError, match="not a profile"):
            Profile.load(tmp_path / "bad")
    with pytest.raises(ModelError, match="not a model bundle"):
        Bundle.load(tmp_path)
    Profile("abc", 1, {}).save(tmp_path / "newer")
    monkeypatch.setattr(profile, "FORMAT_VERSION", 0)
    monkeypatch.setattr(bundle, "FORMAT_VERSION", 0)
    for load in (lambda: Profile.load(tmp_path / "newer"), Bundle.load):
        with pytest.raises(ModelError, match="newer Lipwise"):
            load()


def full_profile():
    rng = np.random.default_rng(0)
    examples = tuple(Example.of(w, rng.normal(size=(12, 192))) for w in ("größe", "two", REST))
    owner = Owner(tuple(rng.integers(16, size=(2, 384), dtype=np.uint8)))
    return Profile(lips().fingerprint, 5, {"voice": np.eye(79)}, examples, owner, 2)


def test_examples_and_the_owner_are_stored_whole(tmp_path):
    (saved := full_profile()).save(tmp_path / "me")
    opened = Profile.load(tmp_path / "me")
    assert (opened.phrases, opened.unseen_phrases, list(opened.arrays)) == (5, 2, ["voice"])
    assert np.array_equal(opened.owner.looks, saved.owner.looks)
    for one, other in zip(opened.examples, saved.examples, strict=True):
        assert one.word == other.word
        assert np.array_equal(one.ticks, other.ticks)


def test_any_damage_to_a_profile_is_refused_in_one_line_or_is_harmless(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "me"
    full_profile().save(path)
    whole, refused = path.read_bytes(), 0
    for at in rng.integers(len(whole), size=150):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :]
        for content in (whole[:at], flipped):
            path.write_bytes(content)
            try:
                opened = Profile.load(path)
            except ModelError:
                refused += 1
            else:
                assert (len(opened.examples), len(opened.owner.looks)) == (3, 2)
                assert np.array_equal(opened.arrays["voice"], np.eye(79))
    assert refused > 250


@pytest.mark.parametrize(
    "change",
    [
        {"format_version": "three"},
        {"phrases": -1},
        {"voice": np.full((79, 79), np.nan)},
        {"voice": "text"},
        {"example_lengths": [12, 12, 11]},
        {"example_lengths": [1, 23, 12]},
        {"example_ticks": np.zeros((36, 192))},
        {"owner": np.zeros(96, np.uint8)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_profile_with_impossible_contents_is_refused(tmp_path, change):
    full_profile().save(tmp_path / "me")
    np.savez(tmp_path / "changed.npz", **dict(np.load(tmp_path / "me")) | change)
    with pytest.raises(ModelError, match="damaged"):
        Profile.load(tmp_path / "changed.npz")


def test_the_largest_profile_is_under_five_megabytes(tmp_path):
    rng = np.random.default_rng(0)
    noise = (Example.of(f"word{n // 5}", rng.normal(0, 4, (20, 192))) for n in range(2000))
    arrays = rounded({name: rng.normal(0, 0.1, x.shape) for name, x in lips().layers.items()})
    Profile("abc", 2000, arrays, with_examples((), noise)).save(tmp_path / "me")
    assert 3e6 < (tmp_path / "me").stat().st_size < 5e6


def test_a_bundle_is_saved_as_it_was_loaded(tmp_path):
    default_engine().bundle.save(tmp_path)
    assert json.loads((tmp_path / "bundle.json").read_text())["format_version"] == 3
    for file in bundle.SHIPPED.rglob("*.*"):
        assert (tmp_path / file.relative_to(bundle.SHIPPED)).read_bytes() == file.read_bytes()


def tuned(scorer):
    """As in bundles of format 2, whose audio scorer had some weights in a file of their own."""
    weights = io.BytesIO()
    np.savez(weights, **{"net.place": np.zeros(384, np.float32)})
    given = {"graph": scorer.graph, "delay": scorer.delay, "log_priors": scorer.log_priors}
    return NetworkScorer(**given, tuned=weights.getvalue())


def test_tuned_weights_take_the_place_of_the_graphs_own():
    plain = default_engine().bundle.streams[0].scorer
    block = np.random.default_rng(0).normal(0, 0.3, (4, 160)).astype(np.float32)
    assert np.abs(tuned(plain).start()(block) - plain.start()(block)).mean() > 0.1


@pytest.mark.parametrize("name", ["audio.npz", "audio.onnx"])
def test_a_bundle_whose_weights_are_cut_short_or_missing_is_refused(tmp_path, name):
    shipped = default_engine().bundle
    audio, *others = shipped.streams
    streams = [audio.model_copy(update={"scorer": tuned(audio.scorer)}), *others]
    shipped.model_copy(update={"streams": streams}).save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:500])
    with pytest.raises(ModelError, match="damaged"):
        Engine(bundle=Bundle.load(tmp_path))
    (tmp_path / name).unlink()
    with pytest.raises(ModelError, match=name):
        Bundle.load(tmp_path)
