// Gestures on the chart itself: pointing at a row, excluding it, brushing a range, sketching,
// and taking hold of the whole curve.
import type { Point } from "./description";
import type { Handles } from "./handles";
import type { Message } from "./host";
import { toResolution, valueText } from "./numbers";
import type { Frame, Rows, Scene } from "./scene";
import { add, clamp, html, pointerIn, polyline, set } from "./svg";

/** How near a point it is pointed at, and how far a click may slip. */
const PIXELS = { mouse: { near: 9, click: 4 }, finger: { near: 20, click: 10 } };
/** Points that are closer than this cannot be told apart by pointing. */
const SAME_PIXELS = 1.5;
const MOST_SKETCH_POINTS = 200;
const HELP =
  "Data points. Arrow keys move among them, Enter excludes or restores one, " +
  "plus and minus zoom, and 0 resets the zoom.";

export class Gestures {
  private readonly surface: SVGRectElement;
  private readonly ring: SVGCircleElement;
  private readonly trail: SVGPathElement;
  private readonly choices: HTMLElement;
  private spots: Point[] = [];
  private current = -1;
  /** Where the pointer is, unless the keyboard or another figure has marked the row. */
  private pointer: Point | null = null;
  private isFinger = false;
  /** Whether the page must not scroll, because this press draws or has hold of the curve. */
  private holdsPage = false;
  private scene!: Scene;
  private rows!: Rows;
  private frame!: Frame;
  /** The panel of each response. */
  private frames: Frame[] = [];

  constructor(
    private readonly svg: SVGSVGElement,
    private readonly send: (message: Message) => void,
    private readonly tip: (at?: Point, text?: string) => void,
    /** The handles of the hand-set curve that passes here. */
    private readonly curveAt: (at: Point) => Handles | undefined,
  ) {
    const attributes = { class: "nl-surface", tabindex: 0, role: "application" };
    this.surface = add(svg, "rect", { ...attributes, "aria-label": HELP });
    this.ring = add(svg, "circle", { class: "nl-ring", r: 8, visibility: "hidden" });
    this.trail = add(svg, "path");
    this.choices = html(svg.parentElement as Element, "div", "nl-choices");
    const { surface } = this;
    surface.addEventListener("pointerdown", (event) => this.press(event));
    surface.addEventListener("pointermove", (event) => {
      if (event.buttons || this.scene.sketching) return;
      this.isFinger = event.pointerType === "touch";
      this.point(pointerIn(svg, event));
    });
    // A finger leaves as soon as it is lifted, and what it pointed at has yet to be read.
    surface.addEventListener("pointerleave", () => this.isFinger || this.mark(-1));
    surface.addEventListener("blur", () => this.mark(-1));
    surface.addEventListener("keydown", (event) => this.key(event));
    const holdPage = (event: Event) => this.holdsPage && event.preventDefault();
    surface.addEventListener("touchstart", holdPage, { passive: false });
    svg.parentElement?.addEventListener("keydown", ({ key }) => key === "Escape" && this.dismiss());
  }

  prepare(scene: Scene, rows: Rows, frame: Frame, frames: Frame[]): void {
    const axes = JSON.stringify([scene.x, scene.responses]);
    // An offer to exclude names rows, which it may no longer cover.
    if (rows !== this.rows || axes !== JSON.stringify([this.scene?.x, this.scene?.responses]))
      this.dismiss();
    this.scene = scene;
    this.rows = rows;
    this.frame = frame;
    this.frames = frames;
    const [width, height] = [frame.right - frame.left, frame.bottom - frame.top];
    this.spots = rows.y.map((value, row) => {
      const own = frames[rows.response[row]] ?? frame;
      const { x, y } = own.pixels({ x: rows.variables[scene.x.name][row], y: value });
      if (!rows.excluded[row] || !Number.isFinite(x + y)) return { x, y };
      const [across, up] = [scene.edge * width, scene.edge * (own.bottom - own.top)];
      return {
        x: scene.zoomed ? x : clamp(x, own.left + across, own.right - across),
        y: scene.zoomed && !scene.panels.length ? y : clamp(y, own.top + up, own.bottom - up),
      };
    });
    set(this.surface, { x: frame.left, y: frame.top });
    set(this.surface, { width: Math.max(width, 0), height: Math.max(height, 0) });
    this.surface.classList.toggle("nl-sketching", scene.sketching);
    if (this.pointer) this.point(this.pointer);
    else if (this.current >= 0) this.mark(this.current);
  }

  private get pixels() {
    return this.isFinger ? PIXELS.finger : PIXELS.mouse;
  }

  private point(at: Point): void {
    const stack = this.stackAt(at);
    this.mark(this.clicked(stack)[0] ?? -1, stack);
    this.pointer = at;
    this.surface.classList.toggle("nl-on-curve", this.curveAt(at) !== undefined);
  }

