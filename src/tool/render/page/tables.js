// Sortable tables, and the passages of the steps view.
import { extent, tableRows } from "./data.js";
import { button, html } from "./dom.js";
import { isSearching, isSought, searchable } from "./search.js";
import { cellText, duration } from "./units.js";

/** @import { Column, Remark, Row, Table } from "./data.js" */

const ROWS_AT_FIRST = 10;

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Text that begins with a quantity, such as "+4.1% […]", sorts by that. @param {any} value */
function sortKey(value) {
  const match =
    typeof value === "string" && /^([-+]?[\d,.]+) ?(ns|µs|ms|s|kB|MB|GB|%|$)/.exec(value);
  if (!match) return value;
  const factor = { µs: 1e3, ms: 1e6, s: 1e9, kB: 1e3, MB: 1e6, GB: 1e9 }[match[2]] ?? 1;
  return Number(match[1].replaceAll(",", "")) * factor;
}

/** What was not measured comes last either way. @param {any} a @param {any} b @param {number} sign */
function order(a, b, sign) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  const areNumbers = typeof a === "number" && typeof b === "number";
  return sign * (areNumbers ? a - b : String(a).localeCompare(String(b), "en", { numeric: true }));
}

/** @param {Column} column @param {Row[]} rows */
function cellMaker({ key, unit }, rows) {
  const largest = unit.endsWith("gauge") ? 1 : extent(rows.map((row) => row[key]))[1];
  const hasBar = unit.includes(" ");
  const isNumeric = rows.every((row) => typeof row[key] !== "string");
  /** @param {Row} row */
  const make = (row) => {
    const text = cellText(row[key], unit);
    const length = Math.min(Math.max(row[key] / largest || 0, 0), 1) * 100;
    const bar = hasBar && html("span", { class: "bar" }, html("i", { style: `width:${length}%` }));
    const kind = row[key] === null ? "number dim" : isNumeric ? "number" : unit;
    return html("td", { class: kind, title: text.length > 48 ? text : undefined }, text, bar);
  };
  return { make, isNumeric };
}

/** @param {Table} table @param {boolean} isOpen */
export function sortableTable(table, isOpen) {
  const rows = tableRows(table);
  const columns = table.columns.filter(
    ({ key, title, unit }) =>
      title &&
      rows.some((row) => (unit === "tally" || unit === "ns_part" ? row[key] : row[key] !== null)),
  );
  const makers = columns.map((column) => cellMaker(column, rows));
  const body = html("tbody");
  const more = button("", () => {
    showsAll = !showsAll;
    fill();
  });
  let showsAll = false;
  const wordsOf = (/** @type {Row} */ row) =>
    columns.map(({ key, unit }) => cellText(row[key], unit)).join(" ");
  /** @returns {number} how many rows match the search */
  const fill = () => {
    const own = isSearching() ? rows.filter((row) => isSought(wordsOf(row))) : rows;
    const isShort = own.length <= ROWS_AT_FIRST + 2;
    const shown = showsAll || isShort ? own : own.slice(0, ROWS_AT_FIRST);
    body.replaceChildren(
      ...shown.map((row) => html("tr", {}, ...makers.map(({ make }) => make(row)))),
    );
    const label =
      own === rows && rows.length < table.total
        ? `Show the first ${rows.length} of ${table.total}`
        : `Show all ${own.length}`;
    more.textContent = showsAll ? "Show fewer" : label;
    more.hidden = isShort;
    return own.length;
  };
  const heads = columns.map(({ key, title }, index) => {
    const head = html("th", {
      scope: "col",
      class: makers[index].isNumeric ? "number" : undefined,
    });
    const sort = () => {
      const was = head.getAttribute("aria-sort");
      const rises = was ? was === "descending" : !makers[index].isNumeric;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", rises ? "ascending" : "descending");
      rows.sort((a, b) => order(sortKey(a[key]), sortKey(b[key]), rises ? 1 : -1));
      fill();
    };
    head.append(button(title ?? key, sort));
    return head;
  });
  fill();
  const details = html(
    "details",
    { id: table.key ? `table-${table.key}` : undefined, open: isOpen ? "" : undefined },
    html("summary", {}, capitalized(table.title ?? "")),
    html(
      "div",
      { class: "scroll" },
      html("table", {}, html("thead", {}, html("tr", {}, ...heads)), body),
    ),
    more,
  );
  return searchable(details, fill);
}

/** @param {{title: string, remarks: Remark[]}} passage */
export function passageOf({ title, remarks }) {
  const lines = remarks.map((remark) =>
    html(
      "tr",
      {},
      html("td", { style: `padding-left:${remark.indent * 1.2}em` }, remark.subject),
      html("td", { class: "number" }, remark.ns !== null && duration(remark.ns)),
      html("td", { class: "prose" }, remark.body),
      html(
        "td",
        { class: `prose ${remark.severity ?? "dim"}` },
        remark.verdict,
        remark.hint && ` ${remark.hint}`,
      ),
    ),
  );
  const table = html("table", {}, html("tbody", {}, ...lines));
  return html(
    "div",
    { class: "table" },
    html("h3", {}, title),
    html("div", { class: "scroll" }, table),
  );
}
