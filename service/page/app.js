// Connects the page's parts.

import { call, setToken, token } from "./api.js";
import { wireFiles, wireNoise, wirePushToTalk } from "./controls.js";
import { listDevices } from "./devices.js";
import { $, say } from "./dom.js";
import { Enrolment } from "./enrolment.js";
import { GrammarEditor } from "./grammar.js";
import { plot } from "./plot.js";
import { Results } from "./results.js";
import { Session } from "./session.js";
import { Sources } from "./sources.js";
import { clearTracking, showStage, showTracking } from "./stage.js";

const SAMPLE = new URL("sample.mp4", import.meta.url);
const SAMPLE_CAPTION = "Synthetic sample: a computer voice and drawn lips";

const session = new Session();
const results = { fused: new Results($("fused")), heard: new Results($("heard")) };
const sources = new Sources(session, results.fused);
const grammar = new GrammarEditor(session);
const enrolment = new Enrolment(session, () => sources.restart());

for (const [name, card] of Object.entries(results)) {
  session.on(name, "ready", () => card.note("Listening…"));
  session.on(name, "partial", (event) => card.partial(event));
  session.on(name, "final", (event) => card.final(event));
}
session.on("heard", "error", ({ message }) => results.heard.note(message));
session.on("fused", "enrolled", ({ text, accepted }) =>
  results.fused.note(accepted ? `Learned “${text}”.` : "Listening…"));
session.on("fused", "weights", plot);
session.on("fused", "weights", showTracking);
session.on("fused", "ready", () => {
  say($("status"), "Listening", "good");
  if ($("notice").dataset.tone === "bad") say($("notice"), "");
});
session.on("fused", "lost", () => {
  say($("status"), "Connection lost. Reconnecting…", "bad");
  clearTracking();
});
session.on("fused", "closed", () => {
  say($("status"), "Not listening");
  if (session.capture) sources.stop();
  showStage("idle");
});
session.on("fused", "error", ({ code, message }) => {
  say($("notice"), message, "bad");
  if (code === "unauthorized") askForToken();
});

$("start").onclick = () => sources.devices().then(() => $("stop").focus());
$("sample").onclick = () =>
  sources.recording(SAMPLE, SAMPLE_CAPTION, () => grammar.choose("machine"));
$("watch").onclick = () => sources.live();
$("stop").onclick = () => {
  sources.stop();
  $("start").focus();
};
$("microphone").onchange = $("camera").onchange = () => sources.restart();
navigator.mediaDevices?.addEventListener("devicechange", listDevices);
$("token-form").onsubmit = () => {
  setToken($("token").value.trim());
  load();
};
wireNoise(session);
wirePushToTalk(session);
wireFiles((file) => sources.file(file));
listDevices();
load();

async function load() {
  try {
    const { capture, token_required } = await call("info");
    $("watch").hidden = !capture;
    if (token_required && !token()) return askForToken();
    grammar.offer(await call("grammars"));
    await enrolment.listProfiles();
    $("choices").disabled = false;
  } catch ({ status, message }) {
    if (status === 401) askForToken();
    else say($("notice"), `The server did not answer: ${message}. Reload to try again.`, "bad");
  }
}

function askForToken() {
  say($("token-note"), token() ? "That token was not accepted." : "", "bad");
  if (!$("login").open) $("login").showModal();
}
