# Laid over compose.yaml, publishes a Linux host's microphone and camera at /v1/live.
services:
  lipwise:
    command: [serve, --capture]
    devices: [/dev/snd, "${CAMERA:-/dev/video0}:/dev/video0"]
    # The host's groups; `getent group audio video` shows their numbers.
    group_add: ["${AUDIO_GID:-29}", "${VIDEO_GID:-44}"]
