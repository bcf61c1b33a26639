"""The front ends that a model bundle may name. Each instance serves one stream."""

from collections.abc import Callable, Sequence

from lipwise.frontends.cepstrum import BarkBands, Mfcc
from lipwise.frontends.lip_motion import LipShape, MouthFlow
from lipwise.frontends.lips import MouthPixels
from lipwise.frontends.media import Floats
from lipwise.frontends.mouth import Mouth
from lipwise.frontends.spectrum import LogMel

AudioFrontEnd = Callable[[Floats], Floats]
VideoFrontEnd = Callable[[Sequence[Mouth]], Floats]

AUDIO_FRONT_ENDS: dict[str, Callable[[], AudioFrontEnd]] = {
    "log_mel": LogMel,
    "mfcc": Mfcc,
    "bark_bands": BarkBands,
}
VIDEO_FRONT_ENDS: dict[str, Callable[[], VideoFrontEnd]] = {
    "mouth_pixels": MouthPixels,
    "mouth_flow": MouthFlow,
    "lip_shape": LipShape,
}
