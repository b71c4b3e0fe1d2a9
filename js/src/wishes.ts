// What a drag asks of the curve, in pixels. The handle in hand should be at the pointer. Far less
// urgently the other handles should stay where they were, and after them the rest of the curve.
import { type Chart, type Description, type Handle, handlePixels, type Point } from "./description";
import { evaluateScalars, pruned, type Values } from "./evaluate";
import { clamp } from "./svg";

/** The weights of the hand, the other handles and the rest. */
export type Urgency = [number, number, number];
/** The curve should pass through `at`. With `from`, it should rise as they do from there to `at`. */
export type Mark = { at: Point; from?: Point; rank: number; weight: number };
/** The weighted misses of some values. */
export type Goal = (values: Values) => number[];

const [HAND, OTHERS, REST] = [0, 1, 2];
const STILL = { x: 0, y: 0 };
const STIFFEST = 100;
const NARROWEST_PIXELS = 2;
/** With the whole curve in hand, this much of the usual unwillingness to change a parameter. */
const CARRIED_DRIFT = 0.03;

/** Like the log of the ratio for large values, and the difference in units for small ones. */
const drifted = (from: number, to: number, unit: number) =>
  Math.asinh(to / unit) - Math.asinh(from / unit) || 0;
const plus = (a: Point, b: Point) => ({ x: a.x + b.x, y: a.y + b.y });

export class Wishes {
  readonly names: string[];
  /** Where the hand took hold. */
  readonly origin: Point;
  private readonly spots: Point[];
  private readonly still: { mark: Mark; shares: number[] }[] = [];
  /** Of the declared handles that take part. */
  private readonly axes: { index: number; axis: "x" | "y"; weight: number }[] = [];

  /** `held` is the index of a handle, or the point at which the whole curve is taken. */
  constructor(
    private readonly description: Description,
    private readonly values: Values,
    private readonly held: number | Point,
    private readonly chart: Chart,
  ) {
    const { handles } = description;
    this.spots = handlePixels(description, values, chart);
    this.origin = typeof held === "number" ? this.spots[held] : held;
    this.names = this.handle?.moves ?? description.free;
    for (const [index, handle] of handles.entries()) this.hold(handle, index);
    if (this.names.length > (this.handle?.along.length ?? 0)) this.holdRest();
  }

  get handle(): Handle | undefined {
    return typeof this.held === "number" ? this.description.handles[this.held] : undefined;
  }

  /** Whether only the rest of the curve decides among the ways to reach the pointer. */
  get isLoose(): boolean {
    return this.handle?.grip?.isFirm === false;
  }

  /** In pixels. A top that went further at once might land on its neighbour. */
  get longestStride(): number {
    const [left, right] = this.handle?.grip?.sides?.map((x) => this.chart.x.pixel(x)) ?? [
      0,
      Infinity,
    ];
    return Math.max(2 * (right - left), 4);
  }

  private onCurve(xs: number[]): Point[] {
    const { x, y, shape } = this.chart;
    return Array.from(shape(this.values, xs), (height, i) => ({
      x: x.pixel(xs[i]),
      y: y.pixel(height),
    }));
  }

  /** How much of the hand's move a handle makes, along x and along y. */
  private sharesOf(index: number): number[] {
    if (index === this.held || !this.handle) return [1, 1];
    return this.description.handles[index].grip?.follows[this.handle.moves[0]] ?? [0, 0];
  }

  private add(mark: Mark, shares: number[]): void {
    if (Number.isFinite(mark.at.y + (mark.from?.y ?? 0) + mark.weight))
      this.still.push({ mark, shares });
  }

  private hold({ along, moves, grip }: Handle, index: number): void {
    const isHeld = index === this.held;
    if (!this.handle || (!isHeld && (this.isLoose || grip?.isFirm === false))) return;
    const [rank, shares] = [isHeld ? HAND : OTHERS, this.sharesOf(index)];
    for (const axis of ["x", "y"] as const) {
      const counts = this.names.includes(moves[along.indexOf(axis)]);
      // Along an axis that does not count, the handle in hand must still have a place.
      if (!grip && (counts || isHeld) && Number.isFinite(this.spots[index][axis])) {
        this.axes.push({ index, axis, weight: Number(counts) });
      }
      if (!grip || !counts) continue;
      if (axis === "x" && grip.sides) {
        // A tilt between the sides, over the curvature, is how far the top has strayed.
        const [from, at] = this.onCurve(grip.sides);
        const bend = Math.abs(from.y + at.y - 2 * this.spots[index].y);
        const weight = Math.min((at.x - from.x) / (4 * bend), STIFFEST);
        this.add({ at, from, rank, weight }, [shares[0], 0]);
      } else this.add({ at: this.spots[index], rank, weight: 1 }, shares);
    }
  }

