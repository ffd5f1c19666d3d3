// Answering by key. A key presses the button that shows it, so it does only what the page offers.

import { h } from "./dom.js";

const JUDGING_KEYS = ["Y", "N", "R"]; // their buttons are disabled if the clip cannot be heard

/** Each action is its text, its key, what it does, whether it can be done now, and its style. */
export const answerButtons = (actions) => h(".verdicts", actions.map(([text, key, onclick, enabled, kind = "plain"]) =>
  h(`button.${kind}`, { onclick: () => onclick(), disabled: !enabled, "data-key": key, "aria-keyshortcuts": key, "data-judges": JUDGING_KEYS.includes(key) },
    text, h("kbd", { "aria-hidden": true }, key))));

export const playHint = () => h("span.keys", " · ", h("kbd", "P"), " plays");

/** On a keyboard for another script, a key stands for the Latin letter in its place. */
function letterOf({ key, code }) {
  if (key === " ") return "P";
  return /^[ -~]$/.test(key) ? key.toUpperCase() : key?.length === 1 && code.match(/^Key(.)$/)?.[1];
}

/** Wherever the focus is, except in a dialog or a box for typing. Space plays, like P. */
export function followKeys(root, signal) {
  let held = null;

  function onKeyDown(event) {
    // A held key would otherwise go on into the dialog that it has opened.
    if (event.repeat && event.code === held) return event.preventDefault();
    held = null;
    const isTyping = event.target.matches("input, textarea") || document.querySelector("dialog[open]");
    const letter = letterOf(event);
    if (isTyping || !letter || event.ctrlKey || event.metaKey || event.altKey) return;
    const button = root.querySelector(`[aria-keyshortcuts="${CSS.escape(letter)}"]`);
    if (!button) return;
    event.preventDefault(); // or a menu that has the focus would jump to that letter
    held = event.code;
    if (!event.repeat) button.click();
  }

  addEventListener("keydown", onKeyDown, { signal, capture: true });
  // The release of Space presses the button that has the focus.
  addEventListener("keyup", (event) => event.code === held && event.preventDefault(), { signal, capture: true });
}
