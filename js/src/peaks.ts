// The peaks of a sum: each drawn on the baseline, with a handle on its top and on each flank.
import type { Point } from "./description";
import { evaluate, evaluateScalars, type Program, type Values } from "./evaluate";
import type { Message } from "./host";
import { readable } from "./numbers";
import type { Frame } from "./scene";
import { add, clamp, pointerIn, polyline, set } from "./svg";

type Peak = {
  curve: Program;
  /** The x and y of its top, its left flank and its right flank. */
  spots: Program;
  /** The parameters that move it and raise it, and those that widen it on each side. */
  place: Values;
  height: Values;
  widths: Values[];
};

/** What nlwidgets.widget.peak_scene sends. */
export type PeakScene = {
  /** Null for a peak that is undefined at its present values. */
  each: (Peak | null)[];
  baseline: Program | null;
  /** The baseline's handles, and how far each parameter moves to raise one by 1. */
  levels: { x: number; moves: Values }[];
  room: Record<string, (number | null)[]>;
  selected: number | null;
  /** The message that adds a peak, if the peaks may be edited. */
  adding: Message | null;
};

type Mover = { move(values: Values): void; finish(): void; tip(at?: Point, text?: string): void };
type Drawn = {
  group: SVGGElement;
  area: SVGPathElement;
  knobs: SVGGElement;
  key: string;
  grid: Record<string, number[]>;
};
/** From where a handle is to be, in the data's units, to the values that put it there. */
type Solver = (to: Point) => Values;

const STEP_PIXELS = 1.5;
const KEY_PIXELS = 4;
const DRAG_PIXELS = 2;
const DOUBLE_CLICK_MS = 400;
/** With more peaks than this, only the one in hand shows the handles on its flanks. */
const MOST_WITH_FLANKS = 6;
const ROLES = ["top", "left flank", "right flank"];
const KEYS: Record<string, Point> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

function spotOf(peak: Peak, values: Values, side: number): Point {
  const [x, y] = evaluateScalars(peak.spots, values).slice(2 * side);
  return { x, y };
}

/** By the secant method from 0 and `step`. If none is exact, the best values that were met. */
function solved(at: (t: number) => Values, miss: (values: Values) => number, step: number): Values {
  let [t, off, best] = [0, miss(at(0)), at(0)];
  let least = Math.abs(off);
  for (let n = 0, next = step; n < 30 && least > 0; n++) {
    const values = at(next);
    const now = miss(values);
    if (Math.abs(now) < least) [best, least] = [values, Math.abs(now)];
    if (now === off) break;
    if (Number.isFinite(now)) [t, off, next] = [next, now, next - (now * (next - t)) / (now - off)];
    else next = (t + next) / 2;
  }
  return best;
}

export class Peaks {
  private readonly window: SVGSVGElement;
  private readonly floor: SVGPathElement;
  private readonly knobs: SVGGElement;
  private readonly levels: SVGGElement;
  private readonly drawn: Drawn[] = [];
  private scene: PeakScene | null = null;
  private frame!: Frame;
  private values: Values = {};
  private grid: Record<string, number[]> = {};
  private pixels: number[] = [];
  private base: Float64Array = new Float64Array();
  /** Each peak's own height along the grid. */
  private heights: Float64Array[] = [];
  /** Along the grid, the height that is too slight to see. */
  private faint: number[] = [];
  private selected: number | null = null;
  private lit: number | null = null;
  private clicks: number[] = [];

