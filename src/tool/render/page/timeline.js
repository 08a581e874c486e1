// One token's timeline, and the flame graph.
import { colourEntries, colourOf, FRAME_COLOUR, libraryColours } from "./colours.js";
import { groupBy, rowsOf } from "./data.js";
import { figure, html, legend } from "./dom.js";
import { sliceCanvas } from "./slices.js";
import { count, duration, share } from "./units.js";

/**
 * @import { Result, Row } from "./data.js"
 * @import { Slice, SliceRow } from "./slices.js"
 * @typedef {{kind: Row, start: number, end: number}} Timed
 * @typedef {{slices: () => Timed[], leftOut: number}} CloseUp
 */

const LANE_ORDER = ["thread", "ranges", "worker", "queue", "io"];
const LAYER_COLOURS = ["#b4c3dc", "#97abcc"];
const MOST_ROWS = 120;

/** By the number of the bar. @param {Result} result @returns {Map<number, CloseUp>} */
export function closeUpsOf(result) {
  const kinds = rowsOf(result, "slice_kinds");
  const cells = /** @type {number[]} */ (
    result.tables.find(({ key }) => key === "slices")?.cells ?? []
  );
  const closeUps = new Map();
  let first = 0;
  for (const { bar, slices, left_out: leftOut } of rowsOf(result, "close_ups")) {
    const own = cells.slice(3 * first, 3 * (first + slices));
    first += slices;
    const timed = () =>
      Array.from({ length: slices }, (_, at) => {
        const [kind, start, ns] = own.slice(3 * at, 3 * at + 3);
        return { kind: kinds[kind], start, end: start + ns };
      }).filter(({ kind }) => kind);
    if (own.length === 3 * slices) closeUps.set(bar, { slices: timed, leftOut });
  }
  return closeUps;
}

/** @param {Timed} timed @param {number} whole @returns {Slice} */
function sliceOf({ kind, start, end }, whole) {
  const isWork = kind.category === "work";
  return {
    start,
    end,
    name: kind.category === "op" ? kind.label : kind.name,
    colour: kind.label ? colourOf(kind.label) : FRAME_COLOUR,
    tip: () => [
      kind.name,
      [kind.label ?? kind.category, kind.layer !== null && `layer ${kind.layer}`]
        .filter(Boolean)
        .join(" · "),
      `${isWork ? `${kind.lane_name} worked for ` : ""}${duration(end - start)} · ${share((end - start) / whole)} of the token`,
    ],
  };
}

/** Runs of operations of one layer. @param {Timed[]} operations @param {number} whole */
function layerSlices(operations, whole) {
  /** @type {Timed[]} */
  const runs = [];
  for (const { kind, start, end } of operations.filter(({ kind }) => kind.layer !== null)) {
    const last = runs[runs.length - 1];
    if (last?.kind.layer === kind.layer) last.end = end;
    else runs.push({ kind, start, end });
  }
  return runs.map(({ kind, start, end }) => ({
    start,
    end,
    name: String(kind.layer),
    colour: LAYER_COLOURS[kind.layer % 2],
    tip: () => [
      `layer ${kind.layer}`,
      `${duration(end - start)} · ${share((end - start) / whole)} of the token`,
    ],
  }));
}

/** @param {Timed[]} timed of one lane @param {number} whole @returns {SliceRow[]} */
function laneRows(timed, whole) {
  const { lane_name: name, lane_kind: laneKind } = timed[0].kind;
  const byDepth = [...groupBy(timed, ({ kind }) => kind.depth)].sort(([a], [b]) => a - b);
  const hasSteps = timed.some(({ kind }) => kind.category === "step" && kind.layer !== null);
  return byDepth.flatMap(([, own], index) => {
    const areOps = own.some(({ kind }) => kind.category === "op");
    const layers = hasSteps || laneKind === "worker" ? [] : layerSlices(own, whole);
    const title = index === 0 ? name : areOps ? "operations" : "";
    const row = {
      title,
      isThin: laneKind === "worker",
      slices: own.map((one) => sliceOf(one, whole)),
    };
    return layers.length ? [{ title: "layers", slices: layers }, row] : [row];
  });
}

/** @param {CloseUp} closeUp @param {number} latency */
export function timelineOf(closeUp, latency) {
  const rank = (/** @type {Timed[]} */ [{ kind }]) =>
    LANE_ORDER.indexOf(kind.lane_kind) * 1e9 + kind.lane;
  const lanes = [...groupBy(closeUp.slices(), ({ kind }) => kind.lane).values()].sort(
    (a, b) => rank(a) - rank(b),
  );
  const rows = lanes.flatMap((timed) => laneRows(timed, latency));
  const hidden = rows
    .slice(MOST_ROWS)
    .reduce((sum, row) => sum + row.slices.length, closeUp.leftOut);
  return [
    sliceCanvas(rows.slice(0, MOST_ROWS), latency, "The token's timeline"),
    legend(colourEntries()),
    hidden > 0 && html("p", { class: "dim" }, `${count(hidden)} more slices are left out.`),
  ];
}

/** @param {Result} result */
export function flameGraph(result) {
  const [root, ...frames] = rowsOf(result, "frames");
  if (!root) return null;
  // The frames of call stacks have their library for a category.
  const isSampled = root.category === "call stacks";
  const libraries = isSampled ? libraryColours(frames) : new Map();
  const children = groupBy(frames, (frame) => frame.parent);
  /** @type {SliceRow[]} */
  const rows = [];
  /** @param {Row} parent @param {number} from @param {number} depth */
  const place = (parent, from, depth) => {
    let start = from;
    for (const frame of children.get(parent.id)?.sort((a, b) => b.total_ns - a.total_ns) ?? []) {
      const { name, category, total_ns: total, self_ns: self } = frame;
      const tip = () => [
        isSampled && category ? `${name} (${category})` : name,
        `${duration(total)} · ${share(total / root.total_ns)} of all`,
        `${duration(self)} of its own`,
      ];
      rows[depth] ??= { title: "", slices: [] };
      rows[depth].slices.push({
        start,
        end: start + total,
        name,
        tip,
        colour: libraries.get(category) ?? (category === "op" ? colourOf(name) : FRAME_COLOUR),
      });
      if (depth < MOST_ROWS) place(frame, start, depth + 1);
      start += total;
    }
  };
  place(root, 0, 0);
  if (isSampled)
    return figure(
      "Time by call stack",
      "Each function lies under its caller. Width is sampled CPU time, without the operations.",
      sliceCanvas(rows, root.total_ns, "Flame graph of call stacks"),
      legend([...libraries]),
    );
  return figure(
    "Time by path",
    "Each span lies under the one that holds it. Width is time, summed over the run.",
    sliceCanvas(rows, root.total_ns, "Flame graph"),
    legend(colourEntries()),
  );
}
