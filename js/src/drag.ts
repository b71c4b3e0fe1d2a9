// Which parameter values put a handle under the pointer, or say why none do.

import { Descent } from "./descent";
import { type Chart, type Description, handlePixels, type Point } from "./description";
import type { Values } from "./evaluate";
import { norm } from "./squares";
import { type Urgency, Wishes } from "./wishes";

/** The handles and the values after a move, and what stopped it short. */
export type Moved = { values: Values; description: Description; limit?: string };
/** For the kernel: sets of marks that lead to the pointer. See nlwidgets.workbench.pulling. */
export type Pull = { stages: number[][][]; anchors: Record<string, number[]> };

// A second pass closes the gap that the pull of everything else leaves.
const FIRM: Urgency[] = [
  [1, 0.03, 1e-3],
  [1, 1e-3, 1e-6],
];
const LOOSE: Urgency[] = [
  [1, 0, 0.03],
  [1, 0, 1e-3],
];
const CARRIED: Urgency[] = [[0, 0, 1]];
const HAND_ALONE: Urgency = [1, 0, 0];
const ALL_HANDLES: Urgency = [1, 0.025, 0];
const STANDOFF_PIXELS = 0.5;
const NEAR_PIXELS = 0.05;
/** A grip stops where the curve would move this many times as far as the hand. */
const MOST_LEVERAGE = 10;
const FIRST_STRIDE = 2;
/** A drag that comes this near to where it began starts afresh, so that it can be taken back. */
const HOME_PIXELS = 16;
const STAGE_PIXELS = 15;
const MOST_STAGES = 12;
const NO_FURTHER = "The model cannot bend further this way";

/** Values, and the move of the hand that they answer. */
type Reached = { values: Values; move: Point };

const distance = (a: Point, b: Point) => Math.hypot(a.x - b.x, a.y - b.y);
const between = (a: Point, b: Point, share: number) => ({
  x: a.x + share * (b.x - a.x),
  y: a.y + share * (b.y - a.y),
});

export class Drag {
  private readonly wishes: Wishes;
  private readonly descent: Descent;
  private readonly passes: Urgency[];
  private readonly first: Reached;
  private latest: Reached;
  /** The move that the kernel's last answer was for. */
  private answered: Point;

  constructor(
    private readonly description: Description,
    values: Values,
    readonly held: number | Point,
    private chart: Chart,
  ) {
    this.wishes = new Wishes(description, values, held, chart);
    this.descent = new Descent(description, values, this.wishes.names);
    this.passes = this.wishes.handle ? (this.wishes.isLoose ? LOOSE : FIRM) : CARRIED;
    this.latest = this.first = { values, move: { x: 0, y: 0 } };
    this.answered = this.first.move;
  }

  moveTo(pointer: Point): Moved {
    const move = this.wishes.moveTo(pointer);
    const isDeclared = this.wishes.handle?.slot !== undefined;
    const allowed = this.wishes.allowed(move);
    if (!this.description.curve)
      this.latest = { values: this.reach(this.latest.values, allowed), move: allowed };
    else this.latest = isDeclared ? this.jump(move) : this.travel(allowed);
    const { values } = this.latest;
    // A tangent misses long moves that the true curve will make.
    const isKnown = this.description.curve || distance(this.answered, allowed) < 1;
    const isShort = (isKnown && this.gap(values, move) > 1) || distance(this.latest.move, move) > 1;
    const limit = isShort ? (this.descent.nearestLimit(values)?.text ?? NO_FURTHER) : undefined;
    return { values, description: this.wishes.after(this.latest.move), limit };
  }

  /** What to ask of the kernel, for a curve that the browser has only as its tangent. */
  pull(): Pull {
    const { x, y } = this.chart;
    const [from, to] = [this.answered, this.latest.move];
    const count = Math.min(Math.ceil(Math.abs(to.x - from.x) / STAGE_PIXELS) || 1, MOST_STAGES);
    const [urgency] = this.passes;
    const stages = Array.from({ length: count }, (_, i) =>
      this.wishes.marks(between(from, to, (i + 1) / count)).map((mark) => {
        const points = mark.from ? [mark.at, mark.from] : [mark.at];
        const places = points.flatMap((point) => [x.value(point.x), y.value(point.y)]);
        return [urgency[mark.rank] * mark.weight, ...places];
      }),
    );
    const anchors = this.wishes
      .anchors()
      .map(([name, [first, unit, cost]]) => [name, [first, unit, urgency[2] * cost]]);
    return { stages, anchors: Object.fromEntries(anchors) };
  }

  /** Go on from the tangent at the values that the kernel found for a pointer. */
  retake(chart: Chart, values: Values, pointer: Point): void {
    this.chart = chart;
    this.answered = this.wishes.allowed(this.wishes.moveTo(pointer));
    this.latest = { values, move: this.answered };
  }

  private gap(values: Values, move: Point, urgency = HAND_ALONE): number {
    return norm(this.wishes.goal(move, urgency, this.chart)(values));
  }