  constructor(
    private readonly svg: SVGSVGElement,
    private readonly page: HTMLElement,
    private readonly send: (message: Message) => void,
    private readonly mover: Mover,
  ) {
    this.window = add(svg, "svg", { class: "nl-peaks" });
    svg.prepend(this.window);
    this.floor = add(this.window, "path", { class: "nl-peak-floor" });
    this.levels = add(svg, "g");
    this.knobs = add(svg, "g");
    const onChart = (event: Event) => (event.target as Element).matches(".nl-surface");
    svg.addEventListener("pointermove", (event) => {
      if (onChart(event) && !event.buttons) this.light(this.peakAt(pointerIn(svg, event)), true);
    });
    svg.addEventListener("pointerleave", () => this.light(null));
    let pressed: Point = { x: 0, y: 0 };
    svg.addEventListener("pointerdown", (event) => {
      pressed = pointerIn(svg, event);
    });
    svg.addEventListener("click", (event) => {
      const at = pointerIn(svg, event);
      const isStill = Math.hypot(at.x - pressed.x, at.y - pressed.y) < 2 * DRAG_PIXELS;
      if (onChart(event) && isStill && !this.clicks.length) this.select(this.peakAt(at));
    });
    svg.addEventListener("dblclick", (event) => {
      if (!this.scene?.adding || !onChart(event)) return;
      for (const waiting of this.clicks.splice(0)) clearTimeout(waiting);
      const { x, y } = pointerIn(svg, event);
      send({ ...this.scene.adding, x: this.frame.x.value(x), y: this.frame.y.value(y) });
    });
    for (const kind of ["pointerover", "pointerout"]) {
      page.addEventListener(kind, ({ target }) => {
        const row = (target as Element).closest<HTMLElement>("tr[data-peak]");
        if (row) this.light(kind === "pointerout" ? null : Number(row.dataset.peak));
      });
    }
    page.addEventListener("keydown", ({ key, target, repeat }) => {
      const isOurs = svg.contains(target as Node) || (target as Element).closest("tr[data-peak]");
      if (!isOurs || repeat || !this.scene?.adding || this.selected === null) return;
      if (key !== "Delete" && key !== "Backspace") return;
      send({ do: "remove_peak", peak: this.selected });
      this.selected = null;
    });
  }

  /** A click that would exclude a point waits, in case it is half of a double click. */
  pass(message: Message): void {
    if (message.do !== "toggle_rows" || !this.scene?.adding) {
      this.send(message);
      return;
    }
    const sent = () => {
      this.clicks.shift();
      this.send(message);
    };
    this.clicks.push(setTimeout(sent, DOUBLE_CLICK_MS));
  }

  /** Elements are reused, so that a focused handle keeps the focus. */
  prepare(scene: PeakScene | null, frame: Frame): void {
    if (scene !== this.scene) this.selected = scene?.selected ?? null;
    [this.scene, this.frame] = [scene, frame];
    const count = scene?.each.length ?? 0;
    while (this.drawn.length < count) this.drawn.push(this.create(this.drawn.length));
    for (const { group, knobs } of this.drawn.splice(count)) {
      group.remove();
      knobs.remove();
    }
    const levels = scene?.levels ?? [];
    while (this.levels.children.length > levels.length) this.levels.lastChild?.remove();
    for (let at = this.levels.children.length; at < levels.length; at++) {
      const knob = this.knob(this.levels, "level", `Baseline, handle ${at + 1}`, null);
      this.wire(knob, null, () => this.levelSolver(at));
    }
    const { left: x, top: y, right, bottom } = frame;
    const [width, height] = [Math.max(right - x, 1), Math.max(bottom - y, 1)];
    set(this.window, { x, y, width, height, viewBox: `${x} ${y} ${width} ${height}` });
    const steps = scene ? Math.ceil(width / STEP_PIXELS) : -1;
    this.pixels = Array.from({ length: steps + 1 }, (_, i) => x + (width * i) / steps);
    this.grid = { [frame.x.axis.name]: this.pixels.map((pixel) => frame.x.value(pixel)) };
    // With a grid of its own, a peak that has not changed is not computed again.
    for (const one of this.drawn) [one.key, one.grid] = ["", { ...this.grid }];
    this.knobs.classList.toggle("nl-crowded", count > MOST_WITH_FLANKS);
    this.mark();
  }

