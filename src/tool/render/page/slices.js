// Rows of slices on a canvas that zooms and pans: a token's timeline, and the flame graph.
import { shortened, ticksOf, tidy } from "./chart.js";
import { clamp } from "./data.js";
import { button, hideTip, html, onWidth, showTip } from "./dom.js";
import { isSearching, isSought, searchable } from "./search.js";
import { duration } from "./units.js";

/**
 * @import { Child } from "./dom.js"
 * @typedef {{start: number, end: number, name: string, colour: string, tip: () => Child[]}} Slice
 * @typedef {{title: string, slices: Slice[], isThin?: boolean}} SliceRow
 */

const AXIS_HEIGHT = 20;
const INK = "#10151c";

class SliceView {
  /** @param {SliceRow[]} rows @param {number} length @param {string} label */
  constructor(rows, length, label) {
    this.rows = rows;
    this.length = length;
    this.from = 0;
    this.to = length;
    this.width = 0;
    this.gutter = 0;
    /** Null unless something is sought. @type {Set<Slice> | null} */
    this.matches = null;
    this.tops = [AXIS_HEIGHT];
    for (const row of rows)
      this.tops.push(this.tops[this.tops.length - 1] + (row.isThin ? 14 : 22));
    this.height = this.tops[rows.length];
    this.canvas = html("canvas", {
      tabindex: 0,
      role: "img",
      "aria-label": label,
      style: `height:${this.height}px`,
    });
  }

  /** @returns {number} how many slices match */
  search() {
    const all = isSearching() ? this.rows.flatMap(({ slices }) => slices) : null;
    this.matches =
      all && new Set(all.filter(({ name, tip }) => isSought(name, ...tip().slice(0, 2))));
    if (this.width) this.draw();
    return this.matches?.size ?? 0;
  }

  /** @param {number} time */
  xOf(time) {
    return this.gutter + ((time - this.from) / (this.to - this.from)) * (this.width - this.gutter);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + ((x - this.gutter) / (this.width - this.gutter)) * (this.to - this.from);
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    const span = clamp(to - from, Math.min(100, this.length), this.length);
    this.from = clamp(from, 0, this.length - span);
    this.to = this.from + span;
    this.draw();
  }

  /** @param {number} factor @param {number} around */
  zoom(factor, around = (this.from + this.to) / 2) {
    this.show(around - (around - this.from) / factor, around + (this.to - around) / factor);
  }

  /** @param {number} fraction of what is shown */
  pan(fraction) {
    const shift = fraction * (this.to - this.from);
    this.show(this.from + shift, this.to + shift);
  }

  /** @param {MouseEvent} event */
  sliceAt({ offsetX, offsetY }) {
    const row = this.rows[this.tops.findIndex((top) => top > offsetY) - 1];
    const [early, late] = [this.timeAt(offsetX - 0.5), this.timeAt(offsetX + 0.5)];
    return offsetX < this.gutter
      ? undefined
      : row?.slices.find(({ start, end }) => start <= late && end >= early);
  }

  /** @param {CanvasRenderingContext2D} pen @param {SliceRow} row @param {number} top @param {number} height */
  drawRow(pen, row, top, height) {
    // Among many, a slice that is too thin for a pixel only tints one.
    const least = row.slices.length < 100 ? 1.5 : 0;
    for (const slice of row.slices) {
      const { start, end, name, colour } = slice;
      if (end < this.from || start > this.to) continue;
      const isMatch = this.matches?.has(slice);
      pen.globalAlpha = isMatch === false ? 0.15 : 1;
      const left = Math.max(this.xOf(start), this.gutter);
      const width = Math.min(this.xOf(end), this.width) - left;
      pen.fillStyle = colour;
      pen.fillRect(
        left,
        top,
        width > 3 ? width - 0.75 : Math.max(width, isMatch ? 1.5 : least),
        height,
      );
      const room = Math.floor((width - 6) / 6.3);
      if (row.isThin || room < Math.min(name.length, 3)) continue;
      pen.fillStyle = INK;
      pen.fillText(shortened(name, room), left + 4, top + 14, width - 6);
    }
    pen.globalAlpha = 1;
  }

