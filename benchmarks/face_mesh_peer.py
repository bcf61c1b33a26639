"""MediaPipe's face mesh on every picture, timed. It needs an older NumPy than Lipwise does, so this
runs in an environment of its own: give it `.npy` files of RGB pictures, one path on each line.
"""

import sys
import time

import mediapipe
import numpy as np

with mediapipe.solutions.face_mesh.FaceMesh() as peer:
    for line in sys.stdin:
        pictures = np.load(line.strip())
        peer.process(pictures[0])
        start = time.process_time()
        for picture in pictures:
            peer.process(picture)
        print((time.process_time() - start) / len(pictures), flush=True)
