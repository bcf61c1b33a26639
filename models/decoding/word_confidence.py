"""Confidence features of each word after a second pass: was something else said in its place?

The decoder names the word that it would rather have heard, in or out of the grammar. It is a
language model too, so that rival is weighed against what the decoder expects without the sound,
and is aligned with the frames: a real near miss also fits those better.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from lipwise.models.decoding.alignment import Alignment, align
from lipwise.models.decoding.confidence import Calibration
from lipwise.models.decoding.units import WordHmm
from lipwise.models.grammar.lexicon import Pronunciation, is_listed, pronunciations
from lipwise.models.scorers.second_pass import PieceScores
from lipwise.models.scorers.word_pieces import END, PROMPT, Equivalents, WordPieces
from lipwise.models.stored import Floats, Stored

_MOST_RIVALS, _HOPELESS_LEAD, _HOPELESS_GAIN = 6, -3.0, -30.0
_LEAST_LEAD = -12.0
# How much of the decoder's own expectation is taken out of its scores; chosen on `valid`.
_LANGUAGE_MODEL_SHARE = 0.5
_TEENS = {f"{stem}teen": f"{stem}ty" for stem in ("thir", "fif", "six", "seven", "eigh", "nine")}
_TEENS["fourteen"] = "forty"
_TWINS = _TEENS | {ten: teen for teen, ten in _TEENS.items()}
_UNITS = {"one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}
# The log-odds on the twin that the grammar has, before either is heard; and what the other's lead
# is worth, by the decoder and by the frames.
_GRAMMARS_FAVOUR, _DECODER_WEIGHT, _FRAMES_WEIGHT = 0.6, 0.3, 0.4
# The networks hear a ten in a teen far more often than the reverse.
_TEENS_FAVOUR = 1.1
# A word whose wording does not count may still have swallowed one that does.
_FREE_WORDS_SHARE = 0.5


@dataclass(frozen=True)
class Spelled:
    """A sentence in pieces. `word_of` numbers each piece's word, and `known` says whether the
    decoder could know its spelling. Both have a last entry for the sentence's end.
    """

    words: list[str]
    pieces: list[Equivalents]
    word_of: list[int]
    known: np.ndarray


def spell(
    sentences: list[list[str]], pieces: WordPieces, own: Mapping[str, list[Pronunciation]]
) -> list[Spelled]:
    """`own` is the pronunciations that a grammar gives."""
    words = {word for sentence in sentences for word in sentence}
    spellings = {w: pieces.spell(w, own.get(w) or pronunciations(w)) for w in words}
    known = {word: word not in own and is_listed(word) for word in words}
    spelled = []
    for sentence in sentences:
        word_of = [number for number, word in enumerate(sentence) for _ in spellings[word]]
        in_pieces: list[Equivalents] = [alike for word in sentence for alike in spellings[word]]
        knowable = np.array([*(known[sentence[number]] for number in word_of), True])
        spelled.append(Spelled(sentence, in_pieces, [*word_of, len(sentence)], knowable))
    return spelled


@dataclass(frozen=True)
class AlignedSentence:
    words: list[str]
    frames: Floats
    alignment: Alignment
    hmm_of: Callable[[str], WordHmm]
    word_penalty: float

    def gain(self, at: int, word: str) -> float:
        """How much better the frames fit with `word` before or instead of word `at`; or, if
        `word` is empty, with the sentence ending before that.
        """
        words, spans = self.words, self.alignment.spans
        low, high = max(at - 1, 0), at + 2 if word else len(words)
        start = spans[low][0] if at else 0
        stop = spans[high][0] if high < len(words) else len(self.frames)
        before, after = words[low:at], words[at:high]
        rivals = [[*before, word, *after], [*before, word, *after[1:]]] if word else [before]
        if after[1:2] == [word]:
            rivals.append(before + after[1:])
        frames, fits = self.frames[start:stop], [-np.inf]
        for rival in filter(None, rivals):
            if aligned := align(rival, frames, self.hmm_of):
                fits.append(aligned.fit(frames) - self.word_penalty * len(rival))
        own = float(self.alignment.along(self.frames)[start:stop].sum())
        return max(max(fits) - own + self.word_penalty * len(before + after), _HOPELESS_GAIN)


def rival_word(spelled: Spelled, place: int, rival: int, texts: list[str]) -> tuple[int, str]:
    """The word that the piece `rival` would make at `place`, and its number."""
    at, text = spelled.word_of[place], "" if rival in (END, *PROMPT) else texts[rival]
    if text and text[0] != " " and place:
        # It lengthens the word before, or ends this one in another way.
        at = spelled.word_of[place - 1]
        begun = spelled.pieces[spelled.word_of.index(at) : place]
        text = "".join(texts[alike[0]] for alike in begun) + text
    return at, text.strip(" '")


def decoder_features(
    spelled: Spelled,
    heard: PieceScores,
    expected: PieceScores,
    sentence: AlignedSentence,
    texts: list[str],
) -> Floats:
    """A row for each word, and one for the sentence's end. `expected` is what the decoder gives
    the pieces and their rivals without the sound.
    """
    leads = np.where(spelled.known, heard.leads, _LEAST_LEAD).clip(_LEAST_LEAD)
    firsts = np.flatnonzero(np.diff(spelled.word_of, prepend=-1))
    counts = np.diff(firsts, append=len(leads))
    worst = np.array([a + leads[a : a + n].argmax() for a, n in zip(firsts, counts, strict=True)])
    gains = np.full(len(worst), _HOPELESS_GAIN)
    for word in np.argsort(-leads[worst])[:_MOST_RIVALS]:
        if leads[place := worst[word]] > _HOPELESS_LEAD:
            gains[word] = sentence.gain(*rival_word(spelled, place, heard.rivals[place], texts))
    # A word of the grammar is likely however rare it is in prose.
    unprejudiced = heard.log_probabilities - _LANGUAGE_MODEL_SHARE * expected.log_probabilities
    scores = np.add.reduceat(unprejudiced * spelled.known, firsts)
    others = (scores.sum() - scores) / (len(scores) - 1)
    fair = (leads - _LANGUAGE_MODEL_SHARE * expected.leads * spelled.known)[worst]
    columns = [
        fair,
        np.r_[_LEAST_LEAD, fair[:-1]],
        np.r_[fair[1:], _LEAST_LEAD],
        fair + gains / 4,
        gains / 4,
        scores,
        others * 2,
        counts,
        ~spelled.known[firsts] * 4,
    ]
    return _compressed(np.column_stack(columns))


def frame_features(sentence: AlignedSentence, trust: float) -> Floats:
    """Rows as for the decoder. `trust` is the sound's stream weight."""
    frames, classes, spans = sentence.frames, sentence.alignment.classes, sentence.alignment.spans
    best = frames.max(axis=1)
    deficit, spoken = best - sentence.alignment.along(frames), classes > 0
    rows, previous, usual = [], 0, deficit[spoken].mean()
    total, frames_spoken, peak = deficit[spoken].sum(), spoken.sum(), best[spoken].mean()
    for start, stop in [*spans, (len(frames), len(frames))]:
        own = deficit[start:stop]
        changes = np.flatnonzero(np.diff(classes[start:stop], prepend=-1))
        phones = np.convolve(np.add.reduceat(own, changes), np.ones(2)) if len(own) else [0]
        length = max(stop - start, 1)
        elsewhere = (total - own.sum() + 5 * usual) / (frames_spoken - len(own) + 5)
        rows.append(
            [
                own.sum() / length * 4,
                max(phones) / 2,
                deficit[previous:start].sum() / 2,
                elsewhere * 4,
                len(changes) / 2,
                (stop - start) / max(len(changes), 1),
                peak,
                4 * trust,
                len(spans) / 2,
            ]
        )
        previous = stop
    return _compressed(np.array(rows))