  draw() {
    const { canvas } = this;
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    canvas.dataset.shownNs = String(Math.round(this.to - this.from));
    const pen = canvas.getContext("2d");
    if (!pen) return;
    const style = getComputedStyle(canvas);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.fillStyle = style.color;
    const ticks = ticksOf(
      { low: this.from, high: this.to, show: duration },
      (this.width - this.gutter) / 110,
    );
    for (const tick of ticks) {
      // Deep in, three digits cannot tell the ticks apart.
      const isOffset = tick > ticks[0] && tick > 50 * (this.to - this.from);
      pen.fillRect(this.xOf(tick), 3, 1, 12);
      pen.fillText(
        isOffset ? `+${tidy(duration(tick - ticks[0]))}` : tidy(duration(tick)),
        this.xOf(tick) + 4,
        13,
      );
    }
    for (const [index, row] of this.rows.entries()) {
      const [top, bottom] = this.tops.slice(index);
      pen.fillStyle = style.color;
      if (this.gutter)
        pen.fillText(shortened(row.title, 22), 0, (top + bottom) / 2 + 3, this.gutter - 6);
      this.drawRow(pen, row, top, bottom - top - 2);
    }
  }
}

/** @param {SliceView} view */
function followPointer(view) {
  const { canvas } = view;
  let dragged = 0;
  canvas.addEventListener("pointerdown", (event) => {
    dragged = 0;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const slice = event.buttons ? undefined : view.sliceAt(event);
    if (slice) showTip(slice.tip(), event.clientX, event.clientY);
    else hideTip();
    if (!event.buttons) return;
    dragged += Math.abs(event.movementX);
    view.pan(-event.movementX / (view.width - view.gutter));
  });
  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("click", (event) => {
    const slice = dragged < 4 && view.sliceAt(event);
    if (!slice) return;
    const margin = (slice.end - slice.start) * 0.02;
    view.show(slice.start - margin, slice.end + margin);
    showTip(slice.tip(), event.clientX, event.clientY);
  });
  // The wheel scrolls the page, unless the user has turned to this canvas.
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && document.activeElement !== canvas) return;
    event.preventDefault();
    view.zoom(1.003 ** -event.deltaY, view.timeAt(event.offsetX));
  });
}

/** @param {SliceRow[]} rows @param {number} length in nanoseconds @param {string} label */
export function sliceCanvas(rows, length, label) {
  const view = new SliceView(rows, length, label);
  const [closer, farther, whole] = [
    () => view.zoom(2),
    () => view.zoom(0.5),
    () => view.show(0, length),
  ];
  const [back, on] = [() => view.pan(-0.25), () => view.pan(0.25)];
  /** @type {Record<string, () => void>} */
  const keys = {
    "+": closer,
    "=": closer,
    ArrowUp: closer,
    "-": farther,
    ArrowDown: farther,
    0: whole,
    Escape: whole,
    ArrowLeft: back,
    ArrowRight: on,
  };
  view.canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  followPointer(view);
  searchable(view.canvas, () => view.search());
  view.search();
  onWidth(view.canvas, (width) => {
    view.width = width;
    view.gutter = rows.some(({ title }) => title) ? Math.min(108, width / 4.5) : 0;
    view.draw();
  });
  view.canvas.addEventListener("themechange", () => view.draw());
  const controls = html(
    "div",
    { class: "controls" },
    button("+", closer, { "aria-label": "Zoom in" }),
    button("−", farther, { "aria-label": "Zoom out" }),
    button("Whole", whole),
    html(
      "span",
      { class: "dim" },
      "Click a slice to zoom to it, and drag to pan; or use the arrow keys.",
    ),
  );
  return html("div", { class: "slices" }, view.canvas, controls);
}
