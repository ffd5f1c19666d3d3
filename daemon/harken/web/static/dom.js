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

/** Replace the children. One that is there already stays in place, with its focus and picture. */
export function fill(element, ...children) {
  const wanted = children.flat(Infinity).filter((each) => each || each === 0);
  const replace = () => {
    const kept = new Set(wanted);
    for (const child of [...element.childNodes]) if (!kept.has(child)) child.remove();
    let next = element.firstChild;
    for (const child of wanted) {
      if (child === next) next = next.nextSibling;
      else if (next) next.before(child);
      else element.append(child);
    }
  };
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

/** Gives the element that `make(data)` gave before, for as long as equal data is still shown. */
export function reusing(make) {
  let made = new Map();
  return (items) => {
    const keyed = items.map((each) => [JSON.stringify(each), each]);
    made = new Map(keyed.map(([key, each]) => [key, made.get(key) ?? make(each)]));
    return [...made.values()];
  };
}

/** `options` are [value, text] pairs. A value that is not among them, as from a bookmark, is added. */
export function select(label, options, value, onchange) {
  const isChosen = ([each]) => String(each) === String(value ?? "");
  const offered = !value || options.some(isChosen) ? options : [...options, [value, value]];
  const choices = offered.map((each) => h("option", { value: each[0], selected: isChosen(each) }, each[1]));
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

export const clearToast = () => fill(document.getElementById("toast"));
