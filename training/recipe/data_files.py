"""The shipped data that is not in the bundle. Each file is made only if it is missing."""

import shutil
from importlib.metadata import distribution
from pathlib import Path

from lipwise.frontends.audio import voice_activity
from lipwise.frontends.video import face_mesh
from lipwise.models.grammar import g2p, lexicon
from lipwise.training.recipe.audio.steps import voice_activity_weights
from lipwise.training.recipe.vocabulary import train_g2p, write_dictionary
from lipwise.training.recipe.work import Work

_FACE_NETWORKS = ("face_detection/face_detection_short_range", "face_landmark/face_landmark")


def restore_data_files(work: Work) -> None:
    for name in _FACE_NETWORKS:
        if not (target := face_mesh.NETWORKS / f"{Path(name).name}.tflite").exists():
            source = distribution("mediapipe").locate_file(f"mediapipe/modules/{name}.tflite")
            shutil.copyfile(str(source), target)
    if not lexicon.DICTIONARY.exists():
        write_dictionary(lexicon.DICTIONARY)
    if not g2p.WEIGHTS.exists():
        train_g2p(g2p.WEIGHTS)
    if not voice_activity.WEIGHTS.exists():
        shutil.copyfile(voice_activity_weights(work), voice_activity.WEIGHTS)