  draw(values: Values): void {
    const { scene, frame, pixels } = this;
    this.values = values;
    if (!scene?.baseline) {
      set(this.floor, { d: "" });
      return;
    }
    const used = (program: Program) =>
      program.steps.flatMap(([op, name]) => (op === "param" ? [values[name]] : []));
    this.base = evaluate(scene.baseline, values, this.grid)[0];
    const floor = pixels.map((x, i) => ({ x, y: frame.y.pixel(this.base[i]) }));
    set(this.floor, { d: polyline(floor.filter((_, i) => i % 4 === 0)) });
    this.faint = floor.map(({ y }, i) => Math.abs(frame.y.value(y - 0.3) - this.base[i]));
    scene.levels.forEach((_, at) => {
      this.put(this.levels.children[at], this.levelSpot(at, values), true);
    });
    scene.each.forEach((peak, at) => {
      const drawn = this.drawn[at];
      const key = peak ? `${used(peak.spots)}` : "none";
      if (key === drawn.key) return;
      drawn.key = key;
      drawn.group.style.display = drawn.knobs.style.display = peak ? "" : "none";
      this.heights[at] = peak ? evaluate(peak.curve, values, drawn.grid)[0] : new Float64Array();
      if (peak) this.drawPeak(peak, drawn, this.heights[at], floor);
    });
  }

  private drawPeak(peak: Peak, drawn: Drawn, heights: Float64Array, floor: Point[]): void {
    const { frame, values } = this;
    const spots = ROLES.map((_, side) => spotOf(peak, values, side));
    const top = frame.pixels(spots[0]);
    const rises = (_: unknown, i: number) => !(Math.abs(heights[i]) < this.faint[i]);
    const [from, to] = [Math.max(floor.findIndex(rises) - 1, 0), floor.findLastIndex(rises) + 2];
    const above = floor
      .slice(from, to)
      .map(({ x }, i) => ({ x, y: frame.y.pixel(this.base[from + i] + heights[from + i]) }));
    // A narrow peak's top may fall between two steps.
    if (frame.holds(top)) above.push(top);
    const below = floor.slice(from, to).filter((_, i, all) => i % 8 === 0 || i === all.length - 1);
    const around = [...above.sort((a, b) => a.x - b.x), ...below.reverse()];
    const seen = around.map(({ x, y }) => ({ x, y: Number.isFinite(y) ? y : frame.bottom + 9 }));
    set(drawn.area, { d: polyline(seen) });
    const movers = [{ ...peak.place, ...peak.height }, ...peak.widths];
    spots.forEach((spot, side) => {
      this.put(drawn.knobs.children[side], spot, Object.keys(movers[side]).length > 0);
    });
    const isUp = top.y <= frame.y.pixel(this.baseAt(spots[0].x, values)) || frame.y.axis.log;
    set(drawn.group.lastChild as Element, { x: top.x || 0, y: (top.y || 0) + (isUp ? -10 : 19) });
  }

  private put(knob: Element, spot: Point, isFree: boolean): void {
    const { left, right, top, bottom } = this.frame;
    const { x, y } = this.frame.pixels(spot);
    const isShown = isFree && x >= left && x <= right;
    (knob as SVGGElement).style.display = isShown ? "" : "none";
    if (!isShown) return;
    set(knob, {
      transform: `translate(${x},${clamp(y || bottom, top, bottom)})`,
      "aria-valuenow": spot.x,
      "aria-valuetext": `${readable(spot.x)}, ${readable(spot.y)}`,
    });
  }

  private baseAt(x: number, values: Values): number {
    const baseline = this.scene?.baseline as Program;
    return evaluate(baseline, values, { [this.frame.x.axis.name]: x })[0][0];
  }

  private levelSpot(at: number, values: Values): Point {
    const { x } = (this.scene as PeakScene).levels[at];
    return { x, y: this.baseAt(x, values) };
  }

