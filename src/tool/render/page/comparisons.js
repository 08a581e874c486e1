// A comparison's intervals against the margin, and the pairs behind them.
import { chart, PALETTE, shortened } from "./chart.js";
import { extent, groupBy, rowsOf } from "./data.js";
import { choice, figure, html, legend } from "./dom.js";
import { change, namedText, share } from "./units.js";

/** @import { Result, Row } from "./data.js" */

const MOST_INTERVALS = 24;

/** @param {Row[]} runs of one metric @param {string} command @returns {number[]} */
function pairRatios(runs, command) {
  return [...groupBy(runs, (run) => run.pair).values()]
    .map(
      (own) =>
        own.find((run) => run.command === command)?.value /
        own.find((run) => run.command === "A")?.value,
    )
    .filter(Number.isFinite);
}

/** @param {Result} result */
export function intervalPlot(result) {
  const byMetric = groupBy(rowsOf(result, "runs"), (run) => run.metric);
  const rows = rowsOf(result, "comparisons")
    .filter((row) => row.verdict)
    .slice(0, MOST_INTERVALS);
  if (rows.length === 0) return null;
  const margin = 1 + result.facts.margin;
  const pairs = rows.map((row) => pairRatios(byMetric.get(row.metric) ?? [], row.command));
  const [low, high] = extent([
    1 / margin,
    margin,
    ...pairs.flat(),
    ...rows.flatMap((row) => [row.low, row.ratio, row.high]),
  ]);
  const room = 0.06 * (high - low) + 0.001;
  const name = (/** @type {number} */ at) =>
    `${rows[at].command ?? rows[at].workload} ${rows[at].metric}`;
  const x = { low: low - room, high: high + room, show: change, title: "change against A" };
  const y = {
    low: 0.5 - rows.length,
    high: 0.5,
    ticks: rows.map((_, at) => -at),
    show: (/** @type {number} */ at) => shortened(name(-at || 0), 24),
  };
  const plotted = chart(
    {
      label: "Changes with their intervals",
      height: 48 + 64 * rows.length,
      x,
      y,
      left: 130,
      hasGrid: false,
    },
    (plot) => {
      const { top, bottom } = plot;
      plot.add("rect", {
        class: "band",
        x: plot.x(1 / margin),
        y: top,
        width: plot.x(margin) - plot.x(1 / margin),
        height: bottom - top,
      });
      plot.add("line", { class: "level", x1: plot.x(1), x2: plot.x(1), y1: top, y2: bottom });
      for (const [at, row] of rows.entries()) {
        const cy = plot.y(-at);
        if (row.low !== null)
          plot.add("line", {
            class: "interval",
            x1: plot.x(row.low),
            x2: plot.x(row.high),
            y1: cy - 8,
            y2: cy - 8,
          });
        const tip = [
          name(at),
          `${row.verdict}: ${change(row.ratio)}`,
          row.low !== null &&
            `${change(row.low)} to ${change(row.high)}, at ${share(row.confidence)}`,
        ];
        plot.mark(
          plot.add("circle", { cx: plot.x(row.ratio), cy: cy - 8, r: 6, fill: "currentColor" }),
          tip,
        );
        for (const [pair, ratio] of pairs[at].entries())
          plot.mark(
            plot.add("circle", {
              cx: plot.x(ratio),
              cy: cy + 8 + 4 * (pair % 3),
              r: 3.5,
              class: "dot",
              fill: PALETTE[0],
            }),
            [`pair ${pair}`, change(ratio)],
          );
      }
    },
  );
  const caption = `A verdict needs the whole interval inside the shaded margin of ${share(margin - 1)}, or beyond it.`;
  const entries = legend([
    ["estimate and interval", "currentColor"],
    ...(byMetric.size ? [/** @type {[string, string]} */ (["one pair", PALETTE[0]])] : []),
  ]);
  return figure("The change", caption, plotted, entries);
}

/** @param {Row[]} runs of one metric @param {string[]} commands */
function runChart(runs, commands) {
  const [low, high] = extent(runs.map((run) => run.value));
  const room = 0.08 * (high - low) || 1;
  const show = (/** @type {number} */ value) => namedText(runs[0].metric, value);
  const x = {
    low: -0.5,
    high: extent(runs.map((run) => run.position))[1] + 0.5,
    show: String,
    isWhole: true,
    title: "run",
  };
  return chart(
    {
      label: "Each run, in order",
      height: 240,
      x,
      y: { low: low - room, high: high + room, show },
    },
    (plot) => {
      for (const own of groupBy(runs, (run) => run.pair).values())
        plot.add("polyline", {
          class: "tie",
          points: own.map((run) => `${plot.x(run.position)},${plot.y(run.value)}`).join(" "),
        });
      for (const { command, position, value, pair } of runs) {
        const fill = PALETTE[commands.indexOf(command) % PALETTE.length];
        plot.mark(
          plot.add("circle", {
            cx: plot.x(position),
            cy: plot.y(value),
            r: 4.5,
            class: "dot",
            fill,
          }),
          [`${command}, pair ${pair}`, show(value)],
        );
      }
    },
  );
}

/** @param {Result} result */
export function runPlot(result) {
  const byMetric = groupBy(rowsOf(result, "runs"), (run) => run.metric);
  if (byMetric.size === 0) return null;
  const commands = rowsOf(result, "commands").map((row) => row.command);
  const metrics = [...new Set([result.facts.metric ?? "wall_ns", ...byMetric.keys()])].slice(0, 12);
  const box = html("div");
  const show = (/** @type {string} */ metric) =>
    box.replaceChildren(runChart(byMetric.get(metric) ?? [], commands));
  show(metrics[0]);
  const entries = legend(
    commands.map((command, index) => [command, PALETTE[index % PALETTE.length]]),
  );
  return figure(
    "Each run, in order",
    "A line joins the runs of a pair. Drift moves both, and so cancels.",
    box,
    entries,
    choice(metrics, show),
  );
}