  /** Ring a row and describe it; -1 for none. `stack` has all the rows that are drawn there. */
  mark(row: number, stack = [row]): void {
    this.pointer = null;
    const spot = this.spots[row];
    const shown = spot !== undefined && this.frame.holds(spot);
    this.current = shown ? row : -1;
    this.surface.classList.toggle("nl-on-point", shown);
    set(this.ring, shown ? { cx: spot.x, cy: spot.y, visibility: "" } : { visibility: "hidden" });
    if (shown) this.tip(spot, this.describe(row, stack));
    else this.tip();
  }

  private describe(row: number, stack: number[]): string {
    const { scene, rows } = this;
    const group = scene.groups[rows.group[row]]?.label;
    const out = stack.filter((one) => rows.excluded[one]).length;
    const { name, y } = scene.responses[rows.response[row]] ?? scene.responses[0];
    const click = this.isFinger ? "Tap again" : "Click";
    const exclude = `${click} to exclude${scene.responses.length > 1 ? " the whole row" : ""}`;
    const restore = `${click} to restore${stack.length > 1 ? " them" : ""}`;
    return [
      `row ${rows.label[row]}${group ? ` · ${group}` : ""}`,
      `${scene.x.name} = ${valueText(scene.x, rows.variables[scene.x.name][row])}`,
      ...Object.entries(rows.variables)
        .filter(([other]) => other !== scene.x.name && !scene.dates.includes(other))
        .map(([other, values]) => `${other} = ${toResolution(values[row])}`),
      `${name} ${"<=>"[rows.side[row] + 1]} ${valueText(y, rows.y[row])}`,
      stack.length > 1 && `${stack.length} rows lie here${out ? `, ${out} excluded` : ""}`,
      scene.canExclude && (rows.excluded[row] ? restore : exclude),
    ]
      .filter(Boolean)
      .join("\n");
  }

  /** The nearest row, and any that are drawn on top of it. */
  private stackAt(to: Point): number[] {
    if (this.rows.total > this.spots.length) return [];
    const from = (at: Point) =>
      this.spots.map((spot) =>
        this.frame.holds(spot) ? Math.hypot(spot.x - at.x, spot.y - at.y) : Infinity,
      );
    const distances = from(to);
    const least = Math.min(...distances);
    if (!(least < this.pixels.near)) return [];
    const apart = from(this.spots[distances.indexOf(least)]);
    const stack = [...apart.keys()].filter((row) => apart[row] < SAME_PIXELS);
    return stack.sort((a, b) => distances[a] - distances[b]);
  }

  /** Each click on a stack excludes one more of its rows, and then one restores them all. */
  private clicked(stack: number[]): number[] {
    const next = stack.find((row) => !this.rows.excluded[row]);
    return next === undefined ? stack : [next];
  }

  /** A finger cannot hover, so its first tap on a point only describes it. */
  private click(at: Point): void {
    const rows = this.clicked(this.stackAt(at));
    if (!this.isFinger || rows.includes(this.current)) this.toggle(rows);
    if (this.isFinger) this.point(at);
  }

  private toggle(chosen: number[]): void {
    const rows = chosen.filter((row) => row >= 0).map((row) => this.rows.position[row]);
    if (rows.length && this.scene.canExclude) this.send({ do: "toggle_rows", rows });
  }

  private dismiss(): void {
    if (this.choices.contains(document.activeElement)) this.surface.focus({ preventScroll: true });
    this.choices.replaceChildren();
    set(this.trail, { d: "" });
  }

  private press(down: PointerEvent): void {
    if (down.button !== 0) return;
    const { frame, surface } = this;
    const { sketching } = this.scene;
    const wasChoosing = this.choices.childElementCount > 0;
    const path = [pointerIn(this.svg, down)];
    const held = new AbortController();
    const curve = sketching ? undefined : this.curveAt(path[0]);
    this.isFinger = down.pointerType === "touch";
    this.holdsPage = sketching || curve !== undefined;
    let carried: ReturnType<Handles["carry"]> | undefined;
    const follow = (event: PointerEvent) => {
      const { x, y } = pointerIn(this.svg, event);
      const to = { x: clamp(x, frame.left, frame.right), y: clamp(y, frame.top, frame.bottom) };
      path.push(to);
      if (curve) {
        if (!carried && Math.hypot(x - path[0].x, y - path[0].y) >= this.pixels.click) {
          this.mark(-1);
          carried = curve.carry(path[0]);
        }
        return carried?.moveTo(to);
      }
      const box = `M${path[0].x},${path[0].y}H${to.x}V${to.y}H${path[0].x}Z`;
      set(this.trail, { d: sketching ? polyline(path) : box });
    };
    const release = () => {
      const [from, to] = [path[0], path[path.length - 1]];
      this.dismiss();
      if (carried) return;
      if (Math.hypot(to.x - from.x, to.y - from.y) < this.pixels.click) {
        if (!sketching && !wasChoosing) this.click(from);
      } else if (sketching) this.sendSketch(path);
      else this.offer(from, to);
    };
    this.dismiss();
    set(this.trail, { class: sketching ? "nl-sketch" : "nl-brush" });
    surface.setPointerCapture(down.pointerId);
    surface.addEventListener("pointermove", follow, held);
    surface.addEventListener("pointerup", release, held);
    surface.addEventListener("pointercancel", () => this.dismiss(), held);
    surface.addEventListener(
      "lostpointercapture",
      () => {
        held.abort();
        carried?.finish();
      },
      held,
    );
  }

