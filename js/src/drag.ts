// Where the handles are, and which parameter values put one of them under the pointer.
//
// A drag is a small least-squares problem in pixels, solved by damped Gauss-Newton steps. The
// dragged handle should be at the pointer and, far less urgently, the others where they were.
// Only the parameters that the handle moves take part, and no step leaves the model's domain.

import { evaluate, evaluateScalars, type Program, type Values } from "./evaluate";
import { dot, leastSquares, type Row } from "./squares";

export type Handle = {
  kind: "level" | "point" | "tangent";
  name: string;
  label: string;
  meaning: string;
  moves: string[];
  along: "x" | "y" | "xy";
};

/** Written by nlwidgets.library.placing.describe. */
export type Description = {
  x: string;
  curve: Program;
  handles: Handle[];
  /** Four outputs a handle, in the order of `Position`. */
  positions: Program;
  /** Quantities that must not be negative, nor zero where `strict`. */
  margins: Program;
  strict: boolean[];
  bounds: Record<string, (number | null)[]>;
};

export type Point = { x: number; y: number };
/** In the data's units. The anchor is where a tangent touches the curve. */
export type Position = Point & { anchorX: number; anchorY: number };
/** From the data's units to pixels. */
export type Scales = { x: (value: number) => number; y: (value: number) => number };

const REST_WEIGHT = 0.03;
// A second pass closes the gap that the pull of the other handles leaves.
const FINAL_REST_WEIGHT = 0.001;
const MAX_STEPS = 24;
const DAMPINGS = [1e-7, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 1, 3, 10, 100];
const NEAR_PIXELS = 0.02;
const PROBE_PIXELS = 1e-4;

export function curveAt(
  description: Description,
  values: Values,
  xs: ArrayLike<number>,
): Float64Array {
  return evaluate(description.curve, values, { [description.x]: xs })[0];
}

export function handlePositions(description: Description, values: Values): Position[] {
  const outputs = evaluateScalars(description.positions, values);
  return description.handles.map((_, index) => {
    const [x, y, anchorX, anchorY] = outputs.slice(4 * index, 4 * index + 4);
    return { x, y, anchorX, anchorY };
  });
}

/** The moving parameters, with the pixels of every handle's axes and the margins of the domain. */
type Trial = { moving: number[]; pixels: number[]; margins: number[] };
/** Where each of a trial's pixels should be, and how much that matters. */
type Goal = { pixels: number[]; weights: number[] };

const misfit = (trial: Trial, goal: Goal) =>
  Math.hypot(...trial.pixels.map((pixel, i) => goal.weights[i] * (pixel - goal.pixels[i])));

class Drag {
  private readonly names: string[];
  private readonly lower: number[];
  private readonly upper: number[];
  private readonly axes: { handle: number; axis: "x" | "y" }[];
  private readonly first: Trial;
  private latest: Trial;

  constructor(
    private readonly description: Description,
    private readonly values: Values,
    private readonly index: number,
    private readonly scales: Scales,
  ) {
    this.names = description.handles[index].moves;
    this.lower = this.names.map((name) => description.bounds[name]?.[0] ?? -Infinity);
    this.upper = this.names.map((name) => description.bounds[name]?.[1] ?? Infinity);
    const positions = handlePositions(description, values);
    this.axes = description.handles.flatMap(({ along }, handle) =>
      (["x", "y"] as const)
        .filter((axis) => along.includes(axis))
        .filter((axis) => Number.isFinite(scales[axis](positions[handle][axis])))
        .map((axis) => ({ handle, axis })),
    );
    this.first = this.trial(this.names.map((name) => values[name]));
    this.latest = this.first;
  }

  moveTo(pointer: Point): Values {
    const goal = (rest: number): Goal => ({
      pixels: this.axes.map(({ handle, axis }, i) =>
        handle === this.index ? pointer[axis] : this.first.pixels[i],
      ),
      weights: this.axes.map(({ handle }) => (handle === this.index ? 1 : rest)),
    });
    const [loose, tight] = [goal(REST_WEIGHT), goal(FINAL_REST_WEIGHT)];
    const reach = (from: Trial) => this.descend(this.descend(from, loose), tight);
    // Starting afresh makes the result independent of the path, so that a drag can be taken back.
    let best = reach(this.first);
    if (misfit(best, goal(0)) > NEAR_PIXELS && this.latest !== this.first) {
      const continued = reach(this.latest);
      if (misfit(continued, tight) < misfit(best, tight) - 0.5) best = continued;
    }
    this.latest = best;
    return this.valuesOf(best.moving);
  }

  private valuesOf(moving: number[]): Values {
    return { ...this.values, ...Object.fromEntries(this.names.map((n, j) => [n, moving[j]])) };
  }

