// A curve that only the kernel can compute, as a linear function of its parameters.
import type { Shape } from "./description";
import type { Values } from "./evaluate";

type Column = (number | null)[];
type Table = { heights: Column; slopes: Record<string, Column> };

/** Written by nlwidgets.workbench.tangents. */
export type Tangents = {
  /** Each group's parameters, about which its tables are drawn up. */
  values: Values[];
  /** By group, in even steps across the chart. */
  curves: Record<string, Table>;
  /** At the rows that are not excluded. */
  rows: Table & { group: number[] };
};

/** The kernel's answer to a pull, for each response. Unless it is settled, it could come closer. */
export type TrueCurve = { tangents: Tangents[]; isSettled: boolean };

function moved(table: Table, from: Values, to: Values): (at: number) => number {
  const terms = Object.entries(table.slopes).map(([name, slopes]) => ({
    slopes,
    change: to[name] - from[name],
  }));
  return (at) =>
    terms.reduce(
      (sum, { slopes, change }) => sum + (slopes[at] ?? 0) * change,
      table.heights[at] ?? Number.NaN,
    );
}

/** A group's curve in even steps across the chart. Empty if it was not sent. */
export function tangentCurve(tangents: Tangents, group: number, values: Values): Float64Array {
  const table = tangents.curves[group];
  if (!table) return new Float64Array();
  const height = moved(table, tangents.values[group], values);
  return Float64Array.from(table.heights, (_, at) => height(at));
}

/** A group's curve at any x. `across` gives the share of the chart's width that lies left of it. */
export function tangentShape(
  tangents: Tangents,
  group: number,
  across: (x: number) => number,
): Shape {
  const table = tangents.curves[group];
  const last = table.heights.length - 1;
  return (values, xs) => {
    const height = moved(table, tangents.values[group], values);
    return xs.map((x) => {
      const place = last * across(x);
      const at = Math.min(Math.max(Math.floor(place), 0), last - 1);
      return height(at) + (place - at) * (height(at + 1) - height(at));
    });
  };
}

/** The curve at a group's rows. */
export function tangentRows(tangents: Tangents, group: number, values: Values): number[] {
  const height = moved(tangents.rows, tangents.values[group], values);
  return tangents.rows.group.flatMap((own, at) => (own === group ? [height(at)] : []));
}
