// Lays the page out.
import { chooseColours } from "./colours.js";
import { intervalPlot, runPlot } from "./comparisons.js";
import { rowsOf } from "./data.js";
import { button, hideTip, html } from "./dom.js";
import { findingCard } from "./findings.js";
import { errorHeatMap, layerHeatMap } from "./heatmaps.js";
import {
  causalPlot,
  memoryPlot,
  operationLabel,
  rangePlot,
  rooflinePlot,
  trafficPlot,
} from "./plots.js";
import { isSought, searchable, searchBox } from "./search.js";
import { capitalized, passageOf, sortableTable } from "./tables.js";
import { flameGraph } from "./timeline.js";
import { tokenFigures } from "./tokens.js";
import { change, namedText } from "./units.js";
import { requestWaterfall } from "./waterfall.js";
import { wholeRunTimeline } from "./whole_run.js";

/** @import { Result, Row } from "./data.js" */

/** Each gives null unless the result has its table. */
const FIGURES = [
  wholeRunTimeline,
  requestWaterfall,
  tokenFigures,
  layerHeatMap,
  flameGraph,
  rooflinePlot,
  rangePlot,
  memoryPlot,
  trafficPlot,
  causalPlot,
  errorHeatMap,
  intervalPlot,
  runPlot,
];

const TILES = {
  verdict: "verdict",
  ratio: "change",
  pairs: "pairs",
  a_tokens_per_s: "tokens/s in A",
  b_tokens_per_s: "tokens/s in B",
  tokens_per_s: "tokens/s",
  ttft_ns: "to the first token",
  token_p99_ns: "p99 between tokens",
  load_ns: "to load",
  kernels: "kernels",
  device_busy_ns: "on the device",
  peak_resident_bytes: "peak memory",
  duration_ns: "in all",
  workloads: "workloads",
  captured: "captured",
};

/** What the clients felt. */
const SERVER_TILES = {
  requests: "requests",
  ttft_ns: "to the first token",
  ttft_max_ns: "at worst",
  request_tokens_per_s: "tokens/s for each",
  slowest_tokens_per_s: "for the slowest",
  peak_resident_bytes: "peak memory",
};

/** @param {Row} facts */
function tilesOf(facts) {
  const tiles = Object.entries(facts.requests > 1 && facts.ttft_max_ns ? SERVER_TILES : TILES)
    .filter(([key]) => (facts[key] ?? null) !== null)
    .slice(0, 6)
    .map(([key, label]) =>
      html(
        "div",
        {},
        html("dd", {}, key === "ratio" ? change(facts[key]) : namedText(key, facts[key])),
        html("dt", {}, label),
      ),
    );
  return html("dl", { class: "tiles" }, ...tiles);
}

/** @param {Result} result */
function figuresOf(result) {
  return FIGURES.map((make) => make(result)).filter(Boolean);
}

/** @param {Result} result @param {number} open how many of them are, at first */
function tablesOf(result, open) {
  const tables = result.tables.filter(({ title, cells }) => title && cells.length);
  const made = tables.map((table, index) => sortableTable(table, index < open));
  return [...result.passages.map(passageOf), ...made];
}

/** @param {string} id @param {string} title @param {import("./dom.js").Child[]} children */
function sectionOf(id, title, children) {
  return children.length ? [html("section", { id }, html("h2", {}, title), ...children)] : [];
}

/** @param {Result} whole */
function sectionsOf(whole) {
  const views = (whole.sections ?? []).flatMap(({ name, title, result }) => {
    if (!result) return [];
    const notes = result.findings
      .filter(({ code }) => code !== "no-data")
      .map((finding) => findingCard(finding, false));
    const lines = result.headlines.map((line) => html("p", { class: "dim" }, capitalized(line)));
    const figures = figuresOf(result);
    const tables = tablesOf(result, figures.length === 0 || name.startsWith("ops") ? 1 : 0);
    return sectionOf(name, title, [...lines, ...notes, ...figures, ...tables]);
  });
  const absent = (whole.sections ?? []).filter(({ result }) => !result);
  const remedies = absent.map(({ title, remedy }) =>
    html("li", {}, html("b", {}, title), `: ${remedy}.`),
  );
  const facts = Object.entries(whole.facts)
    .filter(([, value]) => value !== null)
    .map(([name, value]) =>
      html("div", {}, html("dt", {}, name), html("dd", {}, namedText(name, value))),
    );
  const list = html(
    "details",
    {},
    html("summary", {}, `${facts.length} facts of this run`),
    html("dl", { class: "facts" }, ...facts),
  );
  searchable(list, () => {
    for (const fact of facts)
      fact.hidden = !isSought(...[...fact.children].map((part) => part.textContent));
    return facts.filter((fact) => !fact.hidden).length;
  });
  return [
    ...sectionOf("figures", "Figures", figuresOf(whole)),
    ...sectionOf("results", "Tables", tablesOf(whole, Infinity)),
    ...views,
    ...sectionOf(
      "absent",
      "Not recorded",
      remedies.length ? [html("ul", { class: "absent" }, ...remedies)] : [],
    ),
    ...sectionOf("facts", "Facts", [list]),
  ];
}

function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const use = (/** @type {boolean} */ isDark) => {
    root.dataset.theme = isDark ? "dark" : "light";
    for (const canvas of document.querySelectorAll("canvas"))
      canvas.dispatchEvent(new Event("themechange"));
  };
  use(system.matches);
  system.addEventListener("change", () => use(system.matches));
  return button("Light or dark", () => use(root.dataset.theme !== "dark"), { id: "theme" });
}

/** @param {Result} whole */
function showPage(whole) {
  const operations = rowsOf(
    whole.sections?.find(({ name }) => name === "ops")?.result ?? whole,
    "ops",
  );
  chooseColours(
    [...operations, ...rowsOf(whole, "roofline")].map((row) => ({
      label: operationLabel(row),
      ns: row.total_ns,
    })),
  );
  const lines = [...whole.headlines];
  const title = whole.closing ? capitalized(whole.closing) : (lines.shift() ?? "Report");
  document.title = `${title} · Sonde`;
  const header = html(
    "header",
    {},
    html("h1", {}, title),
    whole.command && html("p", {}, html("code", { class: "command" }, whole.command)),
    ...lines.map((line) => html("p", { class: "dim" }, line)),
    tilesOf(whole.facts),
  );
  const [findings] = sectionOf("findings", "Findings", [
    !whole.findings.length && html("p", { class: "dim" }, "Nothing is wrong that Sonde can see."),
  ]);
  const sections = [findings, ...sectionsOf(whole)];
  const links = sections.map((section) =>
    html("a", { href: `#${section.id}` }, section.firstChild?.textContent),
  );
  document.body.append(
    html("nav", {}, html("strong", {}, "Sonde"), searchBox(), ...links, themeButton()),
    html("main", {}, header, ...sections),
  );
  findings.append(...whole.findings.map((finding) => findingCard(finding, true)));
  addEventListener("scroll", hideTip, { passive: true });
  addEventListener("keydown", ({ key }) => key === "Escape" && hideTip());
}

showPage(JSON.parse(document.getElementById("data")?.textContent ?? ""));
