// A curve that only the kernel can compute, as a linear function of its parameters.
import type { Program, Values } from "./evaluate";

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

/** Where one response's handles should be, which of them is in hand, and what they move. */
export type Pull = { handle: number; through: number[][]; names: string[]; response?: number };

export type Retaken = { tangents: Tangents; positions: Program };

/** The kernel's answer to a pull. Unless it is settled, asking again would come closer. */
export type TrueCurve = Retaken & { further: Retaken[]; isSettled: boolean };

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

/** The curve at a group's rows. */
export function tangentRows(tangents: Tangents, group: number, values: Values): number[] {
  const height = moved(tangents.rows, tangents.values[group], values);
  return tangents.rows.group.flatMap((own, at) => (own === group ? [height(at)] : []));
}
