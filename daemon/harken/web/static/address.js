// The address, which holds a page's choices and the place in its list, as in #history?days=7&at=52.
// A row with a `data-place` can be that place. The browser's history also keeps the exact position.

const SAVE_AFTER_MS = 200;

let saveTimer;

export function readAddress() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  const { at, ...choices } = Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value));
  return { name, choices, at };
}

export function addressOf(name, values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== "")));
  return query ? `#${name}?${query}` : `#${name}`;
}

export function writeAddress(name, choices, { push = false } = {}) {
  const address = addressOf(name, { ...choices, at: push ? null : readAddress().at });
  if (address !== location.hash) history[push ? "pushState" : "replaceState"](history.state, "", address);
}

const rowAt = (at) => at && document.querySelector(`main [data-place="${CSS.escape(at)}"]`);

/** The row at the top of the window, once the list's start has scrolled out of it. */
function currentPlace() {
  const rows = [...document.querySelectorAll("main [data-place]")];
  const row = rows[0]?.getBoundingClientRect().top < 0 && rows.find((each) => each.getBoundingClientRect().bottom > 0);
  return row ? { at: row.dataset.place, top: row.getBoundingClientRect().top, y: scrollY } : { y: scrollY };
}

function scrollToPlace({ at, top = 0, y = 0 }) {
  const row = rowAt(at);
  scrollTo(scrollX, row ? scrollY + row.getBoundingClientRect().top - top : y);
}

export function savePlace() {
  clearTimeout(saveTimer);
  if (!document.querySelector("main > .opened")) return; // the page is not yet where it was left
  const [{ name, choices }, place] = [readAddress(), currentPlace()];
  history.replaceState(place, "", addressOf(name, { ...choices, at: place.at }));
}

export function goToPlace() {
  scrollToPlace(history.state ?? { at: readAddress().at, top: -1 });
  document.querySelector("main > div").classList.add("opened");
}

/** What is being read stays where it is, though `redraw` adds rows above it. */
export function holdingPlace(redraw) {
  const place = currentPlace();
  redraw();
  if (rowAt(place.at)) scrollToPlace(place);
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => (clearTimeout(saveTimer), (saveTimer = setTimeout(savePlace, SAVE_AFTER_MS))));
addEventListener("click", ({ target }) => target.closest("a") && savePlace(), { capture: true });
addEventListener("popstate", () => clearTimeout(saveTimer));
