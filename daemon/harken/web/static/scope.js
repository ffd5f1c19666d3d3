// The scrolling spectrogram, with units boxed on it and detections in lanes above it.

import { frequencyTicks, heightOf } from "./charts.js";
import { frequency, title } from "./format.js";

const PIXELS_PER_S = 56;
const MIN_WINDOW_S = 12;
const KEPT_S = 60;
// Audio arrives a second at a time. Staying this far behind it makes the picture glide.
const DELAY_S = 1.2;
const FRAME_MS = 33;
const GUESS_SCORE = 0.5;
const LANES = 3;
const LANE_HEIGHT = 22;
const TOP = LANES * LANE_HEIGHT + 6;

export class Scope {
  paused = false;
  #canvas; #palette; #bandsHz;
  #pieces = [];
  #marks = [];
  // Files each count from 0, and are laid end to end: where each one's second 0 lies.
  #origins = new Map();
  #nowS = 0;
  #drawn = { atMs: 0, view: "" };

  constructor(canvas, palette, signal) {
    this.#canvas = canvas;
    this.#palette = bytes(palette);
    const frame = (timeMs) => {
      if (signal.aborted) return;
      if (timeMs - this.#drawn.atMs >= FRAME_MS) this.#advance(timeMs);
      requestAnimationFrame(frame);
    };
    requestAnimationFrame(frame);
  }

  get isEmpty() {
    return !this.#pieces.length;
  }

  clear() {
    this.#pieces = [];
    this.#marks = [];
    this.#origins.clear();
  }

  addSpectrogram(message) {
    const key = recordingOf(message);
    const endS = this.#pieces.at(-1)?.endS ?? 0;
    if (this.#origins.get(key) + message.start_s < endS - 0.5) this.clear(); // it started again
    if (!this.#origins.has(key)) this.#origins.set(key, endS - message.start_s);
    this.#bandsHz = message.bands_hz;
    const [startS, newEndS] = this.#span(message);
    this.#pieces.push({ key, startS, endS: newEndS, image: this.#paint(message) });
    this.#pieces = this.#pieces.filter((piece) => piece.endS > newEndS - KEPT_S);
    for (const each of this.#origins.keys()) {
      if (!this.#pieces.some((piece) => piece.key === each)) this.#origins.delete(each);
    }
  }

  /** A detection comes only once the singing has ended. Until then a strong best guess stands in. */
  addRanking({ species: [best], ...where }) {
    if (!best || best.score < GUESS_SCORE) return;
    const guess = { ...where, ...best, type: "guess" };
    const earlier = this.#marks.find((mark) => isGuessAt(mark, guess));
    if (earlier) earlier.end_s = guess.end_s;
    else this.addMark(guess);
  }

  addMark(message) {
    if (message.type === "detection") this.#marks = this.#marks.filter((mark) => !isGuessAt(mark, message));
    this.#marks.push(message);
    if (this.#marks.length > 2000) this.#marks.splice(0, 500);
  }

  #span(message) {
    const origin = this.#origins.get(recordingOf(message));
    return [origin + message.start_s, origin + message.end_s];
  }

  #paint({ levels, bands_hz: { length: nBands } }) {
    const shades = bytes(levels);
    const pixels = new ImageData(shades.length / nBands, nBands);
    shades.forEach((shade, index) => {
      const at = 4 * ((nBands - 1 - (index % nBands)) * pixels.width + Math.floor(index / nBands));
      for (let colour = 0; colour < 3; colour++) pixels.data[at + colour] = this.#palette[3 * shade + colour];
      pixels.data[at + 3] = 255;
    });
    const image = Object.assign(document.createElement("canvas"), { width: pixels.width, height: nBands });
    image.getContext("2d").putImageData(pixels, 0, 0);
    return image;
  }

  #advance(timeMs) {
    const endS = this.#pieces.at(-1)?.endS ?? 0;
    const nextS = this.#nowS + (timeMs - this.#drawn.atMs) / 1000;
    this.#drawn.atMs = timeMs;
    if (this.paused) return;
    this.#nowS = Math.min(endS, nextS < endS - 2 * DELAY_S ? endS - DELAY_S : nextS);
    const view = [this.#nowS, this.#marks.length, this.#canvas.clientWidth].join();
    if (view !== this.#drawn.view) this.#draw();
    this.#drawn.view = view;
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    if (this.isEmpty) return;
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: `12px ${getComputedStyle(this.#canvas).fontFamily}`, textBaseline: "middle" });
    const windowS = Math.max(MIN_WINDOW_S, width / PIXELS_PER_S);
    const x = (timeS) => width * (1 - (this.#nowS - timeS) / windowS);
    const y = (hz) => height - (height - TOP) * heightOf(hz, this.#bandsHz);
    pen.fillStyle = "#171b2e";
    pen.fillRect(0, 0, width, TOP);
    for (const { image, startS, endS } of this.#pieces) {
      const [left, right] = [Math.round(x(startS)), Math.round(x(endS))];
      if (right > 0) pen.drawImage(image, left, TOP, right - left, height - TOP);
    }
    const [lanes, labels] = [Array.from({ length: LANES }, () => []), []];
    const placed = this.#marks.map((mark) => [mark, ...this.#span(mark).map(x)]);
    for (const [mark, left, right] of placed) {
      if (mark.type === "cluster" && right > 0) drawUnit(pen, mark, [left, y(mark.high_hz), right, y(mark.low_hz)], labels);
    }
    // The surest get the lanes.
    const bars = placed.filter(([mark, , right]) => mark.label && right > -width);
    for (const bar of bars.sort(([a], [b]) => b.score - a.score)) drawBar(pen, ...bar, lanes);
    for (const { hz } of frequencyTicks(this.#bandsHz)) drawLabel(pen, frequency(hz), 0, y(hz));
    for (let agoS = 5; agoS < windowS - 1; agoS += 5) {
      drawLabel(pen, `${agoS} s ago`, x(this.#nowS - agoS) - 24, height - 10);
    }
  }
}

const bytes = (base64) => Uint8Array.from(atob(base64), (each) => each.charCodeAt(0));
const recordingOf = (message) => `${message.run} ${message.file}`;
const isGuessAt = (mark, other) =>
  mark.type === "guess" && mark.label === other.label && recordingOf(mark) === recordingOf(other) &&
  mark.end_s >= other.start_s && mark.start_s <= other.end_s;

function drawLabel(pen, text, left, middle, colour = "#d5d9e6") {
  pen.fillStyle = "#0c0e1cb0";
  pen.fillRect(left, middle - 8, pen.measureText(text).width + 10, 16);
  pen.fillStyle = colour;
  pen.fillText(text, left + 5, middle + 1);
}

/** `labels` holds the right end and height of those already written, which it must not cover. */
function drawUnit(pen, unit, [left, top, right, bottom], labels) {
  const hue = 150 + ((unit.cluster * 47) % 110);
  pen.strokeStyle = unit.noise ? "#ffffff30" : `hsl(${hue} 85% 74% / 0.5)`;
  pen.strokeRect(left - 1.5, top - 2, right - left + 3, bottom - top + 4);
  if (unit.noise || labels.some(([end, height]) => end > left - 14 && Math.abs(height - top) < 40)) return;
  const text = unit.name ?? `${unit.cluster}${unit.new ? " new" : ""}`;
  labels.push([left + pen.measureText(text).width, top]);
  drawLabel(pen, text, left - 2, Math.max(TOP + 8, top - 11), `hsl(${hue} 85% 74%)`);
}

function drawBar(pen, mark, left, right, lanes) {
  const lane = lanes.findIndex((taken) => taken.every(([start, end]) => end <= left + 1 || start >= right - 1));
  lanes[lane]?.push([left, right]);
  if (lane < 0 || right < 0) return;
  const isGuess = mark.type === "guess";
  pen.save();
  pen.beginPath();
  pen.roundRect(left, 5 + lane * LANE_HEIGHT, right - left - 2, LANE_HEIGHT - 4, 5);
  pen.fillStyle = isGuess ? "#8fe3bf30" : "#8fe3bf";
  pen.fill();
  pen.clip();
  pen.fillStyle = isGuess ? "#8fe3bf" : "#06281c";
  const text = isGuess ? `${title(mark)}?` : `${title(mark)}  ${mark.score.toFixed(2)}`;
  pen.fillText(text, Math.max(left, 0) + 7, 4 + (lane + 0.5) * LANE_HEIGHT);
  pen.restore();
}
