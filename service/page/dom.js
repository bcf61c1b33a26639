export const $ = (id) => document.getElementById(id);

/** Strings among `children` become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

/** Put a message in `node`. `tone` is "", "good" or "bad". */
export function say(node, text, tone = "") {
  // Screen readers would repeat a message that is set again.
  if (node.textContent !== text) node.textContent = text;
  node.dataset.tone = tone;
}

/** Replace a list's choices with `[value, label]` pairs, keeping the chosen one if it is there. */
export function offer(select, choices, chosen = select.value) {
  select.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  if (choices.some(([value]) => value === chosen)) select.value = chosen;
}
