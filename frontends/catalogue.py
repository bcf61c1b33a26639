"""The front ends that a model bundle may name. Each instance serves one stream."""

from collections.abc import Callable, Sequence

from lipwise.frontends.audio.cepstrum import BarkBands, Mfcc
from lipwise.frontends.audio.spectrum import LogMel
from lipwise.frontends.media import Floats
from lipwise.frontends.video.lip_motion import LipShape, MouthFlow
from lipwise.frontends.video.lips import MouthPixels
from lipwise.frontends.video.mouth import Mouth

type AudioFrontEnd = Callable[[Floats], Floats]
type VideoFrontEnd = Callable[[Sequence[Mouth]], Floats]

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
