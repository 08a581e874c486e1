// The data that render/html.c writes.

/**
 * @typedef {string | number | boolean | null} Value
 * @typedef {{key: string, title: string | null, unit: string}} Column
 * @typedef {{key: string | null, title: string | null, total: number, shown: number,
 *   columns: Column[], cells: Value[]}} Table
 * @typedef {{code: string, severity: string, message: string, hint: string | null,
 *   evidence: Row}} Finding
 * @typedef {{indent: number, subject: string, ns: number | null, body: string | null,
 *   verdict: string | null, hint: string | null, severity: string | null}} Remark
 * @typedef {{name: string, title: string, remedy: string, result: Result | null}} Section
 * @typedef {{closing: string | null, command: string | null, headlines: string[], facts: Row,
 *   tables: Table[], findings: Finding[], passages: {title: string, remarks: Remark[]}[],
 *   sections?: Section[]}} Result
 * @typedef {Record<string, any>} Row
 */

/** @param {Table} table @returns {Row[]} */
export function tableRows({ columns, cells }) {
  return Array.from({ length: cells.length / columns.length }, (_, row) =>
    Object.fromEntries(columns.map(({ key }, at) => [key, cells[row * columns.length + at]])),
  );
}

/** @param {Result} result @param {string} key @returns {Row[]} */
export function rowsOf(result, key) {
  const table = result.tables.find((own) => own.key === key);
  return table ? tableRows(table) : [];
}

/**
 * In the order in which the keys first come.
 * @template T, K
 * @param {T[]} items @param {(item: T) => K} keyOf @returns {Map<K, T[]>}
 */
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** What is not finite comes as text, and counts as infinite. @param {Value} value */
export function numberOf(value) {
  return typeof value === "string" ? Infinity : Number(value);
}

/** The least and the greatest that are finite. @param {unknown[]} values */
export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (typeof value === "number" && Number.isFinite(value))
      [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}
