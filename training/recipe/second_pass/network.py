"""The second pass: whisper-tiny.en, for windows of any length and for text without punctuation.

A head on the encoder also scores the first pass's states, now with the whole utterance in view.
"""

import math
import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoTokenizer, WhisperModel

from lipwise.frontends.audio.spectrum import MEL_BANDS
from lipwise.models.grammar.lexicon import is_listed, pronunciations
from lipwise.models.grammar.phones import STATE_COUNT
from lipwise.models.scorers.second_pass import MOST_PIECES
from lipwise.training.recipe.audio.network import HEAD_WIDTH, WIDTH

SOURCE = "openai/whisper-tiny.en"
# The last layer serves the decoder; the phones are plainer before it.
_PHONETIC_LAYER = 2
_RARE = 20_000


def _attend(attention: Any, x: Tensor, source: Tensor, mask: Tensor | None = None) -> Tensor:
    def heads(projected: Tensor) -> Tensor:
        shape = len(projected), -1, attention.num_heads, HEAD_WIDTH
        return projected.reshape(shape).transpose(1, 2)

    query, key, value = attention.q_proj(x), attention.k_proj(source), attention.v_proj(source)
    attended = functional.scaled_dot_product_attention(heads(query), heads(key), heads(value), mask)
    merged: Tensor = attention.out_proj(attended.transpose(1, 2).flatten(2))
    return merged


def _feed_forward(layer: Any, x: Tensor) -> Tensor:
    fed: Tensor = layer.fc2(functional.gelu(layer.fc1(layer.final_layer_norm(x))))
    return fed


def _as_matrix(convolution: nn.Conv1d) -> nn.Linear:
    """Matrix products quantize well."""
    matrix = nn.Linear(3 * convolution.in_channels, convolution.out_channels)
    matrix.load_state_dict({"weight": convolution.weight.mT.flatten(1), "bias": convolution.bias})
    return matrix


class Encoder(nn.Module):
    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.first, self.second = _as_matrix(whisper.conv1), _as_matrix(whisper.conv2)
        self.layers, self.norm = whisper.layers, whisper.layer_norm
        self.width = whisper.config.d_model
        self.paces = torch.exp(-math.log(10_000) * torch.linspace(0, 1, self.width // 2))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, frames, 160) log-mel to what the decoder attends to, and what the head reads."""
        x = functional.pad(features.reshape(len(features), -1, MEL_BANDS), (0, 0, 1, 2))
        x = functional.gelu(self.first(torch.cat([x[:, :-2], x[:, 1:-1], x[:, 2:]], 2)))
        x = functional.gelu(self.second(torch.cat([x[:, :-2:2], x[:, 1:-1:2], x[:, 2::2]], 2)))
        angles = torch.arange(x.shape[1])[:, None] * self.paces
        x, depths = x + torch.cat([angles.sin(), angles.cos()], 1), []
        for layer in self.layers:
            normed = layer.self_attn_layer_norm(x)
            x = x + _attend(layer.self_attn, normed, normed)
            x = x + _feed_forward(layer, x)
            depths.append(x)
        both = [functional.layer_norm(depths[at], [self.width]) for at in (_PHONETIC_LAYER, -1)]
        return self.norm(x), torch.cat(both, 2)


class Decoder(nn.Module):
    def __init__(self, whisper: Any, tokens: list[int]) -> None:
        super().__init__()
        self.pieces = nn.Parameter(whisper.embed_tokens.weight[tokens].T.contiguous())
        self.places = nn.Parameter(whisper.embed_positions.weight[:MOST_PIECES].clone())
        self.layers, self.norm = whisper.layers, whisper.layer_norm

    def forward(self, embedded: Tensor, places: Tensor, mask: Tensor, encoded: Tensor) -> Tensor:
        """`mask` is added to the attention between pieces. The result `@ pieces` is logits."""
        x = embedded + self.places[places]
        for layer in self.layers:
            normed = layer.self_attn_layer_norm(x)
            x = x + _attend(layer.self_attn, normed, normed, mask)
            x = x + _attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), encoded)
            x = x + _feed_forward(layer, x)
        hidden: Tensor = self.norm(x)
        return hidden


def _kept_tokens() -> dict[str, int]:
    """Whisper's token for each piece. It ends a sentence with a full stop, so that is our end."""
    tokenizer = AutoTokenizer.from_pretrained(SOURCE)
    vocabulary = tokenizer.get_vocab()
    texts = {
        token.replace("Ġ", " "): vocabulary[token]
        for token in sorted(vocabulary, key=vocabulary.get)
    }
    kept = {"<end>": texts["."]}
    kept |= {name: texts[name] for name in ("<|startoftranscript|>", "<|notimestamps|>")}
    for text, token in texts.items():
        is_name = re.fullmatch(" [A-Z][a-z]+", text) and text.lower() not in texts
        if re.fullmatch(" ?[a-z']+| ", text) or (is_name and is_listed(text[1:].lower())):
            # Lower tokens are commoner: " john" is rare, and Whisper knows it as " John".
            capital = texts.get(text.title(), token) if text[0] == " " and token > _RARE else token
            kept[text] = min(token, capital)
    return kept


def _sound(piece: str) -> str:
    word = piece[1:].lower()
    return " ".join(pronunciations(word)[0]) if piece[0] == " " and word and is_listed(word) else ""


class SecondPassNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        whisper, tokens = WhisperModel.from_pretrained(SOURCE), _kept_tokens()
        self.pieces, self.sounds = list(tokens), list(map(_sound, tokens))
        self.encoder = Encoder(whisper.encoder)
        self.decoder = Decoder(whisper.decoder, list(tokens.values()))
        self.head = nn.Sequential(
            nn.Linear(2 * WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, STATE_COUNT)
        )