  private holdRest(): void {
    const { xs, notice } = this.description.rest;
    const [shares, each] = [this.handle ? [0, 0] : [1, 1], 1 / Math.sqrt(xs.length)];
    this.onCurve(xs).forEach((at, i) => {
      this.add({ at, rank: REST, weight: each * notice[i] }, shares);
    });
    if (this.handle) return;
    // A narrow peak may fall between those places, but it has handles.
    const near = this.spots.flatMap(({ x }) => [x - 2, x + 2].map((at) => this.chart.x.value(at)));
    for (const at of this.onCurve(near)) this.add({ at, rank: REST, weight: each / 2 }, shares);
  }

  /** The hand's move, along the axes that its handle has. */
  moveTo(pointer: Point): Point {
    const along = this.handle?.along ?? "xy";
    const moved = (axis: "x" | "y") =>
      along.includes(axis) ? pointer[axis] - this.origin[axis] : 0;
    return { x: moved("x"), y: moved("y") };
  }

  /** The most of a move that keeps a flank on its own side of its top. */
  allowed(move: Point): Point {
    const follows = this.handle?.grip?.follows ?? {};
    const leader = this.description.handles.findIndex(({ moves }) => follows[moves[0]]?.[0] === 1);
    if (leader < 0) return move;
    const apart = this.spots[leader].x - this.origin.x;
    const room = Math.max(Math.abs(apart) - NARROWEST_PIXELS, 0);
    return { x: apart > 0 ? Math.min(move.x, room) : Math.max(move.x, -room), y: move.y };
  }

  marks(move: Point): Mark[] {
    return this.still.map(({ mark, shares: [x, y] }) => {
      const by = { x: x * move.x, y: y * move.y };
      return { ...mark, at: plus(mark.at, by), from: mark.from && plus(mark.from, by) };
    });
  }

  /** For each parameter: its first value, its unit, and the cost of a change, in chart heights. */
  anchors(): [string, number[]][] {
    const { units, drift } = this.description.rest;
    const share = this.handle
      ? Number(this.names.length > this.handle.along.length)
      : CARRIED_DRIFT;
    return this.names.map((name) => [name, [this.values[name], units[name], share * drift]]);
  }

  goal(move: Point, urgency: Urgency, chart: Chart): Goal {
    const marks = this.marks(move).filter(({ rank }) => urgency[rank]);
    const xs = marks
      .flatMap(({ at, from }) => (from ? [at, from] : [at]))
      .map(({ x }) => chart.x.value(x));
    const anchors = this.anchors();
    const { handles, positions } = this.description;
    const outputs = this.axes.map(
      ({ index, axis }) => 4 * (handles[index].slot ?? 0) + Number(axis === "y"),
    );
    const declared = pruned(positions, outputs);
    return (values) => {
      const heights = xs.length ? chart.shape(values, xs) : [];
      let next = 0;
      const miss = (point: Point) => chart.y.pixel(heights[next++]) - point.y;
      const ofMarks = marks.map(({ at, from, rank, weight }) => {
        const found = urgency[rank] * weight * (miss(at) - (from ? miss(from) : 0));
        // Far from the hand the curve may leave its domain, or a log axis.
        return rank === REST && !Number.isFinite(found) ? 0 : found;
      });
      const ofAxes = evaluateScalars(declared, values).map((value, i) => {
        const { index, axis, weight } = this.axes[i];
        const aim = plus(this.spots[index], index === this.held ? move : STILL)[axis];
        return (
          weight * urgency[index === this.held ? HAND : OTHERS] * (chart[axis].pixel(value) - aim)
        );
      });
      const drifts = anchors.map(([name, [first, unit, cost]]) => {
        const drift = drifted(first, values[name], unit);
        return urgency[REST] * cost * chart.y.length * drift || 0;
      });
      return [...ofMarks, ...ofAxes, ...drifts];
    };
  }

  /** How far a change of values moves the curve across itself, in pixels, or as good as moves it. */
  change(from: Values, to: Values): number {
    const { x, y, shape } = this.chart;
    const { xs, units, drift } = this.description.rest;
    const near = (height: number) => clamp(y.pixel(height), -y.length, 2 * y.length) || 0;
    const [before, after] = [from, to].map((values) => Array.from(shape(values, xs), near));
    const across = x.pixel(xs[1]) - x.pixel(xs[0]);
    const steepness = (ys: number[], i: number) =>
      Math.max(...[-1, 1].map((side) => Math.abs(ys[i + side] - ys[i]) || 0)) / across;
    const moves = before.map(
      (height, i) =>
        Math.abs(after[i] - height) / Math.hypot(1, steepness(before, i), steepness(after, i)),
    );
    const drifts = this.names.map(
      (name) => drift * y.length * Math.abs(drifted(from[name], to[name], units[name])),
    );
    return Math.max(...moves, ...drifts);
  }

  /** The description, with its grips where this move leaves them. */
  after(move: Point): Description {
    const handles = this.description.handles.map((handle, index) => {
      const [{ grip }, by] = [handle, this.sharesOf(index)[0] * move.x];
      if (!grip || !by) return handle;
      const shifted = (x: number) => this.chart.x.value(this.chart.x.pixel(x) + by);
      return {
        ...handle,
        grip: { ...grip, x: shifted(grip.x), sides: grip.sides?.map(shifted) ?? null },
      };
    });
    return { ...this.description, handles };
  }
}
