// The noise slider, push to talk, and dropping a file.

import { $ } from "./dom.js";

const CLEANEST_SNR = 25;

export function wireNoise(session) {
  const slider = $("noise");
  slider.oninput = () => {
    const level = slider.valueAsNumber;
    session.noise.snr = level ? CLEANEST_SNR - level : Infinity;
    slider.ariaValueText = $("noise-level").value = level ? `${session.noise.snr} dB SNR` : "Off";
  };
  slider.oninput();
}

export function wirePushToTalk(session) {
  const button = $("talk");
  const hold = (held) => {
    if (button.ariaPressed === String(held)) return;
    button.ariaPressed = held;
    if ($("push").checked) session.mute(!held);
  };
  $("push").onchange = () => {
    button.hidden = !$("push").checked;
    session.mute($("push").checked);
    button.focus();
  };
  button.onpointerdown = ({ pointerId }) => {
    button.setPointerCapture(pointerId);
    hold(true);
  };
  button.onlostpointercapture = window.onblur = () => hold(false);
  // Space keeps its meaning on the other controls.
  const isTalkKey = ({ code, target }) =>
    code === "Space" && !button.hidden && [button, document.body, $("noise")].includes(target);
  window.onkeydown = (event) => {
    if (!isTalkKey(event)) return;
    event.preventDefault();
    hold(true);
  };
  window.onkeyup = ({ code }) => {
    if (code === "Space") hold(false);
  };
}

export function wireFiles(open) {
  $("browse").onclick = () => $("file").click();
  $("file").onchange = () => {
    if ($("file").files.length) open($("file").files[0]);
    $("file").value = "";
  };
  window.ondragover = (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  window.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    open(event.dataTransfer.files[0]);
  };
}
