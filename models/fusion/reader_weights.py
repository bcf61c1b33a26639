"""How much the lip reader counts in an utterance: by how poor the sound is, and how well the lips
go with what can be heard. `heard` is the audio network's posteriors for each frame.
"""

import numpy as np

from lipwise.models.scorers.lip_reader import shifted
from lipwise.models.scorers.rows import posteriors
from lipwise.models.stored import Floats
from lipwise.models.tuning import ReadingTuning

_OFFSETS = np.arange(-10, 11)
_UNLIKELY_OFFSET = 0.02


def sureness(heard: Floats) -> float:
    """The share of the speech's posterior that lies on each frame's best state."""
    voice = heard[:, 1:].sum(axis=1)
    return float(heard[:, 1:].max(axis=1) @ voice / (voice @ voice + 1e-6))


def need_for_lips(heard: Floats, snr: float, tuning: ReadingTuning) -> float:
    """The SNR misses a second talker, who is speech too. That shows in the network's doubt."""
    by_noise = np.interp(snr, tuning.snrs, (1, 0))
    by_doubt = np.interp(sureness(heard), tuning.sureness, (1, 0))
    return tuning.largest_share * float(max(by_noise, by_doubt))


def agreements(seen: Floats, heard: Floats, priors: Floats) -> Floats:
    """For each offset, the log-odds that these lips made the speech that was heard, and did not
    move at random. Pauses do not count, for loud noise sounds like one.
    """
    spoken, likelihoods = heard[:, 1:], np.exp(seen[:, 1:])
    likelihoods /= (likelihoods @ priors[1:] / priors[1:].sum())[:, None]
    fits = [(spoken * shifted(likelihoods, offset)).sum(axis=1) for offset in _OFFSETS.tolist()]
    total: Floats = np.log(heard[:, 0] + fits).sum(axis=1)
    return total


def lined_up(
    seen: Floats, heard: Floats, priors: Floats, tuning: ReadingTuning
) -> tuple[Floats, float]:
    """The reader's scores, averaged over the likely offsets; and from 0 to 1, the trust in them."""
    usual = np.log(posteriors(-0.5 * (_OFFSETS / tuning.usual_offset).astype(np.float32) ** 2))
    log_odds = tuning.agreement_scale * agreements(seen, heard, priors) + usual
    chances = posteriors(log_odds)
    chances *= chances >= _UNLIKELY_OFFSET
    likelihoods = np.exp(seen)
    mixed = sum(chances[n] * shifted(likelihoods, _OFFSETS[n]) for n in np.flatnonzero(chances))
    trust = np.interp(np.logaddexp.reduce(log_odds), tuning.agreement, (0, 1))
    return np.log(mixed / chances.sum()), float(trust)
