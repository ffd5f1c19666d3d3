// A clip's spectrogram, which plays when pressed. One clip sounds at a time.

import { addressOf } from "./address.js";
import { address, get } from "./api.js";
import { frequencyTicks } from "./charts.js";
import { h, percent, toast } from "./dom.js";
import { frequency } from "./format.js";

const NOT_FOUND = 404;

const audio = new Audio();
let playing = null;

/** A clip is an event's, or any span of a recording. */
const clipPath = (clip, form) => [
  clip.span ? `spans/${form}` : `clips/${clip.event}/${form}`,
  { ...clip.span, v: clip.version, context: clip.context || null },
];

export const clipAddress = (clip, form) => address(...clipPath(clip, form));

export const isPlaying = () => playing !== null;

export function stopPlaying() {
  audio.pause();
  playing?.setAttribute("aria-pressed", false);
  playing = null;
}

audio.addEventListener("ended", stopPlaying);
// A headset, a telephone call or a lost connection can stop the sound too.
audio.addEventListener("pause", () => audio.paused && stopPlaying());
audio.addEventListener("error", sayUnplayable);

function sayUnplayable() {
  if (playing) toast("This clip cannot be played.", { problem: true });
  stopPlaying();
}

function followPlayback(button, clip) {
  if (playing !== button) return;
  if (!button.isConnected) return stopPlaying(); // or it would seem to be the sound of another clip
  button.style.setProperty("--played", percent((audio.currentTime * clip.speed) / clip.duration_s));
  requestAnimationFrame(() => followPlayback(button, clip));
}

async function toggle(button, clip) {
  const wasPlaying = playing === button;
  stopPlaying();
  if (wasPlaying) return;
  playing = button;
  button.setAttribute("aria-pressed", true);
  audio.src = clipAddress(clip, "sound");
  followPlayback(button, clip);
  try {
    await audio.play();
  } catch (error) {
    if (playing !== button) return;
    if (["NotAllowedError", "AbortError"].includes(error.name)) stopPlaying();
    else sayUnplayable();
  }
}

/** Audio from an original file is checked for speech only once its picture is asked for. */
async function explainAbsence(button, clip) {
  const failure = await get(...clipPath(clip, "picture")).catch((error) => error);
  button.querySelector("img").remove();
  if (failure.status !== NOT_FOUND) return button.append(h("span.no-picture", "The picture could not be loaded"));
  const holder = button.closest("li, figure, .question");
  holder?.querySelectorAll("a").forEach((link) => link.remove());
  holder?.querySelectorAll("[data-judges]").forEach((answer) => (answer.disabled = true));
  return button.replaceWith(h(".clip.gone", failure.message.slice(0, -1)));
}

/** `marked` brackets the sound that the clip is about, `scale` adds frequencies, and `key` plays it. */
export function clipButton(clip, label, { marked = false, scale = false, key = null } = {}) {
  const [start, end] = [clip.sound_start_s, clip.sound_end_s].map((s) => s / clip.duration_s);
  const ticks = scale && frequencyTicks(clip.bands_hz).map(({ hz, height }) =>
    h("span.tick", { style: { bottom: percent(height) } }, frequency(hz)));
  const speed = clip.speed < 1 ? `${1 / clip.speed}× slower` : `${clip.speed}× faster`;
  const button = h("button.clip",
    { "aria-label": `Play ${label}`, "aria-pressed": false, "aria-keyshortcuts": key, "data-key": `play ${JSON.stringify(clipPath(clip, ""))}`, onclick: () => toggle(button, clip) },
    h("img", { src: clipAddress(clip, "picture"), alt: "", loading: "lazy", onerror: () => explainAbsence(button, clip) }),
    marked && h("span.bracket", { style: { left: percent(start), width: percent(end - start) } }),
    ticks,
    clip.speed !== 1 && h("span.speed", speed),
    h("span.play"));
  return button;
}

export const downloadLink = (clip) =>
  h("a.button.quiet", { href: clipAddress(clip, "download"), download: true }, "Download");

/** To the Search page, with a clip or a cluster as the example. */
export function findLink({ span, event, mixture, cluster }) {
  const example = span ? { span: JSON.stringify(span) } : mixture ? { mixture, cluster } : { event };
  return h("a.button.quiet", { href: addressOf("search", example) }, "Find more");
}
