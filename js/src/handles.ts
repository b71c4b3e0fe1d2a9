// The handles, moved by mouse, touch or arrow keys. Nothing is sent until a move is finished.
import { type Chart, curveAt, type Description, handlePositions, type Point } from "./description";
import { type Drag, Dragger, type Moved, type Pull } from "./drag";
import type { Values } from "./evaluate";
import type { Labelled } from "./labels";
import { readable } from "./numbers";
import type { Frame, Hand } from "./scene";
import { add, clamp, pointerIn, set } from "./svg";
import { tangentShape } from "./tangent";

const ARROWS = { x: "↔", y: "↕", xy: "✥" };
const KEY_PIXELS = 4;
/** How near the curve it can be taken hold of, and how many parameters it may then have. */
const NEAR_CURVE_PIXELS = 5;
const MOST_CARRIED = 12;
const KEYS: Record<string, Point> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

export interface Mover {
  /** If `isLinearised`, the values are only those of the curve's tangent. */
  move(values: Values, isLinearised: boolean): void;
  finish(): void;
  /** The pointer or the focus has come to a handle, or left it. */
  point(names: string[], at?: Point, text?: string): void;
}

type Parts = { guide: SVGPathElement; knob: SVGGElement; label: SVGTextElement };

export class Handles {
  private readonly guides: SVGGElement;
  private readonly labels: SVGGElement;
  private readonly knobs: SVGGElement;
  private readonly parts: Parts[] = [];
  private readonly dragger = new Dragger();
  private spots: Point[] = [];
  private hand?: { drag: Drag; pointer: Point; asked: Point };
  private chart!: Chart;
  private description!: Description;
  private frame!: Frame;
  private values!: Values;

  constructor(
    private readonly svg: SVGSVGElement,
    knobs: SVGGElement,
    underFits: string,
    private readonly mover: Mover,
  ) {
    // The knobs of all the responses lie above any guide or label.
    this.guides = svg.insertBefore(add(svg, "g", { mask: underFits }), knobs);
    this.labels = svg.insertBefore(add(svg, "g"), knobs);
    this.knobs = add(knobs, "g");
  }

  /**
   * Elements are reused, so that a focused handle keeps the focus. There are no `values` while the
   * hand is ahead of the kernel.
   */
  prepare(curve: Hand | undefined, lead: number, frame: Frame, values?: Values): void {
    this.frame = frame;
    if (curve?.description) {
      this.chart = this.chartOf(curve, lead);
      const holds = (spot: Point) => frame.holds(spot);
      if (values)
        this.description = this.dragger.keep(curve.description, values, this.chart, holds);
    }
    const handles = curve?.description ? this.description.handles : [];
    while (this.parts.length < handles.length) this.parts.push(this.create(this.parts.length));
    for (const parts of this.parts.splice(handles.length)) {
      for (const part of Object.values(parts)) part.remove();
    }
    handles.forEach(({ kind, name, label, along }, index) => {
      const parts = this.parts[index];
      set(parts.guide, { class: `nl-guide nl-${kind}` });
      set(parts.knob, {
        "aria-label": label,
        "aria-orientation": along === "x" ? "horizontal" : "vertical",
        "data-along": along,
      });
      parts.label.textContent = `${name} ${ARROWS[along]}`;
    });
  }

  /** Returns each label, with the spot that it must be put beside. */
  draw(values: Values): Labelled[] {
    this.values = values;
    if (!this.parts.length) return [];
    const { left, right, top, bottom } = this.frame;
    this.spots = handlePositions(this.description, values, this.chart.shape).map(
      (position, index) => {
        const { guide, knob } = this.parts[index];
        const { kind, moves } = this.description.handles[index];
        const spot = this.frame.pixels(position);
        const anchor = this.frame.pixels({ x: position.anchorX, y: position.anchorY });
        const line = {
          level: `M${left},${spot.y}H${right}`,
          tangent: `M${spot.x},${spot.y}L${2 * anchor.x - spot.x},${2 * anchor.y - spot.y}`,
          point: "",
        }[kind];
        set(guide, { d: this.frame.holds(spot) && !/NaN|Infinity/.test(line) ? line : "" });
        const x = clamp(spot.x || left, left, right);
        const y = clamp(spot.y || bottom, top, bottom);
        set(knob, {
          transform: `translate(${x},${y})`,
          "aria-valuenow": values[moves[0]],
          "aria-valuetext": `${moves[0]} = ${readable(values[moves[0]])}`,
        });
        return { x, y };
      },
    );
    return this.parts.map(({ label }, at) => ({ label, spot: this.spots[at], frame: this.frame }));
  }

  light(name?: string): void {
    this.parts.forEach(({ knob }, index) => {
      const named = this.description.handles[index].name.split(", ");
      knob.classList.toggle("nl-lit", name !== undefined && named.includes(name));
    });
  }

  remove(): void {
    for (const layer of [this.guides, this.labels, this.knobs]) layer.remove();
  }

