// A curve and its handles as the kernel describes them, and where the handles are.
import { evaluate, evaluateScalars, type Program, type Values } from "./evaluate";

/** A handle that is simply a point of the curve. */
export type Grip = {
  x: number;
  /** For a top: two places at which the curve stays equally high. */
  sides: number[] | null;
  /** By another handle's first parameter: the shares of its move, along x and y, that this makes. */
  follows: Record<string, number[]>;
  /** Whether it and the other firm handles hold each other still. */
  isFirm: boolean;
};

export type Handle = {
  kind: "level" | "point" | "tangent";
  name: string;
  label: string;
  meaning: string;
  /** A parameter for each axis, and then those that adjust. */
  moves: string[];
  along: "x" | "y" | "xy";
  /** It has either a place among the `positions`, or a grip. */
  slot?: number;
  grip?: Grip;
};

/** Written by nlwidgets.library.placing.describe. */
export type Description = {
  x: string;
  /** The parameters that its handles move. */
  free: string[];
  /** None if only the kernel can compute it. */
  curve: Program | null;
  handles: Handle[];
  /** Four outputs a slot, in the order of `Position`. */
  positions: Program;
  /** Quantities that must not be negative, nor zero where `strict`, and how users read them. */
  margins: Program;
  strict: boolean[];
  conditions: string[];
  bounds: Record<string, (number | null)[]>;
  /** What a drag should change as little as it can. See nlwidgets.library.placing.leverage. */
  rest: { xs: number[]; notice: number[]; units: Values; drift: number };
};

export type Point = { x: number; y: number };
/** In the data's units. The anchor is where a tangent touches the curve. */
export type Position = Point & { anchorX: number; anchorY: number };
/** Between the data's units and the pixels of an axis of this length. */
export type Scale = { pixel(value: number): number; value(pixel: number): number; length: number };
/** The curve's heights at these values of x. */
export type Shape = (values: Values, xs: number[]) => ArrayLike<number>;
export type Chart = { x: Scale; y: Scale; shape: Shape };

export function curveAt(
  description: Description,
  values: Values,
  xs: ArrayLike<number>,
): Float64Array {
  if (!description.curve) return new Float64Array(xs.length).fill(Number.NaN);
  return evaluate(description.curve, values, { [description.x]: xs })[0];
}

export function handlePositions(
  { handles, positions }: Description,
  values: Values,
  shape: Shape,
): Position[] {
  const outputs = evaluateScalars(positions, values);
  const xs = handles.flatMap(({ grip }) => (grip ? [grip.x] : []));
  const heights = xs.length ? Array.from(shape(values, xs)) : [];
  return handles.map(({ grip, slot = 0 }) => {
    const height = grip ? (heights.shift() as number) : 0;
    const [x, y, anchorX, anchorY] = grip
      ? [grip.x, height, grip.x, height]
      : outputs.slice(4 * slot, 4 * slot + 4);
    return { x, y, anchorX, anchorY };
  });
}

export function handlePixels(description: Description, values: Values, chart: Chart): Point[] {
  return handlePositions(description, values, chart.shape).map(({ x, y }) => ({
    x: chart.x.pixel(x),
    y: chart.y.pixel(y),
  }));
}
