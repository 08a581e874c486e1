// The timeline of the whole run.
import { PALETTE } from "./chart.js";
import { FRAME_COLOUR, OTHER_COLOUR } from "./colours.js";
import { extent, groupBy, rowsOf } from "./data.js";
import { figure, html } from "./dom.js";
import { sliceCanvas } from "./slices.js";
import { count, duration } from "./units.js";

/** @import { Result, Row } from "./data.js" */

/** As in the waterfall of requests. @param {string} kind */
function kindColour(kind) {
  const [decode, prefill, device, load, other] = PALETTE;
  return { decode, prefill, device, load, other, span: FRAME_COLOUR }[kind] ?? OTHER_COLOUR;
}

/** @param {Row} row @param {Row} slice @returns {import("./slices.js").Slice} */
function runSlice(row, slice) {
  const name = slice.name ?? row.title;
  return {
    start: slice.start_ns,
    end: slice.start_ns + slice.duration_ns,
    name,
    colour: kindColour(row.kind),
    tip: () => [
      name,
      name !== row.title && row.title,
      `${duration(slice.duration_ns)}, from ${duration(slice.start_ns)}`,
      slice.count > 1 && `${count(slice.count)} spans, which took ${duration(slice.busy_ns)}`,
    ],
  };
}

/** @param {Result} result */
export function wholeRunTimeline(result) {
  const slices = rowsOf(result, "run_slices");
  if (slices.length === 0) return null;
  const byRow = groupBy(slices, ({ row }) => row);
  const rows = rowsOf(result, "run_rows").map((row, at) => ({
    title: row.title,
    slices: (byRow.get(at) ?? []).map((slice) => runSlice(row, slice)),
  }));
  const end = extent(slices.map((slice) => slice.start_ns + slice.duration_ns))[1];
  const leftOut = result.facts.slices_left_out;
  return figure(
    "From start to end",
    "What the program did, on all of its threads. In a gap, none of these was recorded.",
    sliceCanvas(rows, Math.max(end, result.facts.duration_ns, 1), "The whole run's timeline"),
    leftOut > 0 && html("p", { class: "dim" }, `${count(leftOut)} more slices are left out.`),
  );
}
