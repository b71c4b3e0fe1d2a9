// Damped Gauss-Newton steps towards a goal in pixels. No step leaves the model's domain.
import type { Description } from "./description";
import { evaluateScalars, type Values } from "./evaluate";
import { dot, leastSquares, norm, type Row } from "./squares";
import type { Goal } from "./wishes";

const MAX_STEPS = 24;
const DAMPINGS = [1e-9, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 1, 3, 10, 100];
const MAX_LOG_FACTOR = 3;
const PROBE_PIXELS = 1e-4;

/** The moving parameters, with their misses and the margins of the domain. */
type Trial = { moving: number[]; misses: number[]; margins: number[] };

const misfit = (trial: Trial) => norm(trial.misses);

export class Descent {
  private readonly lower: number[];
  private readonly upper: number[];
  private readonly firstMargins: number[];

  /** Only the `names` move, away from the `first` values. */
  constructor(
    private readonly description: Description,
    private readonly first: Values,
    private readonly names: string[],
  ) {
    this.lower = names.map((name) => description.bounds[name]?.[0] ?? -Infinity);
    this.upper = names.map((name) => description.bounds[name]?.[1] ?? Infinity);
    this.firstMargins = this.trial(this.moving(first), () => []).margins;
  }

  /** From these values, or from further along the way that led to them, if that is better. */
  descend(start: Values, goal: Goal, onward?: Values): Values {
    let current = this.trial(this.moving(start), goal);
    if (onward) current = this.take(current, this.moving(onward), goal);
    let lastGain = 0;
    for (let count = 0; count < MAX_STEPS && misfit(current) > 1e-7; count++) {
      const from = current;
      const columns = this.names.map((_, j) => this.slopes(from, j, goal));
      const wishes = from.misses.map((miss, i) => ({
        slopes: columns.map((column) => column.misses[i]),
        change: -miss,
      }));
      const limits = from.margins.map((_, i) => columns.map((column) => column.margins[i]));
      const sizes = columns.map((column) => norm(column.misses));
      for (const share of DAMPINGS) {
        const damping = sizes.map((size) => share * size);
        current = this.take(from, this.step(from, wishes, limits, damping), goal);
        if (current !== from) break;
      }
      // Small and shrinking gains mean an optimum, or a parameter on its way to a limit.
      const gain = misfit(from) - misfit(current);
      if (!(gain > lastGain || gain >= 0.003 * misfit(from))) break;
      lastGain = gain;
    }
    return this.valuesOf(current.moving);
  }

  /** The limit that these values have come nearest to, if they have used up most of its room. */
  nearestLimit(values: Values): { text: string; rests: boolean } | undefined {
    const { margins } = this.trial(this.moving(values), () => []);
    const left = margins.map(
      (margin, i) => (margin > 0 ? margin / this.firstMargins[i] : 0) || Number(margin > 0),
    );
    const least = Math.min(...left);
    if (!(least < 0.2)) return undefined;
    const { conditions, strict } = this.description;
    const texts = [
      ...conditions.map((text) => `The model needs ${text}`),
      ...this.names.map((name) => `${name} is at its lower bound`),
      ...this.names.map((name) => `${name} is at its upper bound`),
    ];
    const at = left.findIndex((share) => share <= least * 1.001 + 1e-6);
    return { text: texts[at], rests: left.some((share, i) => !strict[i] && share < 1e-6) };
  }

  private moving(values: Values): number[] {
    return this.names.map((name) => values[name]);
  }

  private valuesOf(moving: number[]): Values {
    const values = { ...this.first };
    for (const [j, name] of this.names.entries()) values[name] = moving[j];
    return values;
  }

  private trial(moving: number[], goal: Goal): Trial {
    const values = this.valuesOf(moving);
    return {
      moving,
      misses: goal(values),
      margins: [
        ...evaluateScalars(this.description.margins, values),
        ...moving.map((value, j) => value - this.lower[j]),
        ...moving.map((value, j) => this.upper[j] - value),
      ],
    };
  }

  /** A start that is already outside the domain may stay there, but go no further out. */
  private allows(margin: number, i: number): boolean {
    const floor = this.firstMargins[i];
    if (!(floor > 0)) return !(margin < floor);
    return this.description.strict[i] ? margin > 0 : margin >= 0;
  }

  /** The change in everything per unit of one parameter, from a nudge sized to the screen. */
  private slopes(from: Trial, j: number, goal: Goal): Omit<Trial, "moving"> {
    const size = Math.abs(from.moving[j]);
    let nudge = 1e-7 * (size || 1);
    for (let attempt = 0; ; attempt++) {
      const to = this.trial(
        from.moving.map((value, k) => (k === j ? value + nudge : value)),
        goal,
      );
      const moved = norm(to.misses.map((miss, i) => miss - from.misses[i]));
      if (attempt === 4 || (moved > PROBE_PIXELS / 1e3 && moved < PROBE_PIXELS * 1e2)) {
        const rate = (after: number[], before: number[]) =>
          after.map((value, i) => (value - before[i]) / nudge).map((v) => (v - v === 0 ? v : 0));
        return { misses: rate(to.misses, from.misses), margins: rate(to.margins, from.margins) };
      }
      nudge *= Number.isFinite(moved) ? Math.min(PROBE_PIXELS / moved, 1e4) : -0.1;
      if (Math.abs(nudge) < 1e-14 * size) nudge = 1e-14 * size;
    }
  }

  /** A step that stops at each limit it meets and slides along it. */
  private step(from: Trial, wishes: Row[], limits: number[][], damping: number[]): number[] {
    const rows = [...wishes];
    const met = new Set<number>();
    const sizes = damping.map((_, j) => norm(wishes.map((row) => row.slopes[j])) || 1);
    // A strict limit is approached but never reached.
    const room = from.margins.map(
      (m, i) => Math.max(m, 0) * (this.description.strict[i] ? 0.9 : 1),
    );
    for (;;) {
      const step = leastSquares(rows, damping);
      const hit = limits.findIndex((slopes, i) => !met.has(i) && dot(slopes, step) < -room[i]);
      if (hit < 0) return step;
      met.add(hit);
      const weight = 1e6 / norm(limits[hit].map((slope, j) => slope / sizes[j]));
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
      .map((moving) => this.trial(moving, goal))
      .filter((to) => to.moving.every(Number.isFinite))
      .filter((to) => to.margins.every((margin, i) => this.allows(margin, i)))
      .reduce((best, to) => (misfit(to) < misfit(best) ? to : best), from);
  }
}
