// Time by layer and operation, and a diff's error by layer and position.
import { chart, shortened } from "./chart.js";
import { heatColour } from "./colours.js";
import { extent, groupBy, numberOf, rowsOf } from "./data.js";
import { choice, figure, html } from "./dom.js";
import { cellText, duration, share } from "./units.js";

/**
 * @import { Result, Row } from "./data.js"
 * @import { Plot } from "./chart.js"
 */

const MOST_OPERATIONS = 24;

/** Less than one operation's row of cells, so that an operation that is slow everywhere is none. */
const OUTLIER_SHARE = 0.02;
const OUTLIER_FACTOR = 2;

/** @param {Plot} plot @param {number} column @param {number} row @param {Record<string, string>} attributes */
function heatCell(plot, column, row, attributes) {
  const [x, y] = [plot.x(column - 0.5), plot.y(row + 0.5)];
  const [width, height] = [plot.x(column + 0.5) - x, plot.y(row - 0.5) - y];
  return plot.add("rect", {
    x,
    y,
    width: width > 4 ? width - 1 : width,
    height: height > 4 ? height - 1 : height,
    ...attributes,
  });
}

/**
 * The largest few values do not set the scale if they are far above the rest. They get a colour of
 * their own.
 * @param {number[]} values @param {(value: number) => string} show
 * @param {(fraction: number) => number} bend
 */
function heatScale(values, show, bend = Number) {
  const sorted = values.filter((value) => value > 0 && value < Infinity).sort((a, b) => b - a);
  const usual = sorted[Math.ceil(sorted.length * OUTLIER_SHARE)] ?? sorted[0];
  const top = sorted.find((value) => value <= OUTLIER_FACTOR * usual) ?? 1e-9;
  const outliers = values.filter((value) => value > top);
  const largest = outliers.includes(Infinity) ? "not finite" : show(sorted[0]);
  const key = html("p", { class: "key" }, "0", html("i"), show(top));
  if (outliers.length)
    key.append(
      html("i", { class: "outlier" }),
      `${outliers.length} above that, at most ${largest}`,
    );
  /** @param {number} value @returns {Record<string, string>} */
  const paint = (value) =>
    value > top ? { class: "outlier" } : { style: `fill:${heatColour(bend(value / top))}` };
  return { paint, key };
}

/** @param {Row[]} cells of one phase */
function layerMap(cells) {
  const sumOf = (/** @type {Row[]} */ own) => own.reduce((sum, cell) => sum + cell.total_ns, 0);
  const operations = [...groupBy(cells, (cell) => cell.label).values()]
    .sort((a, b) => sumOf(b) - sumOf(a))
    .slice(0, MOST_OPERATIONS)
    .sort((a, b) => a[0].order - b[0].order);
  const [first, last] = extent(cells.map((cell) => cell.layer));
  const scale = heatScale(
    operations.flat().map((cell) => cell.total_ns),
    duration,
  );
  const whole = sumOf(cells);
  const x = { low: first - 0.5, high: last + 0.5, show: String, isWhole: true, title: "layer" };
  const y = {
    low: 0.5 - operations.length,
    high: 0.5,
    ticks: operations.map((_, at) => -at),
    show: (/** @type {number} */ at) => shortened(operations[-at || 0][0].label, 24),
  };
  const height = 48 + 19 * operations.length;
  const map = chart(
    {
      label: "Time by layer and operation",
      height,
      x,
      y,
      left: 176,
      hasGrid: false,
      stride: operations[0].length,
    },
    (plot) => {
      for (const [row, own] of operations.entries()) {
        const mean = sumOf(own) / own.length;
        for (const { label, layer, total_ns: ns } of own) {
          const tip = [
            `${label} · layer ${layer}`,
            `${duration(ns)} · ${share(ns / whole)} of all layers`,
            `${share(ns / mean)} of its mean in a layer`,
          ];
          plot.mark(heatCell(plot, layer, -row, scale.paint(ns)), tip);
        }
      }
    },
  );
  return [map, scale.key];
}

/** @param {Result} result */
export function layerHeatMap(result) {
  const phases = groupBy(rowsOf(result, "layer_ops"), (cell) => cell.phase);
  const box = html("div");
  const show = (/** @type {string} */ phase) =>
    box.replaceChildren(...layerMap(phases.get(phase) ?? []));
  if (phases.size === 0) return null;
  show([...phases.keys()][0]);
  return figure(
    "Time by layer and operation",
    "Operations are in the order in which they run.",
    box,
    choice([...phases.keys()], show),
  );
}

/** @param {Result} result */
export function errorHeatMap(result) {
  const cells = rowsOf(result, "error_map").sort(
    (a, b) => a.layer - b.layer || a.column - b.column,
  );
  if (!cells.some((cell) => cell.error !== 0)) return null;
  const columns = groupBy(cells, (cell) => cell.column);
  const [first, last] = extent(cells.map((cell) => cell.layer));
  const [left, right] = extent([...columns.keys()]);
  const scale = heatScale(
    cells.map((cell) => numberOf(cell.error)),
    share,
    Math.sqrt,
  );
  const jump = result.findings.find(({ code }) => code === "divergence")?.evidence;
  const x = {
    low: left - 0.5,
    high: right + 0.5,
    isWhole: true,
    title: "position",
    show: (/** @type {number} */ at) => String(columns.get(at)?.[0].position ?? ""),
  };
  const y = {
    low: -last - 0.5,
    high: 0.5 - first,
    isWhole: true,
    show: (/** @type {number} */ at) => `layer ${-at}`,
  };
  const height = 48 + Math.min(Math.max(12 * (last - first + 1), 120), 520);
  const map = chart(
    { label: "Error by layer and position", height, x, y, hasGrid: false, stride: columns.size },
    (plot) => {
      for (const { layer, column, request, position, error, tensor } of cells) {
        const tip = [
          `layer ${layer} · position ${position}`,
          `${cellText(error, "share")} in ${tensor}`,
          request > 0 && `request ${request}`,
        ];
        plot.mark(heatCell(plot, column, -layer, scale.paint(numberOf(error))), tip);
      }
      const own = cells.filter((cell) => cell.layer === jump?.layer);
      const marked = own.find((cell) => cell.position >= jump?.position) ?? own[0];
      if (!marked) return;
      heatCell(plot, marked.column, -marked.layer, { class: "jump" });
      const isLate = marked.column > (left + right) / 2;
      const at = {
        x: plot.x(marked.column + (isLate ? -0.5 : 0.5)) + (isLate ? -6 : 6),
        y: plot.y(-marked.layer) + 4,
      };
      const words = `the jump: ${jump?.tensor} (${jump?.op})`;
      plot.add(
        "text",
        { class: "label", ...at, "text-anchor": isLate ? "end" : "start" },
        isLate ? `${words} →` : `← ${words}`,
      );
    },
  );
  return figure(
    "Error by layer and position",
    "The largest relative error of any tensor there, on a square-root scale.",
    map,
    scale.key,
  );
}