  private trial(moving: number[]): Trial {
    const values = this.valuesOf(moving);
    const positions = handlePositions(this.description, values);
    return {
      moving,
      pixels: this.axes.map(({ handle, axis }) => this.scales[axis](positions[handle][axis])),
      margins: [
        ...evaluateScalars(this.description.margins, values),
        ...moving.map((value, j) => value - this.lower[j]),
        ...moving.map((value, j) => this.upper[j] - value),
      ],
    };
  }

  /** A start that is already outside the domain may stay there, but go no further out. */
  private allows(margin: number, i: number): boolean {
    const floor = this.first.margins[i];
    if (!(floor > 0)) return !(margin < floor);
    return this.description.strict[i] ? margin > 0 : margin >= 0;
  }

  /** The change in everything per unit of one parameter, from a nudge sized to the screen. */
  private slopes(from: Trial, j: number): Omit<Trial, "moving"> {
    const size = Math.abs(from.moving[j]);
    let nudge = 1e-7 * (size || 1);
    for (let attempt = 0; ; attempt++) {
      const to = this.trial(from.moving.map((value, k) => (k === j ? value + nudge : value)));
      const moved = Math.hypot(...to.pixels.map((pixel, i) => pixel - from.pixels[i]));
      if (attempt === 4 || (moved > PROBE_PIXELS / 1e3 && moved < PROBE_PIXELS * 1e2)) {
        const rate = (after: number[], before: number[]) =>
          after.map((value, i) => (value - before[i]) / nudge).map((v) => (v - v === 0 ? v : 0));
        return { pixels: rate(to.pixels, from.pixels), margins: rate(to.margins, from.margins) };
      }
      nudge *= Number.isFinite(moved) ? Math.min(PROBE_PIXELS / moved, 1e4) : -0.1;
      if (Math.abs(nudge) < 1e-14 * size) nudge = 1e-14 * size;
    }
  }

  /** A step that stops at each limit it meets and slides along it. */
  private step(from: Trial, wishes: Row[], limits: number[][], damping: number[]): number[] {
    const rows = [...wishes];
    const met = new Set<number>();
    const sizes = damping.map((_, j) => Math.hypot(...wishes.map((row) => row.slopes[j])) || 1);
    // A strict limit is approached but never reached.
    const room = from.margins.map(
      (m, i) => Math.max(m, 0) * (this.description.strict[i] ? 0.9 : 1),
    );
    for (;;) {
      const step = leastSquares(rows, damping);
      const hit = limits.findIndex((slopes, i) => !met.has(i) && dot(slopes, step) < -room[i]);
      if (hit < 0) return step;
      met.add(hit);
      const weight = 1e6 / Math.hypot(...limits[hit].map((slope, j) => slope / sizes[j]));
      rows.push({
        slopes: limits[hit].map((slope) => weight * slope),
        change: -weight * room[hit] * (1 - 1e-7),
      });
    }
  }

  /** The better of a step added and a step applied as a factor, which suits rates and scales. */
  private take(from: Trial, step: number[], goal: Goal): Trial {
    const added = from.moving.map((value, j) => value + step[j]);
    const scaled = from.moving.map((value, j) =>
      Math.abs(step[j]) < 5 * Math.abs(value) ? value * Math.exp(step[j] / value) : added[j],
    );
    return [added, scaled]
      .map((moving) => moving.map((v, j) => Math.min(Math.max(v, this.lower[j]), this.upper[j])))
      .map((moving) => this.trial(moving))
      .filter((to) => to.moving.every(Number.isFinite))
      .filter((to) => to.margins.every((margin, i) => this.allows(margin, i)))
      .reduce((best, to) => (misfit(to, goal) < misfit(best, goal) ? to : best), from);
  }

  private descend(start: Trial, goal: Goal): Trial {
    let current = start;
    for (let count = 0; count < MAX_STEPS && misfit(current, goal) > 1e-7; count++) {
      const from = current;
      const columns = this.names.map((_, j) => this.slopes(from, j));
      const wishes = goal.weights.map((weight, i) => ({
        slopes: columns.map((column) => weight * column.pixels[i]),
        change: weight * (goal.pixels[i] - from.pixels[i]),
      }));
      const limits = from.margins.map((_, i) => columns.map((column) => column.margins[i]));
      const sizes = columns.map((_, j) => Math.hypot(...wishes.map((row) => row.slopes[j])));
      for (const share of DAMPINGS) {
        const damping = sizes.map((size) => share * size);
        current = this.take(from, this.step(from, wishes, limits, damping), goal);
        if (current !== from) break;
      }
      if (misfit(current, goal) > 0.9995 * misfit(from, goal)) break;
    }
    return current;
  }
}

/**
 * Begin dragging a handle. The result turns each place of the pointer, in pixels, into values.
 * Where the model cannot follow, the handle stops at the nearest place that it can reach.
 */
export function startDrag(
  description: Description,
  values: Values,
  index: number,
  scales: Scales,
): (pointer: Point) => Values {
  const drag = new Drag(description, values, index, scales);
  return (pointer) => drag.moveTo(pointer);
}
