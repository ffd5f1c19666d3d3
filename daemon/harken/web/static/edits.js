// Changing the store: each change is made once, replaces nobody's work unasked, and can be undone.

import { BAD_REQUEST, CONFLICT, post, UNREACHABLE } from "./api.js";
import { clearToast, closed, dialog, h, toast } from "./dom.js";
import { kept } from "./kept.js";

const MAX_UNDOS = 500;
const FIRST_SERVER_ERROR = 500; // a proxy answers so when it has lost the station's reply

// A request that failed may have been recorded all the same, so its repeat has the same token.
let unanswered = {};

const newToken = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

async function send(path, body, onUnanswered) {
  const request = JSON.stringify([path, body]);
  if (unanswered.request !== request) unanswered = { request, edit: newToken() };
  const { edit } = unanswered;
  try {
    const reply = await post(path, { ...body, edit });
    unanswered = {};
    return { ...reply, edit };
  } catch (error) {
    const mayBeRecorded = error.status === UNREACHABLE || error.status >= FIRST_SERVER_ERROR;
    if (mayBeRecorded) onUnanswered({ edit, isUnconfirmed: true, text: "A change that the station did not confirm." });
    throw error;
  }
}

/**
 * `body.seen` is what the person was shown. If someone else has changed that, they are asked
 * whether `wish` is to replace it. Returns the reply with its `edit` token, or null if they decline.
 * If no reply comes, `onUnanswered` gets a step for `Undos`, since the change may have been made.
 */
export async function change(path, body, wish, onUnanswered) {
  try {
    return await send(path, body, onUnanswered);
  } catch (error) {
    if (error.status !== CONFLICT) throw error;
    const box = dialog("Not saved yet", h("p", error.message), h(".choices",
      h("button", { onclick: () => box.close() }, "Leave it as it is"),
      h("button.danger", { onclick: () => box.close("overrule") }, wish)));
    return (await closed(box)) ? send(path, { ...body, seen: undefined, overrule: true }, onUnanswered) : null;
  }
}

/** The steps that can be taken back in one place, the latest last. Each has a `text`. */
export class Undos {
  #steps;

  constructor(name) {
    this.#steps = kept(`undos ${name}`, []);
  }

  get last() {
    return this.#steps.at(-1);
  }

  /** A step with no `edit` changed nothing in the store. One that repeats the last replaces it. */
  add(step) {
    if (step.edit && step.edit === this.last?.edit) this.#steps.pop();
    this.#steps.push(step);
    this.#steps.splice(0, this.#steps.length - MAX_UNDOS);
  }

  /** One that can never be undone is dropped too, so that those before it can be reached. */
  async undo(step = this.last) {
    const drop = () => this.#steps.includes(step) && this.#steps.splice(this.#steps.indexOf(step), 1);
    if (step.edit === unanswered.edit) unanswered = {}; // to make it again is then a new edit
    try {
      if (step.edit) await post("undo", { edit: step.edit, unconfirmed: step.isUnconfirmed });
    } catch (error) {
      if ([BAD_REQUEST, CONFLICT].includes(error.status)) drop();
      throw error;
    }
    drop();
  }
}

/** For a page whose edits are announced in a toast, and undone from there or by its own button. */
export function editor(name, view) {
  const undos = new Undos(name);
  // On another page, its Undo would be taken for that page's.
  view.signal.addEventListener("abort", clearToast);

  async function undo(step) {
    await undos.undo(step).finally(() => view.signal.aborted || view.refresh());
    toast(`Undone: ${step.text}`);
  }

  /** `describe(reply)` says what was done. Returns whether it was. */
  async function edit(path, body, { wish, describe, onDone }) {
    const reply = await change(path, body, wish, (step) => (undos.add(step), view.redraw()));
    const step = reply && { edit: reply.edit, text: describe(reply) };
    if (step) (undos.add(step), onDone?.(reply));
    await view.refresh();
    if (step) toast(step.text, { undo: !view.signal.aborted && (() => undo(step)) });
    return Boolean(step);
  }

  function undoLink() {
    const step = undos.last;
    return step && h("p.footnote.last-change", `Your last change: ${step.text} `,
      h("button.link", { "data-key": "undo", onclick: view.guarded(() => undo(step)) }, "Take it back"));
  }

  return { edit, undoLink, undos };
}