  private create(index: number): Parts {
    const guide = add(this.guides, "path");
    const knob = add(this.knobs, "g", { class: "nl-handle" });
    // The slider is the round part alone, so that its middle is the place to take hold of.
    add(knob, "circle", { class: "nl-reach", r: 12 });
    add(knob, "circle", { class: "nl-knob", r: 8 });
    const label = add(this.labels, "text", { class: "nl-handle-label", "aria-hidden": "true" });
    set(knob, { role: "slider", tabindex: 0 });
    const explain = () => {
      const { name, label: text } = this.description.handles[index];
      this.mover.point(name.split(", "), this.spots[index], text);
    };
    knob.addEventListener("pointerenter", explain);
    knob.addEventListener("focus", () => knob.matches(":focus-visible") && explain());
    knob.addEventListener("pointerleave", () => this.mover.point([]));
    knob.addEventListener("blur", () => this.mover.point([]));
    knob.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
    knob.addEventListener("pointerdown", (event) => this.grab(event));
    knob.addEventListener("keydown", (event) => this.nudge(event, index));
    for (const end of ["keyup", "blur"]) knob.addEventListener(end, () => this.mover.finish());
    return { guide, knob, label };
  }

  private chartOf({ description, tangents }: Hand, lead: number): Chart {
    const { x, y, left } = this.frame;
    if (!tangents)
      return { x, y, shape: (values, xs) => curveAt(description as Description, values, xs) };
    return { x, y, shape: tangentShape(tangents, lead, (at) => (x.pixel(at) - left) / x.length) };
  }

  /** What to ask of the kernel for the latest move. */
  pull(): Pull | undefined {
    if (this.hand) this.hand.asked = this.hand.pointer;
    return this.hand?.drag.pull();
  }

  /** Take a tangent that is drawn up about these values. Returns those for the pointer. */
  retake(curve: Hand, lead: number, values: Values, isInHand: boolean): Values {
    this.chart = this.chartOf(curve, lead);
    if (!isInHand || !this.hand) return values;
    this.hand.drag.retake(this.chart, values, this.hand.asked);
    return this.answer(this.dragger.moveTo(this.hand.drag, this.hand.pointer));
  }

  /** Whether a drag from here takes the whole curve. */
  isOnCurve(at: Point): boolean {
    if (!this.parts.length || this.description.free.length > MOST_CARRIED) return false;
    const { x, y, shape } = this.chart;
    const xs = [-1, 0, 1].map((side) => x.value(at.x + side * NEAR_CURVE_PIXELS));
    const gaps = Array.from(shape(this.values, xs), (height) => y.pixel(height) - at.y);
    const crosses = gaps[0] * gaps[2] < 0;
    return this.frame.holds(at) && (crosses || Math.abs(gaps[1]) < NEAR_CURVE_PIXELS);
  }

  /** Take the whole curve at a point. */
  carry(from: Point): { moveTo(to: Point): void; finish(): void } {
    return { moveTo: this.begin(from), finish: () => this.mover.finish() };
  }

  private answer({ values, description, limit }: Moved): Values {
    const held = this.hand?.drag.held;
    this.description = description;
    if (typeof held === "number") {
      const names = description.handles[held].name.split(", ");
      this.mover.point(names, limit ? this.spots[held] : undefined, limit);
    }
    return values;
  }

  private begin(held: number | Point): (to: Point) => void {
    const { frame, description } = this;
    const drag = this.dragger.start(description, this.values, held, this.chart);
    const pointer = typeof held === "number" ? this.spots[held] : held;
    const hand = { drag, pointer, asked: pointer };
    this.hand = hand;
    if (!description.curve) drag.retake(this.chart, this.values, pointer);
    return ({ x, y }) => {
      hand.pointer = { x: clamp(x, frame.left, frame.right), y: clamp(y, frame.top, frame.bottom) };
      this.mover.move(this.answer(this.dragger.moveTo(drag, hand.pointer)), !description.curve);
    };
  }

  /** A finger's reach covers several handles, so it takes the nearest and not the uppermost. */
  private grab(down: PointerEvent): void {
    if (down.button !== 0) return;
    down.stopPropagation();
    const from = pointerIn(this.svg, down);
    const gaps = this.spots.map(({ x, y }) => Math.hypot(x - from.x, y - from.y));
    const index = gaps.lastIndexOf(Math.min(...gaps));
    const [{ knob }, spot, moveTo] = [this.parts[index], this.spots[index], this.begin(index)];
    const held = new AbortController();
    const follow = (event: PointerEvent) => {
      const to = pointerIn(this.svg, event);
      moveTo({ x: spot.x + to.x - from.x, y: spot.y + to.y - from.y });
    };
    const release = () => {
      held.abort();
      this.mover.finish();
    };
    knob.setPointerCapture(down.pointerId);
    knob.addEventListener("pointermove", follow, held);
    knob.addEventListener("lostpointercapture", release, held);
    this.mover.point(this.description.handles[index].name.split(", "));
  }

  private nudge(event: KeyboardEvent, index: number): void {
    const way = KEYS[event.key];
    if (!way) return;
    event.preventDefault();
    const step = KEY_PIXELS * (event.shiftKey ? 5 : 1);
    const { along } = this.description.handles[index];
    // As on any slider, up and right both mean more.
    const more = way.x - way.y;
    const { x, y } = { x: { x: more, y: 0 }, y: { x: 0, y: -more }, xy: way }[along];
    this.begin(index)({ x: this.spots[index].x + step * x, y: this.spots[index].y + step * y });
  }
}