  private sendSketch(path: Point[]): void {
    const every = Math.ceil(path.length / MOST_SKETCH_POINTS);
    const kept = path.filter((_, index) => index % every === 0);
    // It belongs to the panel that holds most of it, and there to the response that it is nearest.
    const middle = [...kept].sort((a, b) => a.y - b.y)[kept.length >> 1];
    const gaps = this.responsesAt(middle).map((response) => {
      const own = this.spots.filter((_, row) => this.rows.response[row] === response);
      const nearest = ({ x, y }: Point) =>
        Math.min(...own.map((spot) => Math.hypot(spot.x - x, spot.y - y)).filter(Number.isFinite));
      return { response, gap: kept.reduce((sum, at) => sum + nearest(at), 0) };
    });
    const { response } = gaps.reduce((best, one) => (one.gap < best.gap ? one : best));
    const frame = this.frames[response];
    const points = kept.map(({ x, y }) => [frame.x.value(x), frame.y.value(y)]);
    this.send({ do: "sketch", points, response });
  }

  /** Those of the nearest panel. */
  private responsesAt({ y }: Point): number[] {
    const away = this.frames.map(({ top, bottom }) => Math.max(top - y, y - bottom));
    return [...away.keys()].filter((response) => away[response] === Math.min(...away));
  }

  /** Panels are zoomed along x only. */
  private zoom(x: number[], y: number[]): Message {
    return this.scene.panels.length ? { do: "zoom", x } : { do: "zoom", x, y };
  }

  /** A brush asks before it acts, because it may be a handle that was missed. */
  private offer(from: Point, to: Point): void {
    const [left, right] = [from.x, to.x].sort((a, b) => a - b);
    const [top, bottom] = [from.y, to.y].sort((a, b) => a - b);
    const { rows } = this;
    const responses = this.responsesAt({ x: left, y: (top + bottom) / 2 });
    const frame = this.frames[responses[0]];
    const x = [left, right].map((pixel) => frame.x.value(pixel));
    const y = [bottom, top].map((pixel) => frame.y.value(pixel));
    const inside = [...this.spots.keys()].filter((row) => {
      const spot = this.spots[row];
      return spot.x >= left && spot.x <= right && spot.y >= top && spot.y <= bottom;
    });
    // All that is left of a log axis's break counts as zero, but the zeros are drawn at one place.
    const zero = frame.x.pixel(0);
    const missesZeros = this.scene.x.zero !== null && (left > zero || right < zero);
    const xs = missesZeros ? [Math.max(x[0], Number.MIN_VALUE), x[1]] : x;
    const choose = (text: string, message: Message) =>
      html(this.choices, "button", "nl-button", text).addEventListener("click", () => {
        this.dismiss();
        this.send(message);
      });
    const sampled = rows.total > rows.y.length;
    for (const exclude of this.scene.canExclude ? [true, false] : []) {
      const verb = exclude ? "Exclude" : "Restore";
      const chosen = inside.filter((row) => rows.excluded[row] !== exclude);
      const positions = [...new Set(chosen.map((row) => rows.position[row]))];
      const noun = this.frames.length > 1 ? "row" : "point";
      const points = `${positions.length} ${noun}${positions.length === 1 ? "" : "s"}`;
      if (sampled) choose(`${verb} these rows`, { do: "brush", x: xs, y, exclude, responses });
      else if (chosen.length)
        choose(`${verb} ${points}`, { do: "set_rows", rows: positions, exclude });
    }
    if (this.scene.peaks && this.scene.canExclude)
      choose("Fit only this range", { do: "fit_between", low: x[0], high: x[1] });
    choose("Zoom here", this.zoom(x, y));
    set(this.trail, { d: `M${left},${top}H${right}V${bottom}H${left}Z` });
    const room = frame.right - this.choices.offsetWidth;
    Object.assign(this.choices.style, {
      left: `${Math.min(left, room)}px`,
      top: `${bottom + 6}px`,
    });
  }

  private key(event: KeyboardEvent): void {
    const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (step) {
      const order = [...this.spots.keys()]
        .filter((row) => this.frame.holds(this.spots[row]))
        .sort((a, b) => this.spots[a].x - this.spots[b].x);
      this.mark(order[clamp(order.indexOf(this.current) + step, 0, order.length - 1)] ?? -1);
    } else if (factor) this.zoomBy(factor);
    else if (event.key === "0") this.send({ do: "zoom" });
    else if (event.key === "Enter" || event.key === " ") this.toggle([this.current]);
    else return;
    event.preventDefault();
  }

  private zoomBy(factor: number): void {
    const { left, right, top, bottom, x, y } = this.frame;
    const about = this.spots[this.current] ?? { x: (left + right) / 2, y: (top + bottom) / 2 };
    this.send(
      this.zoom(
        [left, right].map((end) => x.value(about.x + factor * (end - about.x))),
        [bottom, top].map((end) => y.value(about.y + factor * (end - about.y))),
      ),
    );
  }
}
