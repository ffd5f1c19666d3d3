// What a person has typed, skipped or could undo. It outlives a change of page, and a reload.

const KEY = "harken";

function restore() {
  try {
    return new Map(JSON.parse(sessionStorage[KEY] ?? "[]"));
  } catch {
    return new Map(); // the browser blocks storage, so only a reload forgets
  }
}

const values = restore();

/** The array or object of this name, to be changed in place. At first it is `empty`. */
export function kept(name, empty) {
  if (!values.has(name)) values.set(name, empty);
  return values.get(name);
}

addEventListener("pagehide", () => {
  try {
    sessionStorage[KEY] = JSON.stringify([...values]);
  } catch (error) {
    console.warn(error);
  }
});
