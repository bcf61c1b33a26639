"""Judge an utterance by its meaning: accept it, reject it, or say that it is unsure."""

from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

import numpy as np

from lipwise.configs.settings import RecognizerSettings
from lipwise.frontends.media import FRAME_RATE, Seconds
from lipwise.models.decoding.alignment import align
from lipwise.models.decoding.confidence import amount, without_talk
from lipwise.models.grammar.meaning import Meaning
from lipwise.models.tuning import Tuning, VerdictTuning
from lipwise.recognizer.engine import Engine
from lipwise.recognizer.events import Alternative, Final, Word
from lipwise.recognizer.stages.disfluencies import NEGATIONS
from lipwise.recognizer.stages.filler import with_filler
from lipwise.recognizer.stages.foreground import mouth_cue
from lipwise.recognizer.stages.ranking import NBest
from lipwise.recognizer.stages.speaker_check import speaker_doubt
from lipwise.recognizer.stages.utterance import Utterance

Outcome = Literal["accepted", "unsure", "rejected"]

_ALTERNATIVES, _LEAD_FRAMES = 4, 25
# An application can ask about so many meanings.
_OFFERED = 3
# Talk dwarfs a sentence if it leaves this much unexplained for each of the sentence's frames.
_DWARFING = 2.0
# A meaning this likely beside the best one puts the slots in which it differs in doubt.
_PLAUSIBLE = 0.1


@dataclass(frozen=True)
class Verdict:
    """`decisive` says that `outcome` alone decided, so that another sensitivity may change it."""

    final: Final
    n_best: NBest | None = None
    likely_a_command: bool = False
    decisive: bool = False


def outcome(confidence: float, match: float, sensitivity: float, tuning: VerdictTuning) -> Outcome:
    """A wrong command costs more than a missed one, so it takes more than an even chance."""
    if confidence * sensitivity >= (1 - confidence) * (1 - sensitivity) * tuning.wrong_command_cost:
        return "accepted" if sensitivity else "rejected"
    return "unsure" if match >= 1 - sensitivity else "rejected"


def judge(
    utterance: Utterance,
    n_best: NBest | None,
    engine: Engine,
    settings: RecognizerSettings,
    now: Seconds,
) -> Verdict:
    """`now` is how much media has come."""
    if n_best is None:
        return Verdict(Final("", True, 0.0, now, reason=utterance.failure or "no_match"))
    tuning, calibration, best = (
        engine.bundle.tuning.verdict,
        n_best.calibration,
        n_best.candidates[0],
    )
    sounds_right, match = calibration(n_best.features).tolist() if calibration else [best.share] * 2
    match = round(max(match, sounds_right), 4)
    amid_talk = engine.bundle.second_pass and is_amid_talk(utterance, n_best, engine.bundle.tuning)
    if amid_talk or _is_adjoined(utterance, n_best, engine):
        sounds_right, match = (min(p, tuning.most_if_adjoined) for p in (sounds_right, match))
    if n_best.word_ceilings is not None:
        sounds_right = min(sounds_right, float(n_best.word_ceilings.min()))
    chances = _chances(n_best, sounds_right)
    alternatives = [
        Alternative(
            meaning.text, chance, meaning.slots, meaning.phrase, meaning.intent, meaning.values
        )
        for meaning, chance in chances[:_ALTERNATIVES]
    ]
    meaning, confidence = chances[0]
    final = Final("", True, confidence, now, alternatives=alternatives, match=match)
    # Judged without what came before, or one rejection would lead to the next.
    likely = (
        not calibration or calibration(without_talk(n_best.features))[1] > tuning.likely_a_command
    )
    decided = outcome(sounds_right, match, settings.sensitivity, tuning)
    offered = sum(candidate.share for candidate in n_best.candidates[:_OFFERED])
    if decided == "unsure" and offered < tuning.least_offered:
        decided = "rejected"
    likely = likely and (decided == "accepted" or not _may_be_a_negation(utterance, n_best, engine))
    if settings.reject:
        # A second pass may find the ending that the first missed.
        failure = utterance.failure if utterance.cut or not n_best.reheard else None
        if reason := failure or speaker_doubt(utterance, n_best.alignment, engine):
            return Verdict(replace(final, reason=reason), n_best, likely)
        is_plain = len(best.meanings) == 1
        if decided == "rejected":
            return Verdict(
                replace(final, reason=utterance.failure or "no_match"), n_best, likely, is_plain
            )
        if decided == "unsure" or not is_plain:
            unsure = replace(
                final, reason="no_match", unsure=True, doubtful=_doubtful(n_best, chances)
            )
            return Verdict(unsure, n_best, likely, is_plain)
    accepted = replace(
        final,
        text=meaning.text,
        rejected=False,
        words=_words(utterance, n_best, chances),
        slots=meaning.slots,
        phrase=meaning.phrase,
        intent=meaning.intent,
        values=meaning.values,
    )
    return Verdict(accepted, n_best, likely, True)


