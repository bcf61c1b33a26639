"""Streaming networks as scorers, run by onnxruntime."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import onnxruntime
from pydantic import Field, PlainSerializer

from lipwise.models.scorers.lip_layers import Convolutions
from lipwise.models.stored import Array, Floats, ModelError, Stored

STREAMS = "streams"
# A larger batch gains nothing more, and its memory leaves the cache.
_MOST_STREAMS = 8
# For a program that imported onnxruntime before us.
onnxruntime.disable_telemetry_events()


def open_session(
    graph: bytes | Path, weights: Mapping[str, Any] | None = None, occasional: bool = False
) -> Any:
    """A session on one thread. `weights` replace the graph's own, and must outlive the session.
    An `occasional` one keeps no working memory between runs.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = not occasional
    try:
        for name, values in (weights or {}).items():
            options.add_initializer(name, values)
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(f"a network of the model is damaged ({error})") from error
    # It would hold on to `graph`, only to open it again for another provider.
    session._model_bytes = None
    return session


class NetworkScorer(Stored):
    """An ONNX graph that maps `input` and `memory*` to one block's outputs and `kept*`.

    If every input and output begins with an axis called "streams", it can score a `Batch`.
    Its first output is state log-posteriors, which `log_priors` turn into scaled likelihoods.
    Output row i describes frame i - `delay`. Constant outputs named `weights_*` are layers that
    may be refitted, joined as `convolutions` says. `tuned` is an `.npz` file of weights that take
    the place of the graph's own; the bundle's JSON says only whether there is one.
    """

    kind: Literal["network"] = "network"
    graph: bytes = Field(exclude=True, repr=False)
    tuned: Annotated[bytes, PlainSerializer(bool)] = Field(default=b"", repr=False)
    delay: int
    log_priors: Array
    convolutions: Convolutions = Convolutions()

    @cached_property
    def _tuned_weights(self) -> dict[str, Any]:
        """Kept, for a session only points into them."""
        try:
            arrays = dict(np.load(io.BytesIO(self.tuned), allow_pickle=False)) if self.tuned else {}
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ModelError(f"a network of the model is damaged ({error})") from error
        return {name: onnxruntime.OrtValue.ortvalue_from_numpy(arrays[name]) for name in arrays}

    @cached_property
    def _session(self) -> Any:
        return open_session(self.graph, self._tuned_weights)

    def _outputs(self, *prefixes: str) -> list[str]:
        return [o.name for o in self._session.get_outputs() if o.name.startswith(prefixes)]

    def _blank_inputs(self) -> dict[str, Floats]:
        return {
            given.name: np.zeros([1 if n == STREAMS else n for n in given.shape], np.float32)
            for given in self._session.get_inputs()
        }

    @cached_property
    def takes_batches(self) -> bool:
        return bool(self._session.get_inputs()[0].shape[0] == STREAMS)

    @cached_property
    def _blank_outputs(self) -> dict[str, Floats]:
        others = self._outputs("kept", "weights_")
        names = [name for name in self._outputs("") if name not in others]
        return dict(zip(names, self._session.run(names, self._blank_inputs()), strict=True))

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: output.shape[-1] for name, output in self._blank_outputs.items()}

    @cached_property
    def layers(self) -> dict[str, Floats]:
        names = self._outputs("weights_")
        outputs = self._session.run(names, self._blank_inputs()) if names else []
        return {
            name.removeprefix("weights_"): np.ascontiguousarray(output, np.float32)
            for name, output in zip(names, outputs, strict=True)
        }

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.graph + self.tuned).hexdigest()[:16]

    def start(self) -> RunningNetwork:
        return RunningNetwork(self)


class RunningNetwork:
    """A network in one stream. It runs on fixed buffers; two sets of memory take turns."""

    def __init__(self, scorer: NetworkScorer) -> None:
        self.scorer = scorer
        sides = scorer._blank_inputs(), scorer._blank_inputs()
        first, *memory = sides[0]
        self._features = sides[1][first] = sides[0][first]
        outputs = {name: np.empty_like(output) for name, output in scorer._blank_outputs.items()}
        kept = list(zip(scorer._outputs("kept"), memory, strict=True))
        # Each turn holds its buffers too, for onnxruntime only points into them.
        self._turns = [
            (self._binding(now, outputs | {name: later[held] for name, held in kept}), now)
            for now, later in (sides, sides[::-1])
        ]
        self._outputs = outputs
        self._parts = [part.reshape(-1, part.shape[-1]) for part in outputs.values()]
        self._waits = self._has_run = False

    def _binding(self, inputs: dict[str, Floats], outputs: dict[str, Floats]) -> Any:
        binding, view = self.scorer._session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy
        for name, array in inputs.items():
            binding.bind_ortvalue_input(name, view(array))
        for name, array in outputs.items():
            binding.bind_ortvalue_output(name, view(array))
        return binding

    def __call__(self, block: Floats) -> Floats:
        """If a `Batch` has already run `block`, this only collects its scores."""
        if not self._has_run:
            self._features[:] = block
            self.scorer._session.run_with_iobinding(self._turns[0][0])
        self._waits = self._has_run = False
        self._turns.reverse()
        self._parts[0] -= self.scorer.log_priors
        return np.concatenate(self._parts, axis=1)


class Batch:
    """Scores the next block of several streams in one call, exactly as each would be alone."""

    def __init__(self) -> None:
        self._networks: list[RunningNetwork] = []

    def add(self, network: RunningNetwork, block: Floats) -> bool:
        """Returns whether that network can be batched."""
        if network.scorer.takes_batches:
            network._features[:], network._waits = block, True
            self._networks.append(network)
        return network.scorer.takes_batches

    def run(self) -> None:
        alike: dict[int, list[RunningNetwork]] = {}
        for network in dict.fromkeys(self._networks):
            if network._waits and not network._has_run:
                alike.setdefault(id(network.scorer), []).append(network)
        self._networks = []
        for networks in alike.values():
            for at in range(0, len(networks) - 1, _MOST_STREAMS):
                self._run(networks[at : at + _MOST_STREAMS])

    @staticmethod
    def _run(networks: list[RunningNetwork]) -> None:
        scorer, now = networks[0].scorer, [network._turns[0][1] for network in networks]
        inputs = {name: np.concatenate([own[name] for own in now]) for name in now[0]}
        results = scorer._session.run([*scorer._blank_outputs, *scorer._outputs("kept")], inputs)
        for number, network in enumerate(networks):
            _, *memory = network._turns[1][1].values()
            for buffer, result in zip([*network._outputs.values(), *memory], results, strict=True):
                buffer[0] = result[number]
            network._has_run = True