  /** The peak that is tallest there, unless the pointer is inside a lower one. */
  private peakAt({ x, y }: Point): number | null {
    const i = Math.round((x - this.frame.left) / (this.pixels[1] - this.pixels[0]));
    const floor = this.frame.y.pixel(this.base[i]);
    const rises = this.drawn.map((_, at) => {
      const rise = this.frame.y.pixel(this.base[i] + this.heights[at]?.[i]) - floor;
      return { at, size: Math.abs(rise), holds: (y - floor) / rise >= 0 };
    });
    const near = rises.filter(({ size, holds }) => holds && size > 3);
    const inside = near.filter(({ size }) => size + 6 >= Math.abs(y - floor));
    return inside.sort((a, b) => a.size - b.size)[0]?.at ?? null;
  }

  private light(peak: number | null, reveal = false): void {
    if (peak === this.lit) return;
    this.lit = peak;
    this.mark();
    if (reveal) this.reveal(peak);
  }

  /** Scrolls the list beside the chart, and never the notebook. */
  private reveal(peak: number | null): void {
    const list = this.page.querySelector(".nl-peak-list .nl-scroll");
    const row = list?.querySelector(`tr[data-peak="${peak}"]`)?.getBoundingClientRect();
    if (!list || !row) return;
    const { top, bottom } = list.getBoundingClientRect();
    list.scrollTop += Math.min(row.top - top - row.height, 0) || Math.max(row.bottom - bottom, 0);
  }

  private select(peak: number | null): void {
    if (peak === this.selected || !this.scene) return;
    this.selected = peak;
    this.mark();
    this.reveal(peak);
    this.send({ do: "desk", field: "peak", value: peak });
  }

  private mark(): void {
    this.drawn.forEach(({ group, knobs }, at) => {
      for (const part of [group, knobs]) {
        part.classList.toggle("nl-lit", at === this.lit);
        part.classList.toggle("nl-chosen", at === this.selected);
      }
    });
    for (const row of this.page.querySelectorAll<HTMLElement>("tr[data-peak]")) {
      row.classList.toggle("nl-lit", Number(row.dataset.peak) === this.lit);
    }
  }

  private create(at: number): Drawn {
    const group = add(this.window, "g", { class: "nl-peak" });
    const area = add(group, "path");
    add(group, "text", { "aria-hidden": "true" }).textContent = `${at + 1}`;
    const knobs = add(this.knobs, "g", { class: "nl-peak-knobs" });
    ROLES.forEach((role, side) => {
      const knob = this.knob(knobs, side ? "flank" : "top", `Peak ${at + 1}, ${role}`, at);
      this.wire(knob, at, () => this.peakSolver(at, side));
    });
    return { group, area, knobs, key: "", grid: {} };
  }

  private knob(parent: Element, kind: string, label: string, peak: number | null): SVGGElement {
    const knob = add(parent, "g", { class: `nl-peak-knob nl-${kind}-knob`, role: "slider" });
    set(knob, { tabindex: 0, "aria-label": label });
    add(knob, "circle", { class: "nl-reach", r: kind === "flank" ? 7 : 9 });
    add(knob, "circle", { class: "nl-peak-dot", r: kind === "flank" ? 3.5 : 5 });
    knob.addEventListener("pointerenter", () => this.light(peak, true));
    knob.addEventListener("focus", () => this.light(peak, true));
    knob.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
    return knob;
  }

  private bounded(values: Values, moves: Values, to: (now: number, by: number) => number): Values {
    const next = { ...values };
    for (const [name, by] of Object.entries(moves)) {
      const [lower, upper] = this.scene?.room[name] ?? [];
      next[name] = clamp(to(values[name], by), lower ?? -Infinity, upper ?? Infinity);
    }
    return next;
  }

  private shifted(values: Values, moves: Values, miss: (values: Values) => number): Values {
    const size = Math.max(0, ...Object.keys(moves).map((n) => Math.abs(values[n] / moves[n]) || 0));
    const at = (t: number) => this.bounded(values, moves, (now, by) => now + t * by);
    const [up, down] = [1, -1].map((way) => solved(at, miss, way * 1e-4 * (size || 1)));
    return Math.abs(miss(up)) <= Math.abs(miss(down)) ? up : down;
  }