def _may_be_a_negation(utterance: Utterance, n_best: NBest, engine: Engine) -> bool:
    """A lone word that "don't" or the like fits nearly as well. It counts against the next."""
    if len(n_best.alignment.spans) > 1 or engine.bundle.units.kind != "phones":
        return False
    frames = n_best.fused
    negations = (align([word], frames, utterance.grammar.hmm_of) for word in NEGATIONS)
    least = n_best.alignment.fit(with_filler(frames, utterance.grammar, engine.bundle))
    least -= engine.bundle.tuning.verdict.negation_deficit
    return any(aligned.fit(frames) > least for aligned in negations if aligned)


def is_amid_talk(utterance: Utterance, n_best: NBest, tuning: Tuning) -> bool:
    """Whether clear talk leads up to the sentence or dwarfs it. No second pass could save it."""
    if (utterance.snr or 0) < tuning.search.clear_snr or utterance.grammar.wake:
        return False
    outside, frames = (amount(n_best.features, name) for name in ("outside_deficit", "frames"))
    dwarfed = outside > _DWARFING * max(frames, tuning.verdict.adjoining_deficit)
    return dwarfed or utterance.talk_before.frames > tuning.verdict.adjoining_frames


def _is_adjoined(utterance: Utterance, n_best: NBest, engine: Engine) -> bool:
    """As "stop" is in "don't stop". The second pass is sure of the word, and does not mind that."""
    tuning = engine.bundle.tuning
    if not n_best.reheard or (utterance.snr or 0) < tuning.search.clear_snr:
        return False
    start, meanings = n_best.alignment.spans[0][0], n_best.candidates[0].meanings
    voice = utterance.fused.argmax(axis=1) > 0
    if (video := utterance.video) is not None:
        voice &= mouth_cue(video, engine) >= 0
    lead = voice[max(start - _LEAD_FRAMES, 0) : start]
    opens_freely = utterance.grammar.wake or any(0 in meaning.free for meaning in meanings)
    return (lead.sum() > tuning.verdict.leading_frames and not opens_freely) or amount(
        n_best.features, "outside_deficit"
    ) > tuning.verdict.adjoining_deficit


def _chances(n_best: NBest, confidence: float) -> list[tuple[Meaning, float]]:
    """Each meaning's probability, best first. Meanings that sound the same divide theirs."""
    best, *others = n_best.candidates
    rest = sum(other.share for other in others) or 1.0
    per_share = min(confidence / best.share, (1 - confidence) / rest)
    return [
        (
            meaning,
            round((confidence if one is best else one.share * per_share) / len(one.meanings), 4),
        )
        for one in n_best.candidates
        for meaning in one.meanings
    ]


def _doubtful(n_best: NBest, chances: list[tuple[Meaning, float]]) -> list[str]:
    """The slots that a plausible alternative fills otherwise, or else the doubted word's."""
    (best, confidence), *others = chances
    plausible = [other.values for other, chance in others if chance >= _PLAUSIBLE * confidence]
    names = dict.fromkeys(name for values in (best.values, *plausible) for name in values)
    differing = [n for n in names if any(v.get(n) != best.values.get(n) for v in plausible)]
    if plausible or n_best.word_chances is None:
        return differing
    chance = np.minimum(
        n_best.word_chances, 1 if n_best.word_ceilings is None else n_best.word_ceilings
    )
    word = n_best.candidates[0].words[chance[:-1].argmin()]
    return [name for name, said in best.slots.items() if word in said.split()]


def _words(utterance: Utterance, n_best: NBest, chances: list[tuple[Meaning, float]]) -> list[Word]:
    """A word's confidence is the chance of the sentences that share it."""
    lead = len(utterance.grammar.wake)
    words, spans = n_best.candidates[0].words[lead:], n_best.alignment.spans[lead:]
    support = [0.0] * len(words)
    for meaning, chance in chances[:_ALTERNATIVES]:
        for start, _, size in SequenceMatcher(
            None, words, meaning.text.split()
        ).get_matching_blocks():
            support[start : start + size] = [
                sure + chance for sure in support[start : start + size]
            ]
    times = [[round(utterance.start + frame / FRAME_RATE, 3) for frame in span] for span in spans]
    return [
        Word(word, start, end, round(min(sure, 1.0), 4))
        for word, (start, end), sure in zip(words, times, support, strict=True)
    ]
