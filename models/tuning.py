"""Numbers that were tuned for a bundle's networks. A bundle that lacks one gets the default."""

from lipwise.models.stored import Stored


class SnrCurve(Stored):
    """The network's estimates crowd toward the middle. This curve, in dB, spreads them again."""

    estimated: tuple[float, ...] = (-10.0, -4.0, 1.7, 10.0, 19.0, 36.0)
    true: tuple[float, ...] = (-20.0, -8.5, 0.0, 10.0, 20.0, 40.0)


class SearchTuning(Stored):
    # Before a wake phrase anything may be said, at this cost per frame.
    filler_cost: float = 1.2
    # A whole sentence further than this behind the best path was only made up to finish it.
    nearly_best: float = 12.0
    # From this SNR on, what sounds like speech is speech.
    clear_snr: float = 12.0


class ForegroundTuning(Stored):
    """Levels are in dB, and counts in frames."""

    # Speech this far below the user's is another's, if there is this much of it before the user
    # begins, or this much in all.
    fainter_by: float = 13.0
    frames_before: int = 20
    frames_in_all: int = 35
    # Further below, less of it will do.
    far_by: float = 18.0
    far_frames: int = 5
    # A known talker's syllables may reach this far above the rest, but not this near the user's.
    talker_range: float = 4.0
    least_fainter_by: float = 9.0
    # Beside a loud frame, a faint one is more likely a consonant than a pause, by this much.
    consonant_cost: float = 1.0
    # Speech that the mouth picks out stands out when it is this much louder than the rest.
    mouth_margin: float = 6.5


class DisfluencyTuning(Stored):
    """Deficits against the best class of each frame."""

    # Per frame: of the command, and how much more of any word that leads to it.
    worst_command: float = 2.0
    worst_word: float = 1.2
    # In all, of the pauses between those words.
    unexplained: float = 25.0


class KeywordTuning(Stored):
    # A phrase is sighted where it beats a filler that pays this much a frame.
    filler_cost: float = 2.3
    # The log-odds that it was said, from the features of the first pass and from those of both.
    first_weights: tuple[float, ...] = (-11.01, 2.43, 1.54, 1.58, -0.74, -2.26)
    second_weights: tuple[float, ...] = (
        -5.12, 1.09, 0.93, 0.24, 0.16, -0.68, -0.91, 0.39, -0.45, -0.66, -0.34, 0.82
    )  # fmt: skip
    # Below this chance by the first pass, the second is spared.
    hopeless: float = 0.005


class VerdictTuning(Stored):
    # Frames are not independent, so raw score differences overstate the odds between sentences.
    acoustic_scale: float = 0.25
    # A mouth is still if it is seen to speak for less than this share, and moves less than this.
    still_share: float = 0.35
    plain_motion: float = 0.13
    # The share of a sentence in which a voice must be heard, at these SNRs; below them, none.
    audible_snrs: tuple[float, ...] = (-6.0, 0.0, 5.0)
    least_voice: tuple[float, ...] = (0.22, 0.35, 0.55)
    # Noise this faint hides no voice, whatever the SNR is taken to be when nobody has spoken.
    faint_noise_db: float = -40.0
    least_voice_in_quiet: float = 0.4
    # At the default sensitivity, the odds on a meaning that it takes to accept it.
    wrong_command_cost: float = 1.0
    # With less of the N best in the first three meanings, too much is in doubt to ask about it.
    least_offered: float = 0.65
    # Where speech is clear, other words adjoin a sentence if more frames of talk than this come
    # just before it, or a pause explains the rest of its utterance this badly. They may negate it.
    adjoining_frames: int = 6
    adjoining_deficit: float = 25.0
    # Or if this many frames of voice come in the half second before its first word.
    leading_frames: int = 6
    most_if_adjoined: float = 0.3
    # Speech with this `match`, judged alone, does not count as talk against the next utterance.
    likely_a_command: float = 0.3
    # Unless it was a lone word, not accepted, and a negation falls no further behind than this.
    negation_deficit: float = 20.0


class ExampleTuning(Stored):
    """For a person's lip examples."""

    # What a unit of the templates' score is worth in nats: for new words, and for those that the
    # lip network was trained on, which it reads better than a few examples do.
    match_nats: float = 2.0
    familiar_match_nats: float = 0.7
    # In noise, for new words, the templates take this share of the lip network's say, and the
    # sound gets this much more.
    network_replaced: float = 0.8
    sound_added: float = 0.5
    # In quiet, the lips are not asked about a meaning that has this share.
    decided: float = 0.95
    # From this SNR down the lips may vouch that the speech was in the grammar. In quiet they may
    # not, for the sound tells a near miss better.
    loud_snr: float = 4.0
    # The log-odds of that, from the templates' lead over a sentence with a word that they lack.
    lead_nats: float = 2.5
    even_lead: float = 0.7
    # With no sound, a sentence must match by this much more than a mouth at rest does.
    over_rest: float = 1.0


class ReadingTuning(Stored):
    """The lip reader's weight. Each pair is the two ends of a ramp."""

    largest_share: float = 0.7
    # It gets that at the first SNR or `sureness` of the sound, and none at the second.
    snrs: tuple[float, float] = (3.0, 15.0)
    sureness: tuple[float, float] = (0.6, 0.68)
    # The lip network keeps this share of the lips' say on its own words and a stranger's face.
    # With no sound to line the reader up by, it keeps all.
    known_words: float = 0.5
    # Frames are not independent, so their agreement overstates the odds.
    agreement_scale: float = 0.3
    # The log-odds that the lips go with the sound, from no trust in them to full trust.
    agreement: tuple[float, float] = (-12.0, -3.0)
    # How far the lips tend to be out of step, in frames.
    usual_offset: float = 4.0
    # It reads a head that is turned further than the lip network can.
    most_turned: float = 0.5


class Tuning(Stored):
    snr: SnrCurve = SnrCurve()
    search: SearchTuning = SearchTuning()
    foreground: ForegroundTuning = ForegroundTuning()
    disfluency: DisfluencyTuning = DisfluencyTuning()
    keywords: KeywordTuning = KeywordTuning()
    examples: ExampleTuning = ExampleTuning()
    reading: ReadingTuning = ReadingTuning()
    verdict: VerdictTuning = VerdictTuning()
