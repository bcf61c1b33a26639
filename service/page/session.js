// One source feeding two streams: `fused`, and `heard`, which gets the same sound and no pictures.

import { token } from "./api.js";
import { Stream } from "./lipwise.js";
import { NoiseMixer } from "./noise.js";

export class Session {
  capture = null;
  fused = null;
  heard = null;
  /** `{grammar}`, `{phrases}`, or empty for the server's own. */
  grammar = {};
  profile = undefined;
  noise = new NoiseMixer();
  #enrolling = false;
  #muted = false;
  #watchers = [];

  /** Handle events of every "fused" or "heard" stream that is opened from now on. */
  on(name, type, handler) {
    this.#watchers.push({ name, type, handler });
  }

  send(capture) {
    this.close();
    const start = { ...this.grammar, audio: { sample_rate: capture.sampleRate } };
    const fused = this.#open("fused", { ...start, profile: this.profile });
    const heard = this.#open("heard", { ...start, streams: ["audio"] });
    this.capture = capture;
    this.mute(this.#muted);
    capture.onframe = (jpeg, time) => fused.sendFrame(jpeg, time);
    capture.onaudio = (samples, time) => {
      const mixed = this.#enrolling ? samples : this.noise.mix(samples, capture.sampleRate);
      fused.sendAudio(mixed, time);
      heard.sendAudio(mixed, time);
    };
  }

  /** Follow the server's own microphone and camera. */
  watch() {
    this.close();
    this.#open("fused", { path: "v1/live" });
  }

  mute(muted) {
    this.#muted = muted;
    if (!this.capture) return;
    this.fused.mute(muted);
    this.heard.mute(muted || this.#enrolling);
  }

  get enrolling() {
    return this.#enrolling;
  }

  /** Enrolment gets the sound without added noise, and its prompts are not commands. */
  set enrolling(enrolling) {
    this.#enrolling = enrolling;
    this.mute(this.#muted);
  }

  /** Rejects with the server's error, and then the old grammar stays. */
  async setGrammar(source) {
    if (!(this.capture && this.fused.ready)) await check(source);
    for (const stream of this.#sending()) await stream.setGrammar(source);
    this.grammar = source;
  }

  /** Release the devices now, and let the last finals come. */
  stop() {
    if (!this.capture) return this.close();
    const streams = this.#sending();
    this.#release();
    for (const stream of streams) stream.stop();
  }

  close() {
    this.#release();
    this.fused?.close();
    this.heard?.close();
  }

  #release() {
    this.capture?.close();
    this.capture = null;
  }

  #sending() {
    return this.capture ? [this.fused, this.heard] : [];
  }

  #open(name, options) {
    const stream = (this[name] = new Stream({ ...options, token: token() }));
    for (const w of this.#watchers) if (w.name === name) stream.on(w.type, w.handler);
    return stream;
  }
}

/** Have the server compile a grammar, on a stream of its own. */
async function check(source) {
  const stream = new Stream({ ...source, token: token() });
  await new Promise((resolve, reject) => {
    stream.on("ready", resolve).on("error", reject);
    stream.on("lost", () => reject({ message: "the server does not answer" }));
  }).finally(() => stream.close());
}
