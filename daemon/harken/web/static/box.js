// A clip's spectrogram on which a box can be drawn with a mouse or a finger.

import { heightOf } from "./charts.js";
import { clipButton } from "./clip.js";
import { h, percent } from "./dom.js";

const LEAST_DRAG_PX = 6;

/** The inverse of `heightOf`. */
function frequencyAt(height, bandsHz) {
  const place = height * (bandsHz.length - 1);
  const below = Math.min(Math.floor(place), bandsHz.length - 2);
  return bandsHz[below] + (place - below) * (bandsHz[below + 1] - bandsHz[below]);
}

/** A box is [start, end, low, high], in seconds of the clip and in Hz. A press without a drag plays. */
export function boxPicker(clip, box, onDrawn) {
  const outline = h("span.outline");
  const picker = h(".picker", clipButton(clip, "the example", { scale: true }), outline);
  let first, drawn;

  function show([start, end, low, high]) {
    const [bottom, top] = [low, high].map((hz) => heightOf(hz, clip.bands_hz));
    Object.assign(outline.style, {
      left: percent(start / clip.duration_s), width: percent((end - start) / clip.duration_s),
      bottom: percent(bottom), height: percent(top - bottom),
    });
  }

  function between(...points) {
    const { left, bottom, width, height } = picker.getBoundingClientRect();
    const shares = (of) => points.map((each) => Math.min(1, Math.max(0, of(each)))).sort((a, b) => a - b);
    return [
      ...shares((each) => (each.clientX - left) / width).map((x) => Number((x * clip.duration_s).toFixed(4))),
      ...shares((each) => (bottom - each.clientY) / height).map((y) => Math.round(frequencyAt(y, clip.bands_hz))),
    ];
  }

  picker.addEventListener("dragstart", (event) => event.preventDefault());
  picker.addEventListener("pointerdown", (event) => ([first, drawn] = [event, null]));
  picker.addEventListener("pointermove", (event) => {
    if (!first || !event.buttons) return;
    const drag = Math.min(Math.abs(event.clientX - first.clientX), Math.abs(event.clientY - first.clientY));
    if (drag < LEAST_DRAG_PX) return;
    picker.setPointerCapture(event.pointerId); // which also keeps the release from playing the clip
    show((drawn = between(first, event)));
  });
  picker.addEventListener("pointerup", () => ((first = null), drawn && onDrawn(drawn)));
  picker.addEventListener("pointercancel", () => ((first = null), show(box)));
  show(box);
  return picker;
}