  private levelSolver(at: number): [Point, Solver] {
    const [from, { moves }] = [this.values, (this.scene as PeakScene).levels[at]];
    const spot = this.levelSpot(at, from);
    return [spot, ({ y }) => this.bounded(from, moves, (now, by) => now + (y - spot.y) * by)];
  }

  /** A top moves the peak and sets its height. A flank widens it, and its top stays. */
  private peakSolver(at: number, side: number): [Point, Solver] {
    const [from, peak] = [this.values, this.scene?.each[at] as Peak];
    const [top, spot] = [spotOf(peak, from, 0), spotOf(peak, from, side)];
    const topAt = (values: Values, { x, y }: Point) => {
      const moved = this.shifted(values, peak.place, (tried) => spotOf(peak, tried, 0).x - x);
      return this.shifted(moved, peak.height, (tried) => spotOf(peak, tried, 0).y - y);
    };
    if (!side) return [spot, (to) => topAt(from, to)];
    const way = side === 1 ? -1 : 1;
    const reach = (values: Values) =>
      way * (spotOf(peak, values, side).x - spotOf(peak, values, 0).x);
    const least = Math.abs(this.frame.x.value(this.frame.x.pixel(top.x) + way) - top.x);
    const wider = (t: number) =>
      this.bounded(from, peak.widths[side - 1], (now, by) => now * Math.exp(t * by));
    const solver = ({ x }: Point) => {
      const wanted = Math.max(way * (x - top.x), Math.min(least, reach(from)));
      const miss = (values: Values) => Math.log(reach(values) / wanted);
      return topAt(solved(wider, miss, -miss(from)), top);
    };
    return [spot, solver];
  }

  private wire(knob: SVGGElement, peak: number | null, begin: () => [Point, Solver]): void {
    const start = () => {
      const { frame } = this;
      const [spot, solver] = begin();
      const from = frame.pixels(spot);
      from.y = clamp(from.y || frame.bottom, frame.top, frame.bottom);
      return (by: Point) => {
        const x = clamp(from.x + by.x, frame.left, frame.right);
        const y = clamp(from.y + by.y, frame.top, frame.bottom);
        const values = solver({ x: frame.x.value(x), y: frame.y.value(y) });
        const changed = Object.keys(values).filter((name) => name in (this.scene?.room ?? {}));
        const stopped = changed.find(
          (name) => values[name] !== before[name] && this.scene?.room[name].includes(values[name]),
        );
        this.mover.move(values);
        if (stopped) this.mover.tip({ x, y }, `${stopped} is at its limit`);
      };
    };
    let before: Values = {};
    const finish = () => {
      this.mover.finish();
      this.mover.tip();
      this.select(peak);
    };
    knob.addEventListener("pointerdown", (down) => {
      if (down.button !== 0) return;
      before = this.values;
      const [from, moveBy, held] = [pointerIn(this.svg, down), start(), new AbortController()];
      let hasMoved = false;
      const follow = (event: PointerEvent) => {
        const to = pointerIn(this.svg, event);
        hasMoved ||= Math.hypot(to.x - from.x, to.y - from.y) >= DRAG_PIXELS;
        if (hasMoved) moveBy({ x: to.x - from.x, y: to.y - from.y });
      };
      knob.setPointerCapture(down.pointerId);
      knob.addEventListener("pointermove", follow, held);
      knob.addEventListener("lostpointercapture", () => held.abort(), held);
      held.signal.addEventListener("abort", finish);
    });
    knob.addEventListener("keydown", (event) => {
      if (["Enter", " ", "Delete", "Backspace"].includes(event.key)) this.select(peak);
      const way = KEYS[event.key];
      if (way || event.key === " ") event.preventDefault();
      if (!way) return;
      const step = KEY_PIXELS * (event.shiftKey ? 5 : 1);
      before = this.values;
      start()({ x: step * way.x, y: step * way.y });
    });
    knob.addEventListener("keyup", ({ key }) => key in KEYS && finish());
    knob.addEventListener("blur", () => this.mover.finish());
  }
}
