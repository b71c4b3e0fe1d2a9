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
  /** The parameters that its handles move. */
  free: string[];
  /** None if only the kernel can compute it. */
  curve: Program | null;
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
const MAX_LOG_FACTOR = 3;
const STANDOFF_PIXELS = 0.5;
const NEAR_PIXELS = 0.02;
const PROBE_PIXELS = 1e-4;

export function curveAt(
  description: Description,
  values: Values,
  xs: ArrayLike<number>,
): Float64Array {
  if (!description.curve) return new Float64Array(xs.length).fill(Number.NaN);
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
    current: Values,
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
    this.latest =
      current === values ? this.first : this.trial(this.names.map((name) => current[name]));
  }

  moveTo(pointer: Point): Values {
    const target = this.axes.map(({ axis }) => pointer[axis]);
    const gap = (trial: Trial) => misfit(trial, this.goal(target, 0));
    // Starting afresh makes the result independent of the path, so that a drag can be taken back.
    let best = this.reach(this.first, target);
    if (gap(best) > NEAR_PIXELS && this.latest !== this.first) {
      const continued = this.reach(this.latest, target);
      if (gap(continued) < gap(best) - 1) best = continued;
    }
    this.latest = gap(best) > STANDOFF_PIXELS ? this.standOff(best) : best;
    return this.valuesOf(this.latest.moving);
  }

  private goal(target: number[], restWeight: number): Goal {
    const dragged = this.axes.map(({ handle }) => handle === this.index);
    return {
      pixels: dragged.map((is, i) => (is ? target[i] : this.first.pixels[i])),
      weights: dragged.map((is) => (is ? 1 : restWeight)),
    };
  }

  private reach(from: Trial, target: number[]): Trial {
    const rough = this.descend(from, this.goal(target, REST_WEIGHT));
    return this.descend(rough, this.goal(target, FINAL_REST_WEIGHT));
  }

  /**
   * A handle that stalls may have sent a parameter towards zero or infinity, from where no later
   * drag could fetch it back. Stop just short, unless it has met a bound that it may rest on.
   */
  private standOff(stalled: Trial): Trial {
    const rests = stalled.margins.some(
      (margin, i) => !this.description.strict[i] && margin < 1e-6 * this.first.margins[i],
    );
    if (rests) return stalled;
    const travel = misfit(stalled, this.goal(this.first.pixels, 0));
    const share = Math.min(1, STANDOFF_PIXELS / travel);
    const target = stalled.pixels.map((pixel, i) => pixel + share * (this.first.pixels[i] - pixel));
    const short = this.reach(this.first, target);
    return misfit(short, this.goal(target, 0)) < STANDOFF_PIXELS ? short : stalled;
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
      // Aim just inside the domain, and just past a bound, to which the step is then clamped.
      rows.push({
        slopes: limits[hit].map((slope) => weight * slope),
        change: -weight * room[hit] * (1 + (hit < this.description.strict.length ? -1e-7 : 1e-7)),
      });
    }
  }

  /** The better of a step added and a step applied as a factor, which suits rates and scales. */
  private take(from: Trial, step: number[], goal: Goal): Trial {
    const added = from.moving.map((value, j) => value + step[j]);
    const factors = from.moving.map((value, j) => (value === 0 ? 0 : step[j] / value));
    const mixed = added.map((sum, j) =>
      factors[j] && Math.abs(factors[j]) < MAX_LOG_FACTOR
        ? from.moving[j] * Math.exp(factors[j])
        : sum,
    );
    // Far out towards a limit the slopes give only the direction, so the way back is by factors.
    const shrink = Math.min(1, MAX_LOG_FACTOR / Math.max(...factors.map(Math.abs)));
    const scaled = from.moving.map((value, j) => value * Math.exp(shrink * factors[j]));
    return [added, mixed, scaled]
      .map((moving) => moving.map((v, j) => Math.min(Math.max(v, this.lower[j]), this.upper[j])))
      .map((moving) => this.trial(moving))
      .filter((to) => to.moving.every(Number.isFinite))
      .filter((to) => to.margins.every((margin, i) => this.allows(margin, i)))
      .reduce((best, to) => (misfit(to, goal) < misfit(best, goal) ? to : best), from);
  }

  private descend(start: Trial, goal: Goal): Trial {
    let current = start;
    let lastGain = 0;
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
      // Small and shrinking gains mean an optimum, or a parameter on its way to a limit.
      const gain = misfit(from, goal) - misfit(current, goal);
      if (gain <= lastGain && gain < 0.003 * misfit(from, goal)) break;
      lastGain = gain;
    }
    return current;
  }
}

/** Turns each place of the pointer, in pixels, into values. */
export type Move = (pointer: Point) => Values;

/**
 * Successive drags of one handle as a single drag, so that taking the handle back restores the
 * curve even if other handles had to give way on the way out.
 */
export class Dragger {
  private last?: { key: string; origin: Values; result: Values };

  /** Begin a drag. Where the model cannot follow, the handle stops as near as it can get. */
  start(description: Description, values: Values, index: number, scales: Scales): Move {
    const key = JSON.stringify([description.handles[index], description.positions]);
    const { last } = this;
    const resumes =
      last?.key === key && Object.keys(values).every((name) => values[name] === last.result[name]);
    const origin = resumes ? last.origin : values;
    const drag = new Drag(description, origin, index, scales, values);
    return (pointer) => {
      this.last = { key, origin, result: drag.moveTo(pointer) };
      return this.last.result;
    };
  }
}
