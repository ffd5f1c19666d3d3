// Talking to `harken web`.

export const UNREACHABLE = 0;
export const BAD_REQUEST = 400;
export const NEEDS_TOKEN = 401;
export const NOTHING_STORED = 409;
export const CONFLICT = 412; // someone else has changed what an edit would replace

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `api/${path}?${new URLSearchParams(given)}`;
}

// A station that loses its power closes no connection, so every request has a time limit.
const TIMEOUT_MS = 30_000;

async function request(url, options, timeoutMs = TIMEOUT_MS) {
  const unreachable = ({ name }) => {
    const text = name === "TimeoutError" ? "The station has not answered in time. It may be busy, or off." : "The dashboard cannot be reached. Is the station on?";
    throw Object.assign(new Error(text), { status: UNREACHABLE });
  };
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeoutMs) }).catch(unreachable);
  if (response.ok) return response.json().catch(unreachable);
  const content = await response.json().catch(() => ({ error: `the answer was error ${response.status}` }));
  const text = `${content.error[0]?.toUpperCase()}${content.error.slice(1)}.`;
  throw Object.assign(new Error(text), { status: response.status });
}

/** Bytes travel in JSON as base 64. */
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (each) => each.charCodeAt(0));

export const get = (path, query, timeoutMs) => request(address(path, query), {}, timeoutMs);

export const post = (path, body, timeoutMs) =>
  request(address(path), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  }, timeoutMs);
