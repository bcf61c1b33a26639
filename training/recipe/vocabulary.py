"""Copy CMUdict out of pocketsphinx, and learn letter-to-sound from it."""

import gzip
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pocketsphinx
import torch
from torch import nn

from lipwise.models.grammar.g2p import HISTORY, LETTERS, REACH, letter_windows
from lipwise.training.recipe.precision import mixed_precision

type Entry = tuple[str, list[str]]


def _cmudict() -> list[Entry]:
    lines = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text().splitlines()
    entries = [(re.sub(r"\(\d+\)$", "", word), phones) for word, *phones in map(str.split, lines)]
    return [entry for entry in entries if set(entry[0]) <= set(LETTERS)]


def write_dictionary(target: Path) -> None:
    """One line per pronunciation, sorted by word, so that a lookup is a binary search."""
    entries = sorted(_cmudict(), key=lambda entry: entry[0])
    text = "".join(f"{word} {' '.join(phones)}\n" for word, phones in entries)
    target.write_bytes(gzip.compress(text.encode(), mtime=0))


def _pair_up(word: str, phones: list[str], score: Callable[[str, str], float]) -> list[str] | None:
    """The best way to give each letter zero, one or two of the phones."""
    paths: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}
    for letter in word:
        extended: dict[int, tuple[float, list[str]]] = {}
        for used, (total, sounds) in paths.items():
            for end in range(used, min(used + 2, len(phones)) + 1):
                sound = " ".join(phones[used:end])
                candidate = total + score(letter, sound)
                if end not in extended or candidate > extended[end][0]:
                    extended[end] = (candidate, [*sounds, sound])
        paths = extended
    return paths[len(phones)][1] if len(phones) in paths else None


def _paired_words(entries: list[Entry]) -> list[tuple[str, list[str]]]:
    """Viterbi training of letter-sound pairs, started from words with one phone per letter."""
    paired = [(word, phones) for word, phones in entries if len(word) == len(phones)]
    for sample in (entries[::12], entries[::12], entries):
        counts = Counter(pair for word, sounds in paired for pair in zip(word, sounds, strict=True))
        totals = Counter(letter for word, _ in paired for letter in word)
        scores = defaultdict(
            lambda: -12.0, {k: math.log(n / totals[k[0]]) for k, n in counts.items()}
        )
        for letter in LETTERS:
            scores.setdefault((letter, ""), -3.0)
        paired = [
            (word, sounds)
            for word, phones in sample
            if (sounds := _pair_up(word, phones, lambda *pair, table=scores: table[pair]))  # type: ignore[misc]
        ]
    return paired


def train_g2p(target: Path) -> None:
    """Every twentieth word stays out, for measuring."""
    torch.manual_seed(0)
    first_pronunciations = list(dict(reversed(_cmudict())).items())
    paired = _paired_words([e for i, e in enumerate(first_pronunciations) if i % 20])
    usage = Counter(sound for _, sounds in paired for sound in sounds)
    sounds = sorted(sound for sound, count in usage.items() if count >= 40)
    index = {sound: i for i, sound in enumerate(sounds)}
    rows = []
    for word, spoken in paired:
        if all(sound in index for sound in spoken):
            codes = np.array([index[sound] for sound in spoken] + [0] * HISTORY)
            following = np.lib.stride_tricks.sliding_window_view(codes, HISTORY + 1)
            rows.append(np.hstack([letter_windows(word), following]))
    examples = torch.from_numpy(np.concatenate(rows))
    span, width, hidden = 2 * REACH + 1, 16, 256
    letters, history = nn.Embedding(len(LETTERS), width), nn.Embedding(len(sounds), width)
    layers = [
        nn.Linear((span + HISTORY) * width, hidden),
        nn.Linear(hidden, hidden),
        nn.Linear(hidden, len(sounds)),
    ]
    net = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimizer = torch.optim.AdamW(nn.ModuleList([letters, history, net]).parameters())
    steps = 6000
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps)
    for _ in range(steps):
        batch = examples[torch.randint(len(examples), (1024,))]
        seen = torch.cat([letters(batch[:, :span]), history(batch[:, span + 1 :])], 1).flatten(1)
        optimizer.zero_grad()
        with mixed_precision():
            nn.functional.cross_entropy(net(seen), batch[:, span]).backward()
        optimizer.step()
        schedule.step()
    tensors = {"letters": letters.weight, "history": history.weight}
    for number, layer in enumerate(layers):
        tensors |= {f"weight{number}": layer.weight, f"bias{number}": layer.bias}
    arrays = {name: tensor.detach().half().numpy() for name, tensor in tensors.items()}
    np.savez_compressed(target, sounds=np.array(sounds), **arrays)
