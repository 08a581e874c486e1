// A waterfall of requests, each of which opens into its tokens.
import { chart, PALETTE } from "./chart.js";
import { OTHER_COLOUR } from "./colours.js";
import { extent, groupBy, rowsOf } from "./data.js";
import { figure, html, legend } from "./dom.js";
import { count, duration } from "./units.js";

/** @import { Result, Row } from "./data.js" */

const REQUEST_HEIGHT = 16;
const MOST_REQUEST_LABELS = 25;

/** @returns {[string, string][]} */
function requestParts() {
  return [
    ["queue", OTHER_COLOUR],
    ["load", PALETTE[3]],
    ["encoder", PALETTE[2]],
    ["prefill", PALETTE[1]],
    ["stalled", PALETTE[6]],
    ["decode", PALETTE[0]],
    ["sampling", PALETTE[4]],
  ];
}

/** @param {Row} row */
function requestTip(row) {
  return [
    `Request ${row.request} · ${duration(row.total_ns)}${row.ending ? ` · ${row.ending}` : ""}`,
    `${count(row.cached_tokens ?? 0)} tokens cached, ${count(row.prompt_tokens ?? 0)} computed, ${count(row.generated_tokens ?? 0)} generated`,
    ...requestParts().map(
      ([part]) => row[`${part}_ns`] > 0 && `${part} ${duration(row[`${part}_ns`])}`,
    ),
  ];
}

/** @param {Row[]} rows @param {(row: Row) => void} open */
function waterfallChart(rows, open) {
  const low = extent(rows.map((row) => row.start_ns))[0];
  const high = extent(rows.map((row) => row.start_ns + row.total_ns))[1] - low;
  const step = Math.ceil(rows.length / MOST_REQUEST_LABELS);
  const y = {
    low: 0,
    high: rows.length,
    ticks: rows.map((_, at) => rows.length - at - 0.5).filter((_, at) => at % step === 0),
    show: (/** @type {number} */ tick) => String(rows[rows.length - tick - 0.5].request),
  };
  const height = 32 + Math.min(rows.length * REQUEST_HEIGHT, 800);
  const x = { low: 0, high, show: duration };
  return chart({ label: "Requests", height, x, y, left: 44, hasGrid: false }, (plot) => {
    const room = (plot.bottom - plot.top) / rows.length;
    for (const [at, row] of rows.entries()) {
      const top = plot.top + at * room;
      let from = row.start_ns - low;
      for (const [part, fill] of requestParts()) {
        const ns = row[`${part}_ns`] ?? 0;
        const width = Math.max(plot.x(from + ns) - plot.x(from), part === "prefill" ? 1 : 0);
        const place = { x: plot.x(from), y: top + room * 0.1, width, height: room * 0.8 };
        if (ns > 0) plot.add("rect", { ...place, fill, "data-part": part });
        from += ns;
      }
      const target = plot.add("rect", {
        class: "request",
        fill: "transparent",
        x: plot.left,
        y: top,
        width: plot.right - plot.left,
        height: room,
      });
      plot.mark(target, requestTip(row), () => open(row));
    }
  });
}

/** @param {Row} token */
function showTimelineOf({ token }) {
  const figures = document.getElementById("token-figures");
  figures?.dispatchEvent(new CustomEvent("choosetoken", { detail: token }));
  figures?.scrollIntoView();
}

/** How many tokens the client had at each moment. @param {Row} row @param {Row[]} tokens */
function deliveryChart(row, tokens) {
  const x = { low: 0, high: row.total_ns, show: duration };
  const y = { low: 0, high: tokens.length, show: count, isWhole: true };
  return chart({ label: "Tokens of the request", height: 160, x, y, left: 44 }, (plot) => {
    for (const [at, token] of tokens.entries()) {
      const wait = token.time_ns - (at > 0 ? tokens[at - 1].time_ns : row.start_ns);
      const centre = { cx: plot.x(token.time_ns - row.start_ns), cy: plot.y(at + 1) };
      const dot = plot.add("circle", { ...centre, r: 4, fill: PALETTE[at > 0 ? 0 : 1] });
      const name = token.text === null ? `Token ${at + 1} of the answer` : `"${token.text}"`;
      plot.mark(dot, [name, `after ${duration(wait)}`], () => showTimelineOf(token));
    }
  });
}

/** @param {Row} row @param {Row[]} tokens */
function requestFigure(row, tokens) {
  const [title, ...lines] = requestTip(row).filter(Boolean).map(String);
  const isWhole = tokens.length >= (row.generated_tokens ?? 0);
  const text = tokens.map((token) => token.text ?? "").join("");
  return figure(
    title,
    `${lines.join(" · ")}.${isWhole ? "" : ` For all of its tokens, make the page with --request ${row.request}.`}`,
    tokens.length > 0 && deliveryChart(row, tokens),
    text && html("div", { class: "digest" }, html("p", {}, text)),
  );
}

/** @param {Result} result */
export function requestWaterfall(result) {
  const rows = rowsOf(result, "waterfall").sort((a, b) => a.start_ns - b.start_ns);
  if (rows.length === 0) return null;
  const tokens = groupBy(rowsOf(result, "waterfall_tokens"), (token) => token.request);
  const detail = html("div", { id: "request-tokens", "aria-live": "polite" });
  const open = (/** @type {Row} */ row) =>
    detail.replaceChildren(requestFigure(row, tokens.get(row.request) ?? []));
  const which =
    result.facts.requests > rows.length
      ? ` These are the first ${rows.length}; choose others with --request.`
      : "";
  const waterfall = figure(
    "Waterfall",
    `A bar adds up each part of a request's time. Click one for its tokens.${which}`,
    waterfallChart(rows, open),
    legend(requestParts().filter(([part]) => rows.some((row) => row[`${part}_ns`] > 0))),
  );
  open(rows.reduce((a, b) => (b.total_ns > a.total_ns ? b : a)));
  return html("div", { id: "request-figures" }, waterfall, detail);
}
