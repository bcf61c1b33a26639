// Starting and stopping what the page listens to: devices, a recording, or the server's devices.

import { call } from "./api.js";
import { explain, openDevices } from "./devices.js";
import { $, say } from "./dom.js";
import { Capture } from "./lipwise.js";
import { showStage } from "./stage.js";

export class Sources {
  #session; #results;
  #turn = 0;
  #fileUrl = "";

  constructor(session, results) {
    this.#session = session;
    this.#results = results;
  }

  devices() {
    return this.#switchTo(openDevices, (capture) => {
      showStage("devices", capture.video);
      if (capture.cameraError) say($("notice"), explain(capture.cameraError, "camera"));
      capture.onended = () => {
        this.stop();
        say($("notice"), "The microphone was disconnected. Plug it in and start again.", "bad");
      };
    });
  }

  /** Open the devices again with the present choices, if they are in use. */
  restart() {
    if (document.body.dataset.mode === "devices") this.devices();
  }

  /** `prepare` runs once the old source has closed. */
  recording(url, caption, prepare = async () => {}, fallback = null) {
    const open = async () => {
      await prepare();
      return Capture.recording(url).catch(fallback ?? (() => {
        throw new Error("This browser cannot play the recording.");
      }));
    };
    return this.#switchTo(open, (capture) => {
      showStage("recording", capture.video, caption);
      capture.onended = () => this.stop();
      const { fused, heard } = this.#session;
      // Nothing is kept for a stream that is not ready, so playing waits for both.
      const play = () => fused.ready && heard.ready && capture.video.play().catch(() => {});
      for (const stream of [fused, heard]) stream.on("ready", play);
    });
  }

  file(file) {
    URL.revokeObjectURL(this.#fileUrl);
    this.#fileUrl = URL.createObjectURL(file);
    return this.recording(this.#fileUrl, file.name, undefined, () => this.#upload(file));
  }

  live() {
    this.#turn++;
    this.#session.watch();
    say($("notice"), "");
    showStage("live", null, "The server's microphone and camera. No picture is sent here.");
  }

  stop() {
    this.#turn++;
    this.#session.stop();
    showStage("idle");
  }

  async #switchTo(open, begin) {
    const turn = ++this.#turn;
    this.#session.close();
    showStage("idle");
    say($("notice"), "");
    try {
      const capture = await open();
      // The user may have chosen something else meanwhile.
      if (!capture || turn !== this.#turn) return capture?.close();
      this.#session.send(capture);
      begin(capture);
    } catch ({ message }) {
      say($("notice"), message, "bad");
    }
  }

  /** The server reads formats that browsers do not. */
  async #upload(file) {
    say($("notice"), `Uploading ${file.name}…`);
    const { finals } = await call("recognize", { method: "POST", body: file });
    say($("notice"), `This browser cannot play ${file.name}, so the server read it whole, ` +
      "with its own grammar and no added noise.");
    this.#results.note("Nothing was said.");
    for (const final of finals) this.#results.final(final);
  }
}
