// The grammar editor.

import { $, offer, say } from "./dom.js";

// As the server tells the two apart in a file.
const JSGF = /^\W?[ \t]*(#JSGF|(public[ \t]+)?<[^<>\n]+>\s*=)/im;
const PHRASES = "lights on\nlights off\nopen the door\ncall for help";

export class GrammarEditor {
  #session;
  #texts = { own: PHRASES };

  constructor(session) {
    this.#session = session;
    $("stock").onchange = () => this.choose($("stock").value);
    // Edits are kept apart, so that loading another grammar does not lose them.
    $("grammar").oninput = () => {
      this.#texts.own = $("grammar").value;
      $("stock").value = "own";
      say($("grammar-note"), "Not applied yet.");
    };
    $("apply").onclick = () => this.#apply();
    $("grammar").onkeydown = ({ key, ctrlKey, metaKey }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) this.#apply();
    };
    session.on("fused", "ready", () => this.#suggest());
  }

  /** `stock` maps names to JSGF. */
  offer(stock) {
    Object.assign(this.#texts, stock);
    const named = Object.keys(stock).map((name) => [name, `Stock: ${name}`]);
    offer($("stock"), [["", "The server's grammar"], ...named, ["own", "Your own"]]);
  }

  choose(name) {
    $("stock").value = name;
    $("grammar").value = this.#texts[name] ?? "";
    return this.#apply();
  }

  async #apply() {
    const text = $("grammar").value;
    const source = JSGF.test(text) ? { grammar: text } : { phrases: text.split("\n") };
    say($("grammar-note"), "Compiling…");
    try {
      await this.#session.setGrammar(text.trim() ? source : {});
    } catch (error) {
      return this.#fail(error);
    }
    $("grammar").ariaInvalid = false;
    say($("grammar-note"), "In use.", "good");
    this.#suggest();
  }

  #fail({ message, line }) {
    const editor = $("grammar"), lines = editor.value.split("\n");
    editor.ariaInvalid = true;
    say($("grammar-note"), `Not applied: ${message}`, "bad");
    if (!lines[line - 1]) return;
    const end = lines.slice(0, line).join("\n").length;
    editor.focus();
    editor.setSelectionRange(end - lines[line - 1].length, end);
    editor.scrollTop = (line - 3) * parseFloat(getComputedStyle(editor).lineHeight);
  }

  async #suggest() {
    if (!this.#session.capture) return;
    const asked = this.#session.fused.request({ type: "prompts", count: 3 }, "prompts");
    const { prompts } = await asked.catch(() => ({ prompts: [] }));
    const quoted = [...new Set(prompts)].map((prompt) => `“${prompt}”`);
    say($("suggestions"), quoted.length ? `Try saying ${quoted.join(", ")}` : "");
  }
}
