// Building elements. Text only ever becomes a text node, so no name can turn into markup.

const SVG_TAGS = new Set(["svg", "path", "rect", "title"]);

/** h("button.primary", {onclick}, "Save"). Children that are null, false or "" are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replace the children. */
export function fill(element, ...children) {
  const replace = () => element.replaceChildren(...children.flat(Infinity).filter((each) => each || each === 0));
  if (element.isConnected) keepingFocus(replace);
  else replace();
  return element;
}

/** The keyboard's focus stays on its control, or goes to the new one with the same `data-key`. */
export function keepingFocus(redraw) {
  const focused = document.activeElement;
  redraw();
  if (document.activeElement !== document.body || !focused) return;
  const key = focused.dataset.key;
  const heir = focused.isConnected ? focused : key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  heir?.focus({ preventScroll: true });
}

export const percent = (share) => `${(100 * share).toFixed(2)}%`;

/** `options` are [value, text] pairs. */
export function select(label, options, value, onchange) {
  const choices = options.map(([each, text]) =>
    h("option", { value: each, selected: String(each) === String(value ?? "") }, text));
  const menu = h("select", { "data-key": label, "aria-label": label }, choices);
  menu.addEventListener("change", () => onchange(menu.value));
  return h("label.field", h("span", label), menu);
}

export function segments(label, options, value, onchange) {
  return h(".segments", { role: "group", "aria-label": label }, options.map(([each, text]) =>
    h("button", {
      "aria-pressed": String(each) === String(value),
      "data-key": `${label} ${each}`,
      onclick: () => onchange(each),
    }, text)));
}

export const heading = (title, text, ...controls) =>
  h("header.heading", h("div", h("h1", title), h("p", text)), ...controls);

export const empty = (title, ...text) => h(".empty", h("h2", title), h("p", ...text));

let toastTimer;

export function toast(text, { undo, problem = false } = {}) {
  const box = document.getElementById("toast");
  const close = () => fill(box);
  const button = undo && h("button", { onclick: () => (close(), undo()) }, "Undo");
  fill(box, h(problem ? ".problem" : "div", h("span", text), button));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(close, undo || problem ? 9000 : 3500);
}

export function dialog(title, ...content) {
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() },
    h("header", h("h2", title), h("button.quiet", { onclick: () => box.close() }, "Close")),
    content);
  document.body.append(box);
  box.showModal();
  return box;
}

/** Resolves when a dialog closes, to the value that it was closed with or else to "". */
export const closed = (box) => new Promise((resolve) => box.addEventListener("close", () => resolve(box.returnValue)));
