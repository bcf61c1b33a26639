"""The shipped second pass's pieces and network."""

import gzip
import shutil
from string import ascii_lowercase

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.voices import speech
from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.media import BLOCK_SAMPLES
from lipwise.models.decoding.alignment import align
from lipwise.models.grammar.lexicon import pronunciations
from lipwise.models.scorers.second_pass import SecondPassNetwork
from lipwise.models.stored import ModelError
from lipwise.recognizer.engine import default_engine


@pytest.fixture(scope="module")
def network():
    return default_engine().bundle.second_pass.network


def in_pieces(network, text):
    return [piece for w in text.split() for piece in network.pieces.spell(w, pronunciations(w))]


def log_mel(text, gain=1.0):
    samples = np.frombuffer(speech(text, 0.2, 0.2), "<i2") * np.float32(gain / 32768)
    return np.concatenate(list(map(LogMel(), samples.reshape(-1, BLOCK_SAMPLES))))


def encoded(network, text, gain=1.0):
    return network.encode(log_mel(text, gain))


@given(word=st.text(ascii_lowercase + "'", min_size=1, max_size=40))
def test_the_pieces_of_any_word_spell_it(network, word):
    pieces = network.pieces
    assert "".join(pieces.texts[alike[0]] for alike in pieces.spell(word, [])) == f" {word}"


def test_homophones_count_as_the_word(network):
    (alike,) = in_pieces(network, "two")
    assert {network.pieces.texts[piece] for piece in alike} >= {" two", " to", " too"}


def test_a_tree_scores_each_sentence_as_it_would_alone(network):
    sound = encoded(network, "open the door")
    sentences = [in_pieces(network, t) for t in ("open the door", "open the gate", "stop", "open")]
    for together, sentence in zip(network.score(sound, sentences), sentences, strict=True):
        (alone,) = network.score(sound, [sentence])
        # Eight-bit arithmetic takes its scale from all the pieces in a run.
        assert together.log_probabilities == pytest.approx(alone.log_probabilities, abs=0.6)


@pytest.mark.parametrize("gain", [1.0, 0.03])
def test_the_decoder_names_the_word_that_was_said_instead(network, gain):
    sound = encoded(network, "open the window", gain)
    wrong, right = network.score(
        sound, [in_pieces(network, t) for t in ("open the door", "open the window")]
    )
    assert network.pieces.texts[wrong.rivals[2]] == " window"
    assert wrong.leads[2] > 3
    assert right.log_probabilities.sum() > wrong.log_probabilities.sum() + 3


@pytest.mark.parametrize("gain", [1.0, 0.03])
def test_the_large_encoder_hears_the_same_words_at_the_same_times(network, gain):
    engine, heard = default_engine(), log_mel("open the window", gain)
    hmm_of, log_priors = engine.compile().hmm_of, engine.log_priors[engine.microphone]
    small, large = (
        s - log_priors for s in (network.encode(heard).states, network.large_states(heard))
    )
    right, wrong = (align(["open", "the", last], large, hmm_of) for last in ("window", "winter"))
    assert right.fit(large) > wrong.fit(large) + 5
    spans = align(["open", "the", "window"], small, hmm_of).spans
    assert np.abs(np.subtract(right.spans, spans)).max() <= 2


@pytest.mark.parametrize("name", ["encoder.onnx", "pieces.tsv.gz", "large-encoder.onnx.gz"])
@pytest.mark.parametrize("end", [b"", bytes(range(256)) * 40], ids=["cut", "garbled"])
def test_a_damaged_file_is_refused(network, tmp_path, name, end):
    shutil.copytree(network.folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1000] + end)
    damaged = SecondPassNetwork(tmp_path)
    with pytest.raises(ModelError, match="damaged"):
        (damaged.large_states if "large" in name else damaged.encode)(log_mel("stop"))


@pytest.mark.parametrize("table", [b"\xff", b"a\tAH\nb"], ids=["not text", "ragged"])
def test_pieces_that_unzip_but_cannot_be_read_are_refused(tmp_path, table):
    (tmp_path / "pieces.tsv.gz").write_bytes(gzip.compress(table))
    with pytest.raises(ModelError, match="second pass is damaged"):
        SecondPassNetwork(tmp_path).encode(log_mel("stop"))


def test_it_is_shipped_in_at_most_45_megabytes(network):
    assert sum(file.stat().st_size for file in network.folder.iterdir()) <= 45e6
