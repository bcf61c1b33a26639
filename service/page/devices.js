// Choosing the microphone and camera, and explaining why they did not open.

import { $, offer } from "./dom.js";
import { Capture } from "./lipwise.js";

const NO_CAMERA = "none";

export async function openDevices() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow a microphone only over HTTPS or on localhost.");
  }
  const camera = $("camera").value !== NO_CAMERA && $("camera").value;
  try {
    return await Capture.devices({ microphone: $("microphone").value, camera });
  } catch (error) {
    throw new Error(explain(error, "microphone"));
  } finally {
    await listDevices();
  }
}

export function explain({ name, message }, device) {
  return {
    NotAllowedError: `The ${device} is blocked. Allow it in the address bar, then start again.`,
    NotFoundError: `No ${device} was found.`,
    OverconstrainedError: `The chosen ${device} is gone. Choose another.`,
    NotReadableError: `The ${device} is in use by another program.`,
  }[name] ?? `The ${device} did not open: ${message}`;
}

export async function listDevices() {
  const found = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  // Labels are empty until the user has given permission.
  const choices = (kind) =>
    found.filter((d) => d.kind === kind && d.label).map((d) => [d.deviceId, d.label]);
  offer($("microphone"), [["", "Default"], ...choices("audioinput")]);
  offer($("camera"), [["", "Default"], ...choices("videoinput"), [NO_CAMERA, "None"]]);
}
