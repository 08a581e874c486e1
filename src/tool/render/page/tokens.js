// Latency by token, the text that they make, and the choice of one to look into.
import { chart, level, PALETTE } from "./chart.js";
import { extent, groupBy, rowsOf } from "./data.js";
import { button, figure, hideTip, html, legend, showTip } from "./dom.js";
import { closeUpsOf, timelineOf } from "./timeline.js";
import { count, duration, real } from "./units.js";

/** @import { Result, Row } from "./data.js" */

const MOST_PIECES = 600;

/** @param {Row} bar */
function tokenName({ token, text }) {
  return `Token ${token ?? "?"}${text === null ? "" : ` "${text}"`}`;
}

/** @param {Row} bar @param {number | null} median */
function tokenTip(bar, median) {
  return [
    tokenName(bar),
    `${duration(bar.latency_ns)}${bar.is_first ? ", with its prompt" : median ? ` · ${real(bar.latency_ns / median)} times the median` : ""}`,
    bar.count > 1 && `the slowest of ${count(bar.count)}, whose mean is ${duration(bar.mean_ns)}`,
  ];
}

/** @param {Row[]} bars @param {Row} facts @param {(bar: Row) => boolean} hasDetail @param {(bar: Row) => void} select */
function latencyChart(bars, facts, hasDetail, select) {
  const later = extent(bars.filter((bar) => !bar.is_first).map((bar) => bar.latency_ns))[1];
  const longest = extent(bars.map((bar) => bar.latency_ns))[1];
  // A long prompt must not flatten the rest.
  const high = 1.08 * (later > 0 ? Math.min(longest, 2 * later) : longest);
  const total = bars.reduce((sum, bar) => sum + bar.count, 0);
  const x = { low: -0.5, high: total - 0.5, show: count, isWhole: true };
  return chart(
    { label: "Latency by token", height: 200, x, y: { low: 0, high, show: duration } },
    (plot) => {
      for (const bar of bars) {
        const left = plot.x(bar.at * bars[0].count - 0.5);
        const room = plot.x(bar.at * bars[0].count + bar.count - 0.5) - left;
        const [top, width] = [plot.y(bar.latency_ns), room > 3 ? room * 0.82 : Math.max(room, 1)];
        const fill = bar.is_first ? PALETTE[1] : PALETTE[0];
        plot.add("rect", {
          x: left,
          y: top,
          width,
          height: plot.bottom - top,
          fill,
          opacity: hasDetail(bar) ? 1 : 0.55,
        });
        if (bar.latency_ns > high && bar.at === 0)
          plot.add(
            "text",
            { class: "label", x: left + width + 4, y: top + 8 },
            `↑ ${duration(bar.latency_ns)}`,
          );
        const target = plot.add("rect", {
          class: bar.isChosen ? "target chosen" : "target",
          "data-bar": bar.at,
          x: left,
          y: plot.top,
          width,
          height: plot.bottom - plot.top,
        });
        plot.mark(target, tokenTip(bar, facts.token_p50_ns), () => select(bar));
      }
      if (facts.token_p50_ns) level(plot, facts.token_p50_ns, "");
    },
  );
}

/** @param {Row[]} bars @param {number | null} median @param {(bar: Row) => void} select */
function digestOf(bars, median, select) {
  if (bars[0].count > 1 || bars.every(({ text }) => text === null)) return null;
  const requests = [...groupBy(bars.slice(0, MOST_PIECES), (bar) => bar.request).values()];
  const pieceOf = (/** @type {Row} */ bar) => {
    const excess = Math.min(Math.max(bar.latency_ns / (median ?? Infinity) - 1, 0), 1);
    const style = `background:color-mix(in srgb, ${PALETTE[1]} ${Math.round(75 * excess)}%, transparent)`;
    const piece = html("span", { class: "piece", "data-bar": bar.at, style }, bar.text);
    piece.addEventListener("click", () => select(bar));
    piece.addEventListener("pointermove", (event) =>
      showTip(tokenTip(bar, median), event.clientX, event.clientY),
    );
    piece.addEventListener("pointerleave", hideTip);
    return piece;
  };
  return html(
    "div",
    { class: "digest" },
    ...requests.map((own) => html("p", {}, ...own.map(pieceOf))),
  );
}

/** @param {Result} result */
export function tokenFigures(result) {
  const bars = rowsOf(result, "latency").map((row, at) => Object.assign(row, { at }));
  if (bars.length === 0) return null;
  const closeUps = closeUpsOf(result);
  const detail = html("div", { id: "token-timeline", "aria-live": "polite" });
  const box = html("div", { id: "token-figures" });
  /** @param {Row} bar */
  const select = (bar) => {
    for (const other of bars) Object.assign(other, { isChosen: other === bar });
    for (const element of box.querySelectorAll("[data-bar]"))
      element.classList.toggle("chosen", element.getAttribute("data-bar") === String(bar.at));
    const closeUp = closeUps.get(bar.at);
    const command = html("code", {}, `sonde export TRACE --tokens ${bar.token} -o token.pftrace`);
    const absence = html(
      "p",
      {},
      "This page holds the timelines of the first, typical and slowest tokens. For this one, open the result of ",
      command,
      " in Perfetto.",
    );
    const title = `${tokenName(bar)} · ${duration(bar.latency_ns)}`;
    const caption = bar.is_first
      ? "From the start of its prompt."
      : "From the token before it. A gap in a worker's row is a wait.";
    detail.replaceChildren(
      figure(title, caption, ...(closeUp ? timelineOf(closeUp, bar.latency_ns) : [absence])),
    );
  };
  const typical = bars[[...closeUps.keys()][0]] ?? bars[0];
  const later = bars.filter((bar) => !bar.is_first);
  const slowest = (later.length ? later : bars).reduce((a, b) =>
    b.latency_ns > a.latency_ns ? b : a,
  );
  const shortcuts = Object.entries({ First: bars[0], Typical: typical, Slowest: slowest });
  const median = result.facts.token_p50_ns;
  const latency = figure(
    "Latency by token",
    bars[0].count > 1
      ? `A bar is the slowest of ${count(bars[0].count)} tokens. Click one for its timeline.`
      : "Click a bar or a word for its timeline. The line is the median, and slower words are shaded.",
    latencyChart(bars, result.facts, (bar) => closeUps.has(bar.at), select),
    html(
      "div",
      { class: "controls" },
      ...shortcuts.map(([label, bar]) => button(label, () => select(bar))),
      legend([
        ["first of a request", PALETTE[1]],
        ["later tokens, paler without a timeline", PALETTE[0]],
      ]),
    ),
    digestOf(bars, median, select),
  );
  box.append(latency, detail);
  box.addEventListener("choosetoken", (event) => {
    const token = /** @type {CustomEvent<number>} */ (event).detail;
    select(bars.find((bar) => bar.token >= token) ?? slowest);
  });
  select(typical);
  return box;
}
