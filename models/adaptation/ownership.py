"""Whether the person in view is a profile's owner, by the correlation of their signatures."""

from dataclasses import dataclass

import numpy as np

# The least for the same person: with no other evidence, and while tracking is unbroken.
SAME_PERSON, STILL_THE_SAME = 0.94, 0.92
_NEW_LOOK, _KEPT_LOOKS, _FIRST_LOOKS = 0.97, 16, 4


def _standardised(signatures: np.ndarray) -> np.ndarray:
    centred = signatures - signatures.mean(axis=1, keepdims=True)
    unit: np.ndarray = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)
    return unit


@dataclass(frozen=True)
class Owner:
    """The signatures of the ways that one person has looked, oldest first."""

    looks: tuple[np.ndarray, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.looks)

    def likeness(self, signature: np.ndarray | None) -> float:
        if signature is None:
            return 0.0
        comparable = [look for look in self.looks if look.shape == signature.shape]
        units = _standardised(np.array([signature, *comparable], float))
        return float((units[1:] @ units[0]).max(initial=0.0))

    def seen_as(self, signature: np.ndarray | None) -> Owner:
        if signature is None or self.likeness(signature) >= _NEW_LOOK:
            return self
        first, later = self.looks[:_FIRST_LOOKS], (*self.looks[_FIRST_LOOKS:], signature)
        return Owner(first + later[_FIRST_LOOKS - _KEPT_LOOKS :])
