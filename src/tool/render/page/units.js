// Quantities as people read them.

/** @import { Value } from "./data.js" */

/** Three significant digits. @param {number} value */
export function real(value) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size >= 1e7 || size < 1e-3) return value.toExponential(2);
  return size >= 999.5 ? count(value) : value.toPrecision(3);
}

/** @param {number} value */
export function count(value) {
  return Math.round(value).toLocaleString("en-US");
}

/** @param {number} value @param {string[]} units a thousand apart */
function scaled(value, units) {
  let step = 0;
  while (step < units.length - 1 && Math.abs(value) >= 999.5 * 1000 ** step) step++;
  return `${step === 0 && Number.isInteger(value) ? value : real(value / 1000 ** step)} ${units[step]}`;
}

/** @param {string} unit @returns {(value: number) => string} */
function withPrefix(unit) {
  return (value) =>
    scaled(
      value,
      ["", "k", "M", "G", "T", "P"].map((prefix) => prefix + unit),
    );
}

/** @param {number} ns */
export function duration(ns) {
  return scaled(ns, ["ns", "µs", "ms", "s"]);
}

/** @param {number} fraction */
export function share(fraction) {
  const percent = fraction * 100;
  return `${percent !== 0 && Math.abs(percent) < 0.05 ? percent.toPrecision(1) : percent.toFixed(1)}%`;
}

/** @param {number} ratio */
export function change(ratio) {
  return `${ratio > 1 ? "+" : ""}${share(ratio - 1)}`;
}

export const bytes = withPrefix("B");
export const byteRate = withPrefix("B/s");
export const flopRate = withPrefix("FLOP/s");

/** @type {Record<string, (value: number) => string>} */
const BY_UNIT = {
  count,
  tally: count,
  ns: duration,
  ns_part: duration,
  bytes,
  share,
  "bytes/s": byteRate,
  "flops/s": flopRate,
};

/** @param {Value} value @param {string} unit */
export function cellText(value, unit) {
  if (value === null) return unit === "label" ? "" : "n/a";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return unit === "quoted" ? `"${value}"` : value;
  const show = BY_UNIT[unit.split(" ")[0]];
  return show ? show(value) : Number.isInteger(value) ? String(value) : real(value);
}

/** By the last word of its name. @param {string} name @param {Value} value */
export function namedText(name, value) {
  if (name === "started_unix_ns") return new Date(Number(value) / 1e6).toISOString();
  const unit = /(?:^|_)(ns|bytes|share)$/.exec(name)?.[1];
  return cellText(value, unit ?? (name.endsWith("bytes_per_s") ? "bytes/s" : "plain"));
}
