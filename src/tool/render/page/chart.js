// Axes, and marks that have a tooltip and can be walked with the arrow keys.
import { clamp } from "./data.js";
import { hideTip, html, onWidth, showTip, svg } from "./dom.js";
import { isSought, searchable } from "./search.js";

/**
 * @import { Attributes, Child } from "./dom.js"
 * @typedef {{low: number, high: number, isLog?: boolean, show: (value: number) => string,
 *   ticks?: number[], title?: string, isWhole?: boolean}} Axis
 * @typedef {(value: number) => number} Scale
 * @typedef {{x: Scale, y: Scale, left: number, right: number, top: number, bottom: number,
 *   add: (tag: string, attributes: Attributes, text?: string) => SVGElement,
 *   mark: (element: SVGElement, tip: Child[], action?: () => void) => void}} Plot
 */

/** Okabe and Ito's, which stay apart in each kind of colour blindness. */
export const PALETTE = [
  "#56b4e9",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#f0e442",
  "#0072b2",
  "#d55e00",
];

/** Round values, about so many. @param {Axis} axis @param {number} wanted */
export function ticksOf({ low, high, isLog, ticks, isWhole }, wanted) {
  if (ticks) return ticks.filter((_, at) => at % (Math.ceil(ticks.length / wanted) || 1) === 0);
  const [from, to] = isLog ? [Math.log10(low), Math.log10(high)] : [low, high];
  const rough = Math.max((to - from) / wanted, isLog || isWhole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const values = [];
  for (let at = Math.ceil(from / step) || 0; at * step <= to + step / 1e6; at++)
    values.push(isLog ? 10 ** (at * step) : at * step);
  return values;
}

/** Without the zeros that only say how exact a figure is. @param {string} text */
export function tidy(text) {
  return text.replace(/(\.\d*?[1-9])0+(?!\d)|\.0+(?!\d)/, "$1");
}

/** @param {Axis} axis @param {number} from @param {number} to @returns {Scale} */
function scaleOf({ low, high, isLog }, from, to) {
  const bend = isLog ? Math.log : Number;
  return (value) =>
    from +
    ((to - from) * (bend(clamp(value, low, high)) - bend(low))) / (bend(high) - bend(low) || 1);
}

/** @param {Plot} plot @param {Axis} x @param {Axis} y @param {boolean} hasGrid */
function drawAxes(plot, x, y, hasGrid) {
  const { left, right, top, bottom, add } = plot;
  for (const tick of ticksOf(y, y.ticks ? Infinity : (bottom - top) / 40)) {
    const at = plot.y(tick);
    if (hasGrid) add("line", { class: "grid", x1: left, x2: right, y1: at, y2: at });
    add(
      "text",
      { x: left - 8, y: at + 4, "text-anchor": "end" },
      y.ticks ? y.show(tick) : tidy(y.show(tick)),
    );
  }
  for (const tick of ticksOf(x, (right - left) / (x.isWhole ? 44 : 84)))
    add("text", { x: plot.x(tick), y: bottom + 16, "text-anchor": "middle" }, tidy(x.show(tick)));
  add("text", { x: (left + right) / 2, y: bottom + 33, "text-anchor": "middle" }, x.title);
}

/** @param {HTMLElement} box @param {() => {element: SVGElement, tip: Child[], action?: () => void}[]} marks @param {number} stride */
function allowKeys(box, marks, stride) {
  let at = -1;
  const leave = () => marks()[at]?.element.classList.remove("current");
  box.addEventListener("blur", () => {
    leave();
    hideTip();
  });
  box.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -stride, ArrowDown: stride }[event.key];
    if (event.key === "Enter") marks()[at]?.action?.();
    if (!step || marks().length === 0) return;
    event.preventDefault();
    leave();
    at = clamp(at < 0 ? 0 : at + step, 0, marks().length - 1);
    const { element, tip } = marks()[at];
    element.classList.add("current");
    const { right, top } = element.getBoundingClientRect();
    showTip(tip, right, top);
  });
}

/**
 * `stride` is how many marks the up and down keys move by.
 * @param {{label: string, height: number, x: Axis, y: Axis, left?: number, stride?: number,
 *   hasGrid?: boolean}} options
 * @param {(plot: Plot) => void} draw
 */
export function chart({ label, height, x, y, left = 64, stride = 1, hasGrid = true }, draw) {
  const box = html("div", {
    class: "chart",
    tabindex: 0,
    role: "group",
    "aria-label": label,
    style: `height:${height}px`,
  });
  /** @type {{element: SVGElement, tip: Child[], action?: () => void}[]} */
  let marks = [];
  allowKeys(box, () => marks, stride);
  const search = () =>
    marks.filter(({ element, tip }) => !element.classList.toggle("faint", !isSought(tip[0])))
      .length;
  searchable(box, search);
  box.addEventListener("pointerleave", hideTip);
  onWidth(box, (width) => {
    const root = svg("svg", { width, height });
    const edges = {
      left: Math.min(left, width * 0.45),
      right: width - 14,
      top: 10,
      bottom: height - (x.title ? 38 : 22),
    };
    marks = [];
    /** @type {Plot} */
    const plot = {
      ...edges,
      x: scaleOf(x, edges.left, edges.right),
      y: scaleOf(y, edges.bottom, edges.top),
      add: (tag, attributes, text) => root.appendChild(svg(tag, attributes, text)),
      mark: (element, tip, action) => {
        marks.push({ element, tip, action });
        element.classList.add(action ? "action" : "mark");
        element.addEventListener("pointermove", (event) =>
          showTip(tip, event.clientX, event.clientY),
        );
        element.addEventListener("pointerleave", hideTip);
        if (action) element.addEventListener("click", action);
      },
    };
    drawAxes(plot, x, y, hasGrid);
    draw(plot);
    search();
    box.replaceChildren(root);
  });
  return box;
}

/** @param {Plot} plot @param {number[][]} points @param {string} colour */
export function polyline(plot, points, colour) {
  const path = points.map(([x, y]) => `${plot.x(x)},${plot.y(y)}`).join(" ");
  plot.add("polyline", { points: path, class: "line", stroke: colour });
}

/** A level across the plot, with its name. @param {Plot} plot @param {number} value @param {string} name */
export function level(plot, value, name) {
  const y = plot.y(value);
  plot.add("line", { class: "level", x1: plot.left, x2: plot.right, y1: y, y2: y });
  plot.add("text", { class: "label", x: plot.left + 4, y: y - 5 }, name);
}

/** @param {string} text @param {number} length */
export function shortened(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}
