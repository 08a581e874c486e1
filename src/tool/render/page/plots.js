// The roofline, tensor ranges, memory and I/O over time, and causal curves.
import { chart, level, PALETTE, polyline, shortened } from "./chart.js";
import { colourEntries, colourOf } from "./colours.js";
import { extent, groupBy, numberOf, rowsOf } from "./data.js";
import { choice, figure, html, legend } from "./dom.js";
import { byteRate, bytes, cellText, duration, flopRate, real, share } from "./units.js";

/** @import { Result, Row } from "./data.js" */

const F16_LIMIT = 65504;
const MOST_SERIES = 6;

/** @param {Row} row */
export function operationLabel({ op, weight_label: weight }) {
  return weight ? `${op} ${weight}` : op;
}

/** Whole powers of ten around them. @param {number[]} values */
function decades(values) {
  const [low, high] = extent(values.filter((value) => value > 0));
  return {
    low: 10 ** Math.floor(Math.log10(low * 0.9)),
    high: 10 ** Math.ceil(Math.log10(high * 1.1)),
    isLog: true,
  };
}

/** @param {Row[]} rows of one phase @param {Row} facts */
function roofChart(rows, { peak_bytes_per_s: bandwidth, peak_flops_per_s: peak }) {
  const ridge = peak && peak / bandwidth;
  const x = {
    ...decades([ridge, ...rows.map((row) => row.flops_per_byte)]),
    show: real,
    title: "FLOPs for each byte",
  };
  const y = { ...decades([peak, ...rows.map((row) => row.flops_per_s)]), show: flopRate };
  return chart({ label: "Roofline", height: 300, x, y, left: 92 }, (plot) => {
    if (peak) {
      const foot = Math.max(x.low, y.low / bandwidth);
      polyline(
        plot,
        [
          [foot, foot * bandwidth],
          [ridge, peak],
          [x.high, peak],
        ],
        "currentColor",
      );
      plot.add(
        "text",
        { class: "label", x: plot.right, y: plot.y(peak) - 6, "text-anchor": "end" },
        `${flopRate(peak)}, ${byteRate(bandwidth)}`,
      );
    }
    for (const row of rows) {
      const at = {
        cx: plot.x(row.flops_per_byte),
        cy: plot.y(row.flops_per_s),
        r: 3 + 22 * Math.sqrt(row.share),
      };
      const tip = [
        operationLabel(row),
        `${share(row.share)} of ${row.phase}`,
        `${flopRate(row.flops_per_s)} · ${byteRate(row.bytes_per_s)}`,
        row.bound && `the nearer limit is ${row.bound}`,
      ];
      plot.mark(
        plot.add("circle", { ...at, class: "dot", fill: colourOf(operationLabel(row)) }),
        tip,
      );
    }
  });
}

/** @param {Result} result */
export function rooflinePlot(result) {
  const known = rowsOf(result, "roofline").filter(
    (row) => row.flops_per_byte > 0 && row.flops_per_s > 0,
  );
  const phases = groupBy(known, (row) => row.phase);
  if (phases.size === 0) return null;
  const box = html("div");
  const show = (/** @type {string} */ phase) =>
    box.replaceChildren(roofChart(phases.get(phase) ?? [], result.facts));
  show(known[0].phase);
  const caption =
    "Area is time. Under the slope an operation waits for memory, and under the flat for arithmetic.";
  return figure(
    "Operations against the machine's limits",
    caption,
    box,
    legend(colourEntries()),
    choice([...phases.keys()], show),
  );
}

/** @param {Result} result */
export function rangePlot(result) {
  const rows = rowsOf(result, "tensor_layers");
  if (rows.length === 0) return null;
  const name = (/** @type {number} */ at) => String(rows[at]?.layer ?? "none");
  const x = { low: -0.5, high: rows.length - 0.5, show: name, isWhole: true, title: "layer" };
  const y = { ...decades([1, 1.3 * F16_LIMIT, ...rows.map((row) => row.magnitude)]), show: real };
  const plotted = chart({ label: "Largest magnitude by layer", height: 260, x, y }, (plot) => {
    for (const [at, row] of rows.entries()) {
      const isBroken = row.nan_count + row.inf_count > 0;
      const top = plot.y(isBroken ? Infinity : numberOf(row.magnitude));
      const fill = isBroken || row.f16_share > 0.5 ? PALETTE[6] : PALETTE[0];
      const [left, right] = [plot.x(at - 0.4), plot.x(at + 0.4)];
      const tip = [
        `${row.tensor} (${row.op})`,
        `${cellText(row.magnitude, "plain")} · ${cellText(row.f16_share, "share")} of f16's limit`,
        isBroken && `${row.nan_count} NaN, ${row.inf_count} Inf`,
      ];
      plot.mark(
        plot.add("rect", { x: left, y: top, width: right - left, height: plot.bottom - top, fill }),
        tip,
      );
    }
    level(plot, F16_LIMIT, "f16's limit, 65,504");
  });
  return figure(
    "Largest magnitude by layer",
    "On a logarithmic scale.",
    plotted,
    legend([["over half the limit, or not finite", PALETTE[6]]]),
  );
}