def _compressed(features: np.ndarray) -> Floats:
    return np.array(np.arcsinh(features / 2), np.float32)


def decoder_support(heard: PieceScores, expected: PieceScores) -> Floats:
    """How much the sound raised the sentence's probability: in all, and for a usual piece. In mere
    noise the decoder has no quarrel with any word, and no support for one either.
    """
    raised = heard.log_probabilities - expected.log_probabilities
    return np.array(np.arcsinh([raised.sum() / 8, np.median(raised[:-1]) / 2]), np.float32)


def in_doubt_of_its_twin(words: list[str], at: int) -> bool:
    """Of a teen or a ten, but not of one that a unit follows: nobody says "eighteen three"."""
    is_compound = words[at].endswith("ty") and not _UNITS.isdisjoint(words[at + 1 : at + 2])
    return words[at] in _TWINS and not is_compound


def teens_and_tens(
    spelled: Spelled, heard: PieceScores, sentence: AlignedSentence, trust: float
) -> Floats:
    """The most chance that each word, and the end, can have. "Fifteen" and "fifty" differ by too
    little for the fitted networks to notice, so each is weighed against its twin.
    """
    most = np.ones(len(spelled.words) + 1, np.float32)
    for at, word in enumerate(spelled.words):
        if in_doubt_of_its_twin(spelled.words, at):
            # The twin leads by no more than the decoder's best rival does.
            lead = _DECODER_WEIGHT * heard.leads[spelled.word_of.index(at)]
            lead = trust * (lead + (-_TEENS_FAVOUR if word in _TEENS else _TEENS_FAVOUR))
            lead += _FRAMES_WEIGHT * sentence.gain(at, _TWINS[word])
            most[at] = 1 / (1 + np.exp(min(lead - _GRAMMARS_FAVOUR, 30)))
    return most


def sentence_features(word_chances: Floats, free: list[int], meaning_share: float) -> Floats:
    """What the words' chances add to the sentence's confidence features."""
    counted = word_chances.copy()
    counted[free] **= _FREE_WORDS_SHARE
    chances = np.array([meaning_share, counted.prod(), counted.min()])
    return np.array(np.log((chances + 1e-4) / (1 + 1e-4 - chances)), np.float32)


class Confidence(Stored):
    """`words` gives each word's chance, and `sentence` takes what follows from those."""

    words: Calibration
    sentence: Calibration

    def of_words(self, features: Floats, free: list[int], share: float) -> tuple[Floats, Floats]:
        """The chances, and their `sentence_features`."""
        chances = self.words(features)[:, 0]
        return chances, sentence_features(chances, free, share)
