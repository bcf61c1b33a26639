// A card of one stream's words: the latest large, the earlier ones listed.

import { element, percent } from "./dom.js";

const KEPT = 30, DOUBTFUL = 0.6;
const REASONS = {
  no_match: "No sentence matched well enough",
  incomplete: "The sentence broke off",
  too_long: "It went on too long",
  still_face: "The lips on camera did not move",
  no_voice: "The lips moved, but there was no voice",
};

const reasonOf = ({ reason }) => REASONS[reason] ?? reason;
const chip = (...content) => element("span", { className: "chip" }, ...content);

export class Results {
  #now; #facts; #history;

  constructor(card) {
    [this.#now, this.#facts, this.#history] = card.querySelectorAll(".now, .facts, .history");
  }

  partial({ text }) {
    if (text) this.#show("partial", [text], []);
  }

  /** A remark in place of words. */
  note(text) {
    this.#show("note", [text], []);
  }

  final(final) {
    if (final.rejected) {
      const nearest = final.alternatives.slice(0, 1).map(({ text }) => chip(`nearest: ${text}`));
      this.#show("rejected", [`Ignored. ${reasonOf(final)}.`], nearest);
    } else {
      const words = final.words.flatMap(({ word, confidence }) => {
        const className = confidence < DOUBTFUL ? "doubtful" : "";
        return [element("span", { className, title: `${percent(confidence)} sure` }, word), " "];
      });
      const slots = Object.entries(final.slots).map(([name, value]) =>
        chip(`${name} `, element("b", {}, value)));
      this.#show("final", words, [chip(`${percent(final.confidence)} sure`), ...slots]);
    }
    const text = final.rejected ? reasonOf(final) : (final.phrase ?? final.text);
    this.#history.prepend(element("li", { className: final.rejected ? "rejected" : "accepted" },
      element("span", {}, text), element("small", {}, percent(final.confidence))));
    this.#history.children[KEPT]?.remove();
  }

  #show(kind, words, facts) {
    this.#now.dataset.kind = kind;
    this.#now.replaceChildren(...words);
    this.#facts.replaceChildren(...facts);
  }
}
