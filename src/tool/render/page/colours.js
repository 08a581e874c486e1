// One colour for each of the largest families of operations, the same in every figure.
import { PALETTE } from "./chart.js";
import { groupBy } from "./data.js";

/** @type {Map<string, string>} */
const familyColours = new Map();

export const OTHER_COLOUR = "#a9b1bd";
export const FRAME_COLOUR = "#cfd8e6";

/** "MUL_MAT ffn" for "MUL_MAT ffn_up". @param {string} label */
function familyOf(label) {
  const [op, weight] = label.split(" ");
  return op.startsWith("MUL_MAT") && weight
    ? `${op} ${weight.replace(/^(attn|ffn)_.*/, "$1")}`
    : op;
}

/** @param {{label: string, ns: number}[]} operations */
export function chooseColours(operations) {
  const families = [...groupBy(operations, ({ label }) => familyOf(label))]
    .map(([name, own]) => ({ name, ns: own.reduce((sum, { ns }) => sum + ns, 0) }))
    .sort((a, b) => b.ns - a.ns);
  for (const [rank, { name }] of families.slice(0, 5).entries())
    familyColours.set(name, PALETTE[rank]);
}

/** @param {string} label */
export function colourOf(label) {
  return familyColours.get(familyOf(label)) ?? OTHER_COLOUR;
}

/** @returns {[string, string][]} */
export function colourEntries() {
  return familyColours.size ? [...familyColours, ["other operations", OTHER_COLOUR]] : [];
}

/** For those with the most time of their own. @param {import("./data.js").Row[]} frames */
export function libraryColours(frames) {
  const libraries = [...groupBy(frames, ({ category }) => category)]
    .map(([name, own]) => ({ name, ns: own.reduce((sum, frame) => sum + frame.self_ns, 0) }))
    .filter(({ name, ns }) => name && ns > 0)
    .sort((a, b) => b.ns - a.ns);
  return new Map(libraries.slice(0, 5).map(({ name }, rank) => [name, PALETTE[rank]]));
}

/** From little to much. It differs in lightness, so it needs no sense of hue. @param {number} fraction */
export function heatColour(fraction) {
  return `color-mix(in oklab, var(--heat) ${Math.round(100 * Math.min(fraction, 1))}%, var(--cold))`;
}
