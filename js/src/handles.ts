// The handles, moved by mouse, touch or arrow keys. Nothing is sent until a move is finished.
import { type Description, Dragger, handlePositions, type Move, type Point } from "./drag";
import type { Values } from "./evaluate";
import type { Labelled } from "./labels";
import { readable } from "./numbers";
import type { Frame } from "./scene";
import { add, clamp, pointerIn, set } from "./svg";
import type { Pull } from "./tangent";

const ARROWS = { x: "↔", y: "↕", xy: "✥" };
const KEY_PIXELS = 4;
const KEYS: Record<string, Point> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

export interface Mover {
  /** With a `pull`, the values are only those of the linearised curve. */
  move(values: Values, pull?: Pull): void;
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
  private drag?: { index: number; solve: Move; pointer: Point };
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

  /** Elements are reused, so that a focused handle keeps the focus. */
  prepare(description: Description | null, frame: Frame): void {
    const handles = description?.handles ?? [];
    while (this.parts.length < handles.length) this.parts.push(this.create(this.parts.length));
    for (const parts of this.parts.splice(handles.length)) {
      for (const part of Object.values(parts)) part.remove();
    }
    if (description) this.description = description;
    this.frame = frame;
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
    this.spots = handlePositions(this.description, values).map((position, index) => {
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
    });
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
    knob.addEventListener("pointerdown", (event) => this.grab(event, knob, index));
    knob.addEventListener("keydown", (event) => this.nudge(event, index));
    for (const end of ["keyup", "blur"]) knob.addEventListener(end, () => this.mover.finish());
    return { guide, knob, label };
  }

  /** Go on from a description that is drawn up about these values. Returns those for the pointer. */
  retake(description: Description, values: Values): Values {
    this.description = description;
    if (!this.drag) return values;
    this.drag.solve = this.dragger.start(description, values, this.drag.index, this.frame.scales);
    return this.drag.solve(this.drag.pointer);
  }

  private begin(index: number): (to: Point) => void {
    const { frame, description, values } = this;
    const solve = this.dragger.start(description, values, index, frame.scales);
    const drag = { index, solve, pointer: this.spots[index] };
    const places = handlePositions(description, values);
    this.drag = drag;
    return ({ x, y }) => {
      drag.pointer = { x: clamp(x, frame.left, frame.right), y: clamp(y, frame.top, frame.bottom) };
      const height = frame.y.value(drag.pointer.y);
      const through = places.map((place, at) => [place.x, at === index ? height : place.y]);
      const pull = description.curve
        ? undefined
        : { handle: index, through, names: description.free };
      this.mover.move(drag.solve(drag.pointer), pull);
    };
  }

  private grab(down: PointerEvent, knob: SVGGElement, index: number): void {
    if (down.button !== 0) return;
    down.stopPropagation();
    const [from, spot, moveTo] = [pointerIn(this.svg, down), this.spots[index], this.begin(index)];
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
