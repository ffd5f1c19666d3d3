// The scrolling spectrogram, with units boxed on it and detections in lanes above it.

import { bytesOf } from "./api.js";
import { frequencyAt, frequencyTicks, heightOf } from "./charts.js";
import { frequency, heard, position, timeOfDay, title } from "./format.js";

const PIXELS_PER_S = 56;
const MIN_WINDOW_S = 12;
const KEPT_S = 60;
// Audio arrives a second at a time. Staying this far behind it makes the picture glide.
const DELAY_S = 1.2;
const FRAME_MS = 33;
const TICK_S = 5;
const GUESS_SCORE = 0.5;
const WITHHELD_LABELS = ["Withheld: someone may be speaking", "Withheld"];
const AXIS_WIDTH = 50; // other labels keep clear of the frequencies
const LANES = 3;
const LANE_HEIGHT = 22;
const TOP = LANES * LANE_HEIGHT + 6;

export class Scope {
  #canvas; #palette; #bandsHz;
  // Files each count from 0, and are laid end to end: a piece's `originS` is where its second 0 lies.
  #pieces = [];
  #marks = [];
  #paused = null; // or the pieces and marks that stand still
  #nowS = 0;
  #drawn = { atMs: 0, view: "" };

  /** `palette()` gives the colours in base 64. */
  constructor(canvas, palette, signal) {
    this.#canvas = canvas;
    this.#palette = palette;
    const frame = (timeMs) => {
      if (signal.aborted) return;
      if (timeMs - this.#drawn.atMs >= FRAME_MS) this.#advance(timeMs);
      requestAnimationFrame(frame);
    };
    requestAnimationFrame(frame);
  }

  get isEmpty() {
    return !this.#shown.pieces.length;
  }

  get paused() {
    return this.#paused !== null;
  }

  set paused(isPaused) {
    this.#paused = isPaused ? (this.#paused ?? { pieces: this.#pieces, marks: [...this.#marks] }) : null;
  }

  /** When and where the sound at the right edge was heard. */
  get latest() {
    return this.#placeAt(this.#nowS);
  }

  /** Whether the station has withheld some of the picture that is in view. */
  get hasWithheld() {
    return this.#withheldSpans().length > 0;
  }

  clear() {
    [this.#pieces, this.#marks] = [[], []];
  }

  /** The sound under a box that is given in shares of the picture, or nothing if there is none. */
  soundIn([left, right, bottom, top]) {
    const [startS, endS] = [left, right].map((x) => this.#nowS - (1 - x) * this.#windowS);
    const middleS = (startS + endS) / 2;
    const piece = this.#shown.pieces.find((each) => each.startS <= middleS && middleS <= each.endS);
    const pictureShare = 1 - TOP / this.#canvas.clientHeight;
    if (!piece || bottom >= pictureShare) return null;
    const [firstS, lastS] = this.#extents().get(piece.key);
    const [lowHz, highHz] = [bottom, top].map((y) => Math.round(frequencyAt(Math.min(1, y / pictureShare), this.#bandsHz)));
    return { ...placeIn(piece, Math.max(firstS, startS)), end_s: Math.min(lastS, endS) - piece.originS, low_hz: lowHz, high_hz: highHz };
  }

  addSpectrogram(message) {
    const { levels, bands_hz: bandsHz, ...where } = message;
    const [key, lastS] = [recordingOf(message), this.#pieces.at(-1)?.endS ?? this.#nowS];
    let originS = this.#pieces.find((piece) => piece.key === key)?.originS;
    if (originS + message.start_s < lastS - 0.5) { // it started again
      this.clear();
      originS = undefined;
    }
    originS ??= lastS - message.start_s;
    this.#bandsHz = bandsHz;
    const [startS, endS] = [originS + message.start_s, originS + message.end_s];
    const piece = { key, originS, startS, endS, where: heard(where), image: this.#paint(levels, bandsHz.length) };
    this.#pieces = [...this.#pieces.filter((each) => each.endS > endS - KEPT_S), piece];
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

  get #shown() {
    return this.#paused ?? { pieces: this.#pieces, marks: this.#marks };
  }

  get #windowS() {
    return Math.max(MIN_WINDOW_S, this.#canvas.clientWidth / PIXELS_PER_S);
  }

  #placeAt(timeS) {
    const piece = this.#shown.pieces.findLast((each) => each.startS <= timeS);
    return piece && placeIn(piece, Math.min(timeS, piece.endS));
  }

  /** For each recording: where its picture starts and ends, and its first piece. */
  #extents() {
    const extents = new Map();
    for (const piece of this.#shown.pieces) {
      const [startS, , first] = extents.get(piece.key) ?? [piece.startS, 0, piece];
      extents.set(piece.key, [startS, piece.endS, first]);
    }
    return extents;
  }

  /** The start and end of each run of withheld pieces that has not scrolled out of view. */
  #withheldSpans() {
    const spans = [];
    for (const { where, startS, endS } of this.#shown.pieces) {
      if (!where.withheld || endS <= this.#nowS - this.#windowS) continue;
      if (spans.at(-1)?.[1] > startS - 0.01) spans.at(-1)[1] = endS;
      else spans.push([startS, endS]);
    }
    return spans;
  }

  #paint(levels, nBands) {
    const [shades, palette] = [bytesOf(levels), bytesOf(this.#palette())];
    const pixels = new ImageData(shades.length / nBands, nBands);
    shades.forEach((shade, index) => {
      const at = 4 * ((nBands - 1 - (index % nBands)) * pixels.width + Math.floor(index / nBands));
      for (let colour = 0; colour < 3; colour++) pixels.data[at + colour] = palette[3 * shade + colour];
      pixels.data[at + 3] = 255;
    });
    const image = Object.assign(document.createElement("canvas"), { width: pixels.width, height: nBands });
    image.getContext("2d").putImageData(pixels, 0, 0);
    return image;
  }

  #advance(timeMs) {
    const endS = this.#pieces.at(-1)?.endS ?? this.#nowS;
    const nextS = this.#nowS + (timeMs - this.#drawn.atMs) / 1000;
    this.#drawn.atMs = timeMs;
    if (!this.paused) this.#nowS = Math.min(endS, nextS < endS - 2 * DELAY_S ? endS - DELAY_S : nextS);
    const view = [this.#nowS, this.isEmpty, this.#shown.marks.length, this.#canvas.clientWidth, this.#canvas.clientHeight].join();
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
    const [windowS, extents] = [this.#windowS, this.#extents()];
    const x = (timeS) => width * (1 - (this.#nowS - timeS) / windowS);
    const y = (hz) => height - (height - TOP) * heightOf(hz, this.#bandsHz);
    pen.fillStyle = "#171b2e";
    pen.fillRect(0, 0, width, TOP);
    for (const { image, startS, endS } of this.#shown.pieces) {
      const [left, right] = [Math.round(x(startS)), Math.round(x(endS))];
      if (right > 0) pen.drawImage(image, left, TOP, right - left, height - TOP);
    }
    for (const [startS, endS] of this.#withheldSpans()) drawWithheld(pen, x(startS), Math.min(width, x(endS)), height);
    const [lanes, labels] = [Array.from({ length: LANES }, () => []), []];
    // Only part of a file may have been drawn, and its marks must not reach over another's sound.
    const placed = this.#shown.marks.flatMap((mark) => {
      const [firstS, lastS, piece] = extents.get(recordingOf(mark)) ?? [];
      const [startS, endS] = piece ? [Math.max(firstS, piece.originS + mark.start_s), Math.min(lastS, piece.originS + mark.end_s)] : [];
      return startS < endS ? [[mark, x(startS), x(endS)]] : [];
    });
    for (const [mark, left, right] of placed) {
      if (mark.type === "cluster" && right > 0) drawUnit(pen, mark, [left, y(mark.high_hz), right, y(mark.low_hz)], labels);
    }
    // The surest get the lanes.
    const bars = placed.filter(([mark, , right]) => mark.label && right > -width);
    for (const bar of bars.sort(([a], [b]) => b.score - a.score)) drawBar(pen, ...bar, lanes);
    for (const { hz } of frequencyTicks(this.#bandsHz)) drawLabel(pen, frequency(hz), 0, y(hz));
    for (const extent of extents.values()) drawTimes(pen, extent, x, height);
  }
}

const placeIn = ({ where, originS }, timeS) => {
  const startS = Math.max(0, timeS - originS);
  return { ...where, start_s: startS, time: where.time && where.time + startS - where.start_s };
};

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

/** Grey, so that it cannot be taken for silence, with the longest label that fits. */
function drawWithheld(pen, left, right, height) {
  pen.fillStyle = "#6a6f80";
  pen.fillRect(left, TOP, right - left, height - TOP);
  const from = Math.max(left, AXIS_WIDTH);
  const text = WITHHELD_LABELS.find((each) => pen.measureText(each).width < right - from);
  pen.fillStyle = "#ffffff";
  if (text) pen.fillText(text, (from + right - pen.measureText(text).width) / 2, (TOP + height) / 2);
}

/** The time of day, or else the position in the file, and a line where a file starts. */
function drawTimes(pen, [firstS, lastS, piece], x, height) {
  const { time, start_s: startS, site, file } = placeIn(piece, firstS);
  const firstTime = time ?? startS;
  if (file) {
    pen.fillStyle = "#d5d9e6";
    pen.fillRect(x(firstS), 0, 1, height);
  }
  for (let tick = TICK_S * Math.ceil(firstTime / TICK_S); tick < firstTime + lastS - firstS - 1; tick += TICK_S) {
    const left = x(firstS + tick - firstTime);
    if (left < AXIS_WIDTH) continue;
    drawLabel(pen, time ? timeOfDay(tick, site) : position(tick), left, height - 10);
    pen.fillRect(left, height - 18, 1, 18);
  }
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