/** @param {Result} result */
export function memoryPlot(result) {
  const samples = rowsOf(result, "timeline").filter((row) => row.resident_bytes > 0);
  if (samples.length < 2) return null;
  const peakOf = (/** @type {Row[]} */ own) => extent(own.map((row) => row.resident_bytes))[1];
  const [main] = [...groupBy(samples, (row) => row.pid).values()].sort(
    (a, b) => peakOf(b) - peakOf(a),
  );
  const x = { low: 0, high: result.facts.duration_ns, show: duration };
  const plotted = chart(
    {
      label: "Memory over time",
      height: 200,
      x,
      y: { low: 0, high: 1.08 * peakOf(main), show: bytes },
    },
    (plot) => {
      polyline(
        plot,
        main.map((row) => [row.time_ns, row.anonymous_bytes]),
        PALETTE[1],
      );
      polyline(
        plot,
        main.map((row) => [row.time_ns, row.resident_bytes]),
        PALETTE[0],
      );
      for (const row of main) {
        const tip = [
          `at ${duration(row.time_ns)}`,
          `${bytes(row.resident_bytes)} resident · ${cellText(row.anonymous_bytes, "bytes")} anonymous`,
          row.major_faults > 0 && `${row.major_faults} major faults`,
        ];
        plot.mark(
          plot.add("circle", {
            cx: plot.x(row.time_ns),
            cy: plot.y(row.resident_bytes),
            r: 3,
            fill: PALETTE[0],
          }),
          tip,
        );
      }
    },
  );
  const entries = legend([
    ["resident", PALETTE[0]],
    ["anonymous, which no file backs", PALETTE[1]],
  ]);
  return figure("Memory over time", `Of the largest process, ${main[0].pid}.`, plotted, entries);
}

/** @param {Result} result */
export function trafficPlot(result) {
  const bins = rowsOf(result, "traffic");
  const amounts = bins.flatMap((bin) => [bin.read_bytes, bin.written_bytes]);
  if (!amounts.some(Boolean)) return null;
  const width = bins[0].duration_ns;
  const x = { low: 0, high: bins.length * width, show: duration };
  const plotted = chart(
    {
      label: "I/O over time",
      height: 200,
      x,
      y: { ...decades([1, ...amounts]), low: 1, show: bytes },
    },
    (plot) => {
      for (const bin of bins) {
        for (const [way, amount] of [bin.read_bytes, bin.written_bytes].entries()) {
          if (!amount) continue;
          const [left, top] = [
            plot.x(bin.time_ns + (way * width) / 2),
            Math.min(plot.y(amount), plot.bottom - 1),
          ];
          const shape = {
            x: left,
            y: top,
            width: Math.max((plot.x(width) - plot.left) / 2, 1),
            height: plot.bottom - top,
          };
          plot.mark(plot.add("rect", { ...shape, fill: PALETTE[way] }), [
            `${bytes(amount)} ${way ? "written" : "read"}`,
            `from ${duration(bin.time_ns)} on`,
          ]);
        }
      }
    },
  );
  const caption = `Bytes in each ${duration(width)}, on a logarithmic scale. Mapped files are not read this way.`;
  return figure(
    "I/O over time",
    caption,
    plotted,
    legend([
      ["read", PALETTE[0]],
      ["written", PALETTE[1]],
    ]),
  );
}

/** @param {Result} result */
export function causalPlot(result) {
  const rows = rowsOf(result, "causal").filter((row) => row.gain !== null);
  if (rows.length === 0) return null;
  const curves = [...groupBy(rows, (row) => row.name)].slice(0, MOST_SERIES);
  const [low, high] = extent([0, 0.05, ...rows.map((row) => row.gain)]);
  const x = {
    low: 0,
    high: 1.05 * extent(rows.map((row) => row.speedup))[1],
    show: share,
    title: "less time in the span",
  };
  const y = { low: low - 0.02, high: high * 1.15, show: share };
  const plotted = chart({ label: "Gain by speed-up", height: 280, x, y }, (plot) => {
    for (const [index, [name, own]] of curves.entries()) {
      polyline(plot, [[0, 0], ...own.map((row) => [row.speedup, row.gain])], PALETTE[index]);
      for (const { speedup, gain, low: from, high: to, pairs } of own) {
        const cx = plot.x(speedup);
        if (from !== null)
          plot.add("line", {
            x1: cx,
            x2: cx,
            y1: plot.y(from),
            y2: plot.y(to),
            stroke: PALETTE[index],
          });
        const tip = [
          name,
          `${share(speedup)} faster saves ${share(gain)}`,
          from !== null && `${share(from)} to ${share(to)}, from ${pairs} pairs`,
        ];
        plot.mark(
          plot.add("circle", { cx, cy: plot.y(gain), r: 4.5, class: "dot", fill: PALETTE[index] }),
          tip,
        );
      }
    }
  });
  const entries = legend(curves.map(([name], index) => [shortened(name, 40), PALETTE[index]]));
  return figure(
    "What a faster span would gain",
    "A flat curve is off the critical path.",
    plotted,
    entries,
  );
}
