// Guided enrolment, and the stored profiles.

import { call } from "./api.js";
import { $, offer, percent, say } from "./dom.js";

const PROMPTS = 10;
const ADVICE = {
  no_match: "That was not the phrase. Say it again.",
  no_face: "Your mouth was not in view. Face the camera and say it again.",
  too_noisy: "It is too noisy to learn from. Say it again where it is quieter.",
};

export class Enrolment {
  #session;
  #prompts = [];
  #done = 0;

  /** `restart` opens the streams again, as a change of profile needs. */
  constructor(session, restart) {
    this.#session = session;
    $("enrol").onclick = () => this.#attempt(() => this.#begin());
    $("skip").onclick = () => this.#next();
    $("cancel").onclick = () => this.#end("");
    $("saving").onsubmit = (event) => {
      event.preventDefault();
      this.#attempt(() => this.#save());
    };
    $("profile").onchange = () => {
      this.#choose();
      restart();
    };
    $("forget").onclick = () => this.#attempt(() => this.#forget());
    session.on("fused", "enrolled", (event) => this.#enrolled(event));
    // The server forgets the prompt when the grammar changes.
    session.on("fused", "grammar_set", () => session.enrolling && this.#ask());
    for (const type of ["lost", "closed"]) {
      session.on("fused", type, () => {
        if (session.enrolling) this.#end("The stream ended before the profile was saved.", "bad");
      });
    }
  }

  async listProfiles(chosen) {
    const { profiles } = await call("profiles");
    offer($("profile"), [["", "None"], ...profiles.map((name) => [name, name])], chosen);
    this.#choose();
  }

  #choose() {
    this.#session.profile = $("profile").value || undefined;
    $("forget").disabled = !$("profile").value;
  }

  #attempt(action) {
    action().catch(({ message }) => say($("enrol-note"), message, "bad"));
  }

  async #begin() {
    const { capture, fused } = this.#session;
    if (!capture?.video.srcObject?.getVideoTracks().length) {
      throw new Error("Start the camera first.");
    }
    const reply = await fused.request({ type: "prompts", count: PROMPTS }, "prompts");
    this.#prompts = reply.prompts;
    this.#done = 0;
    this.#session.enrolling = true;
    $("enrolment").dataset.active = true;
    $("save").disabled = true;
    say($("enrol-note"), "");
    this.#ask();
    $("skip").focus();
  }

  #ask() {
    const text = this.#prompts[this.#done] ?? null;
    Object.assign($("progress"), { max: this.#prompts.length, value: this.#done });
    say($("prompt"), text === null ? "That was the last one." : `“${text}”`);
    $("skip").disabled = text === null;
    this.#session.fused.send({ type: "enroll", text });
    if (text === null) $("name").focus();
  }

  #next() {
    this.#done++;
    this.#ask();
  }

  #enrolled({ accepted, reason, phrases }) {
    if (!this.#session.enrolling) return;
    if (!accepted) {
      say($("enrol-note"), ADVICE[reason] ?? reason, "bad");
      return this.#ask();
    }
    say($("enrol-note"), `Phrases learned: ${phrases}`, "good");
    $("save").disabled = false;
    this.#next();
  }

  async #save() {
    const message = { type: "save_profile", name: $("name").value.trim() || null };
    const { name, benefit } = await this.#session.fused.request(message, "profile_saved");
    const gain = benefit
      ? ` The lips alone misread ${percent(benefit.errors_before)} of these ${benefit.words} words` +
        ` before, and ${percent(benefit.errors_after)} after.`
      : "";
    this.#end((name ? `Saved as ${name}.` : "In use until you stop; not stored.") + gain, "good");
    if (name) await this.listProfiles(name);
  }

  async #forget() {
    const name = $("profile").value;
    if (!confirm(`Delete the profile ${name} from the server?`)) return;
    await call(`profiles/${encodeURIComponent(name)}`, { method: "DELETE" });
    await this.listProfiles();
    say($("enrol-note"), `Deleted ${name}.`);
  }

  #end(text, tone) {
    this.#session.enrolling = false;
    this.#session.fused.send({ type: "enroll", text: null });
    $("enrolment").dataset.active = false;
    say($("enrol-note"), text, tone);
  }
}
