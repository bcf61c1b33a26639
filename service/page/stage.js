// The picture, with the tracked mouth and what is wrong with the view.

import { $, say } from "./dom.js";

const HINTS = {
  no_face: "No face in view",
  too_dark: "Too dark to read the lips",
  turned: "Turn toward the camera",
  covered: "The mouth is covered",
};

let video = null;

/** `mode` is "idle", "devices", "recording" or "live". */
export function showStage(mode, picture = null, caption = "") {
  video?.remove();
  video = picture;
  if (video) $("picture").prepend(video);
  document.body.dataset.mode = mode;
  say($("caption"), caption);
  clearTracking();
}

export function clearTracking() {
  $("mouth").hidden = true;
  say($("hint"), "");
}

export function showTracking({ mouth, hint }) {
  const blind = video && (!video.videoWidth || video.srcObject?.getVideoTracks()[0]?.readyState === "ended");
  say($("hint"), blind ? "No picture: listening by sound alone" : (HINTS[hint] ?? ""));
  $("mouth").hidden = !mouth;
  if (!mouth) return;
  if (video?.videoWidth) $("picture").style.setProperty("--shape", video.videoWidth / video.videoHeight);
  Object.assign($("mouth").style, {
    left: `${100 * mouth.x}%`,
    top: `${100 * mouth.y}%`,
    width: `${100 * mouth.width}%`,
    height: `${100 * mouth.height}%`,
  });
}
