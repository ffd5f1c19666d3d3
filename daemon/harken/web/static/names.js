// The box for a species or a name. It says what the text means to the station before it is saved.

import { get } from "./api.js";
import { closed, dialog, fill, h } from "./dom.js";

const MATCH_AFTER_MS = 250;

async function offerKnownNames() {
  const titles = await get("labels").catch(() => null);
  if (titles) fill(document.getElementById("names"), titles.map((value) => h("option", { value })));
}

/** To follow a name in the message that it was saved. */
export const newness = (match) => (match?.is_new ? " That is a new name." : "");

/**
 * `save(text, match)` gets a name only once it is clear which is meant: a near miss, or a species
 * with several classes, is asked about first. An empty text has no match. `attributes` are the box's.
 */
export function nameForm({ save, button = "Save", onInput, ...attributes }) {
  const input = h("input", { list: "names", maxlength: 100, autocomplete: "off", onfocus: offerKnownNames, ...attributes });
  const hint = h(".hint", { role: "status" });
  const typed = () => input.value.trim();
  let timer, isSaving, hinted;

  async function saving(action) {
    if (isSaving) return;
    isSaving = true;
    clearTimeout(timer);
    try {
      await action();
    } catch (error) {
      hinted = null;
      fill(hint, h("p.problem", `Not saved. ${error.message}`));
    } finally {
      isSaving = false;
    }
  }

  const accept = async (text, match) => (await save(text, match), (hinted = null), fill(hint));
  const choice = (shown, text, match) => h("button", { type: "button", onclick: () => saving(() => accept(text, match)) }, shown);

  function explain(text, match) {
    if (hinted === text) return; // its buttons may be under a finger
    hinted = text;
    const candidates = match.candidates.map((each) => choice(each.title, each.label, each));
    if (match.is_ambiguous) return fill(hint, h("p", `Which “${text}” is it?`), h(".choices", candidates));
    if (match.is_new && candidates.length) {
      return fill(hint, h("p", `“${text}” is not a known name. Did you mean one of these?`),
        h(".choices", candidates, choice(`Keep “${text}” as a new name`, text, match)));
    }
    if (match.is_new) return fill(hint, h("p", `“${text}” is a new name. Retraining will learn it as a class of its own.`));
    const latin = match.scientific_name && [", ", h("i", match.scientific_name)];
    return fill(hint, match.title !== input.defaultValue && h("p", `Known as ${match.title}`, latin));
  }

  async function lookUp() {
    const text = typed();
    const match = text && await get("name", { text }).catch(() => null); // saving says what is wrong
    if (match && text === typed() && text !== input.defaultValue && !isSaving) explain(text, match);
  }

  input.addEventListener("input", () => {
    onInput?.(input.value);
    hinted = null;
    fill(hint);
    clearTimeout(timer);
    timer = setTimeout(lookUp, MATCH_AFTER_MS);
  });

  const onsubmit = (event) => (event.preventDefault(), saving(async () => {
    const text = typed();
    if (text === input.defaultValue) return input.focus();
    const match = text && await get("name", { text });
    if (!match?.candidates?.length) return accept(text, match);
    explain(text, match);
    return hint.scrollIntoView({ block: "nearest" });
  }));

  const submit = h("button.primary", { "data-key": attributes["data-key"] && `save ${attributes["data-key"]}` }, button);
  return Object.assign(h("form.named", { onsubmit }, h(".naming", input, submit), hint), { input });
}

/** Ask in a dialog, which stays open with its text until `save` has returned true or it is closed. */
export function askForName(title, about, { save, ...options }) {
  const form = nameForm({
    required: true, placeholder: "A species, or any name", ...options,
    save: async (...name) => (await save(...name)) && box.close(),
  });
  const box = dialog(title, about && h("p.muted", about), form);
  form.input.focus();
  return closed(box);
}