  /** Other handles may give way, but not to shift the curve past a limit, nor to flatten a top. */
  private hasArrived(values: Values, move: Point): boolean {
    const { grip, along } = this.wishes.handle ?? {};
    const isStrict = grip?.sides || (along !== "y" && this.descent.nearestLimit(values)?.rests);
    return this.gap(values, move, isStrict ? ALL_HANDLES : HAND_ALONE) < NEAR_PIXELS;
  }

  private reach(from: Values, move: Point, onward?: Values): Values {
    return this.passes.reduce(
      (values, urgency, pass) =>
        this.descent.descend(
          values,
          this.wishes.goal(move, urgency, this.chart),
          pass ? undefined : onward,
        ),
      from,
    );
  }

  /** A declared handle has a place for any values, so it can go straight to the pointer. */
  private jump(move: Point): Reached {
    // Starting afresh makes the result independent of the path, so that a drag can be taken back.
    let values = this.reach(this.first.values, move);
    if (this.gap(values, move) > NEAR_PIXELS && this.latest !== this.first) {
      const continued = this.reach(this.latest.values, move);
      if (this.gap(continued, move) < this.gap(values, move) - 1) values = continued;
    }
    return {
      values: this.gap(values, move) > STANDOFF_PIXELS ? this.standOff(values) : values,
      move,
    };
  }

  /**
   * A handle that stalls may have sent a parameter towards zero or infinity, from where no later
   * drag could fetch it back. Stop just short, unless it has met a bound that it may rest on.
   */
  private standOff(stalled: Values): Values {
    if (this.descent.nearestLimit(stalled)?.rests) return stalled;
    const spots = handlePixels(this.description, stalled, this.chart);
    const made = this.wishes.moveTo(spots[this.held as number]);
    const share = Math.min(1, STANDOFF_PIXELS / distance(made, this.first.move));
    const move = between(made, this.first.move, share);
    const short = this.reach(this.first.values, move);
    return this.gap(short, move) < STANDOFF_PIXELS ? short : stalled;
  }

  /** A grip must keep to its own part of the curve, so it goes by steps, and slides along a limit. */
  private travel(move: Point): Reached {
    const isHome = distance(move, this.first.move) < HOME_PIXELS;
    let reached = this.walk(isHome ? this.first : this.latest, move);
    if (this.wishes.handle?.along !== "xy") return reached;
    reached = this.walk(reached, { x: reached.move.x, y: move.y });
    return this.walk(reached, { x: move.x, y: reached.move.y });
  }

  private walk(start: Reached, to: Point): Reached {
    let [before, here, stride] = [start, start, FIRST_STRIDE];
    for (let growth = 3; distance(here.move, to) > 1e-9 && stride > STANDOFF_PIXELS / 2; ) {
      const length = Math.min(stride, this.wishes.longestStride, distance(here.move, to));
      const move = between(here.move, to, length / distance(here.move, to));
      const ratio = length / distance(before.move, here.move);
      const onward = this.wishes.names.map((n) => [n, ratio * (here.values[n] - before.values[n])]);
      const values = this.reach(
        here.values,
        move,
        before === here ? undefined : Object.fromEntries(onward),
      );
      const isGentle =
        this.wishes.change(here.values, values) < MOST_LEVERAGE * length + STANDOFF_PIXELS;
      if (isGentle && this.hasArrived(values, move))
        [before, here, stride] = [here, { values, move }, growth * length];
      else [stride, growth] = [length / 3, 1.5];
    }
    return here;
  }
}

const same = (a: Values, b: Values) =>
  Object.keys(a).every((name) => Math.abs(a[name] - b[name]) <= 1e-9 * Math.abs(a[name]));

/**
 * Keeps the handles where the hand left them, and makes successive drags of one handle a single
 * drag. Taking a handle back then restores the curve, even if others gave way on the way out.
 */
export class Dragger {
  private last?: { drag: Drag; setting: string; description: Description; values: Values | null };
  private setting = "";

  /** The kernel's description, with the last drag's handles if it led here and they are in view. */
  keep(
    description: Description,
    values: Values,
    chart: Chart,
    holds: (spot: Point) => boolean,
  ): Description {
    const { curve, margins, bounds, free } = description;
    const corner = [chart.x.value(0), chart.x.value(100), chart.y.value(0), chart.y.value(100)];
    this.setting = JSON.stringify([curve, margins, bounds, free, corner]);
    const { last } = this;
    if (!last) return description;
    last.values ??= values;
    if (last.setting === this.setting && same(values, last.values)) {
      const { handles, positions } = last.description;
      const kept = { ...description, handles, positions };
      const spots = handlePixels(kept, values, chart);
      if (spots.every(holds)) return kept;
    }
    this.last = undefined;
    return description;
  }

  /** `held` is the index of a handle, or the point at which the whole curve is taken. */
  start(description: Description, values: Values, held: number | Point, chart: Chart): Drag {
    const { last } = this;
    const resumes = last?.drag.held === held && last.values && same(values, last.values);
    return resumes ? last.drag : new Drag(description, values, held, chart);
  }

  moveTo(drag: Drag, pointer: Point): Moved {
    const moved = drag.moveTo(pointer);
    // The kernel has the last word on a curve that only it can compute.
    const values = moved.description.curve ? moved.values : null;
    this.last = { drag, setting: this.setting, description: moved.description, values };
    return moved;
  }
}
