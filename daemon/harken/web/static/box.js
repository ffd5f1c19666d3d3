// Drawing a box on a spectrogram, with a mouse or a finger.

import { frequencyAt, heightOf } from "./charts.js";
import { clipButton } from "./clip.js";
import { h, percent } from "./dom.js";

const LEAST_DRAG_PX = 6;

/**
 * Lets a box be dragged on `area`. A box is [left, right, bottom, top], each as a share of the area.
 * Gives a function that outlines one, or none; a drag that is cancelled goes back to that.
 */
export function drawable(area, { onStart = () => {}, onDrawn }) {
  const outline = area.appendChild(h("span.outline", { hidden: true }));
  let first, drawn, resting;

  function show(box) {
    const [left, right, bottom, top] = box ?? [];
    outline.hidden = !box;
    if (box) Object.assign(outline.style, { left: percent(left), width: percent(right - left), bottom: percent(bottom), height: percent(top - bottom) });
  }

  function between(...points) {
    const { left, bottom, width, height } = area.getBoundingClientRect();
    const shares = (of) => points.map((each) => Math.min(1, Math.max(0, of(each)))).sort((a, b) => a - b);
    return [...shares((each) => (each.clientX - left) / width), ...shares((each) => (bottom - each.clientY) / height)];
  }

  area.addEventListener("dragstart", (event) => event.preventDefault());
  area.addEventListener("pointerdown", (event) => ([first, drawn] = [event, null]));
  area.addEventListener("pointermove", (event) => {
    if (!first || !event.buttons) return;
    const drags = [Math.abs(event.clientX - first.clientX), Math.abs(event.clientY - first.clientY)];
    if (event.pointerType === "mouse" && Math.max(...drags) > 1) onStart();
    if (Math.min(...drags) < LEAST_DRAG_PX) return;
    area.setPointerCapture(event.pointerId); // which also keeps the release from playing a clip
    show((drawn = between(first, event)));
  });
  area.addEventListener("pointerup", () => {
    if (first && drawn) onDrawn(drawn);
    first = null;
  });
  area.addEventListener("pointercancel", () => ((first = null), show(resting)));
  return (box) => show((resting = box));
}

/** A box is [start, end, low, high], in seconds of the clip and in Hz. A press without a drag plays. */
export function boxPicker(clip, [startS, endS, lowHz, highHz], onDrawn) {
  const { duration_s: durationS, bands_hz: bandsHz } = clip;
  const picker = h(".picker", clipButton(clip, "the example", { scale: true }));
  const inClip = (box) => [
    ...box.slice(0, 2).map((x) => Number((x * durationS).toFixed(4))),
    ...box.slice(2).map((y) => Math.round(frequencyAt(y, bandsHz))),
  ];
  const outline = drawable(picker, { onDrawn: (box) => onDrawn(inClip(box)) });
  outline([startS / durationS, endS / durationS, heightOf(lowHz, bandsHz), heightOf(highHz, bandsHz)]);
  return picker;
}
