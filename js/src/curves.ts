// One response's hand-set curve, its residuals and its RMSE: all that is redrawn on every move.
import { curveAt } from "./description";
import { evaluate, type Values } from "./evaluate";
import { squaresPath } from "./residualSquares";
import {
  type Frame,
  following,
  type Hand,
  handOf,
  type Rows,
  type Scene,
  type Trace,
} from "./scene";
import { add, clamp, polyline, set } from "./svg";
import { tangentCurve, tangentRows } from "./tangent";

const MOST_CURVES = 40;
const COLORS = 8;
const GAP_PIXELS = 5;
const EVERYWHERE = { x: 0, y: 0, width: 4000, height: 4000 };

/** A pole is a jump against the curve's direction on both sides, and further than on either. */
function brokenAtPoles(ys: Float64Array): Float64Array {
  const broken = ys.slice();
  for (let i = 1; i < ys.length - 2; i++) {
    const [before, jump, after] = [ys[i] - ys[i - 1], ys[i + 1] - ys[i], ys[i + 2] - ys[i + 1]];
    const [left, right] = [Math.abs(before), Math.abs(after)];
    if (before * jump < 0 && after * jump < 0 && Math.abs(jump) > Math.max(left, right)) {
      broken[right > left ? i + 1 : i] = Number.NaN;
    }
  }
  return broken;
}

type Batch = { x: number[]; y: number[]; side: number[]; variables: Record<string, number[]> };

function batchesByGroup(scene: Scene, rows: Rows, response: number): Batch[] {
  const members = scene.groups.map((): number[] => []);
  rows.group.forEach((group, row) => {
    if (!rows.excluded[row] && rows.response[row] === response) members[group]?.push(row);
  });
  return members.map((chosen) => {
    const pick = (column: number[]) => chosen.map((row) => column[row]);
    const columns = Object.entries(rows.variables).map(([name, all]) => [name, pick(all)]);
    const variables = Object.fromEntries(columns);
    return { x: variables[scene.x.name], y: pick(rows.y), side: pick(rows.side), variables };
  });
}

export class Curves {
  /** A mask for anything orange that may lie along a fit. */
  readonly underFits: string;
  private readonly window: SVGSVGElement;
  private readonly squares: SVGPathElement;
  private readonly followers: SVGGElement;
  private readonly curve: SVGPathElement;
  private readonly fits: SVGPathElement;
  private readonly baseline: SVGPathElement;
  private readonly sticks: SVGPathElement;
  private readonly caption: SVGTextElement;
  private readonly axisBreak: SVGPathElement;
  private stickWidth = 1;
  private traces: Trace[] = [];
  private batches: Batch[] = [];
  /** The x left of which nothing was measured, and which is no more than 0. */
  private margin = 0;
  /** Held still during a drag, so that the residuals are seen to shrink. */
  private largest: number | null = null;
  /** The parameters as the scene was first drawn. */
  private atRest: string | null = null;
  private scene!: Scene;
  private frame!: Frame;

  private hand?: Hand;
  private readonly layer: SVGGElement;

  constructor(
    layers: SVGGElement,
    private readonly response: number,
  ) {
    const parent = add(layers, "g");
    this.layer = parent;
    this.window = add(parent, "svg");
    this.squares = add(this.window, "path", { class: "nl-squares" });
    // The dashed curves pass under the fits. On top of them they would blend into brown.
    const id = `nl-fits-${Math.random().toString(36).slice(2)}`;
    const mask = add(this.window, "mask", { id, maskUnits: "userSpaceOnUse", ...EVERYWHERE });
    add(mask, "rect", { ...EVERYWHERE, fill: "white" });
    this.fits = add(mask, "path", { stroke: "black", "stroke-width": 4.5 });
    this.underFits = `url(#${id})`;
    const dashed = add(this.window, "g", { mask: this.underFits });
    this.followers = add(dashed, "g");
    this.curve = add(dashed, "path", { class: "nl-start-curve" });
    this.baseline = add(parent, "path", { class: "nl-baseline" });
    this.sticks = add(parent, "path", { class: "nl-sticks" });
    this.axisBreak = add(parent, "path", { class: "nl-axis-break" });
    this.caption = add(parent, "text", { class: "nl-caption" });
    this.caption.textContent = "resid.";
  }

  prepare(scene: Scene, rows: Rows, frame: Frame): void {
    this.retake(scene);
    this.frame = frame;
    this.batches = batchesByGroup(scene, rows, this.response);
    this.margin = rows.variables[scene.x.name]?.reduce((a, b) => Math.min(a, b), 0) ?? 0;
    this.largest = this.atRest = null;
    const { left: x, top: y, right, bottom } = frame;
    const [width, height] = [Math.max(right - x, 1), Math.max(bottom - y, 1)];
    set(this.window, { x, y, width, height, viewBox: `${x} ${y} ${width} ${height}` });
    const fits = scene.fits.map((shares) =>
      shares.map((up, i) => ({
        x: x + (width * i) / (shares.length - 1),
        y: frame.atShare(up ?? Number.NaN),
      })),
    );
    set(this.fits, { d: fits.map(polyline).join("") });
    const middle = frame.floor + scene.stripHeight / 2;
    set(this.baseline, { d: `M${x},${middle}H${right}` });
    set(this.caption, { x: x - 9, y: middle + 4 });
    const gap = scene.x.gap === null ? Number.NaN : frame.x.atPlace(scene.x.gap);
    const slashes = `M${gap - 6},${middle + 6}l6,-12m0,12l6,-12M${gap - 6},${middle + 44}l6,-12m0,12l6,-12`;
    set(this.axisBreak, { d: gap > x ? slashes : "" });
    this.stickWidth = rows.y.length > 150 ? 1 : 3;
    set(this.sticks, { "stroke-width": this.stickWidth });
    // The strip is one for all the responses, and the first draws it.
    for (const part of [this.baseline, this.caption, this.axisBreak]) {
      part.style.display = this.response ? "none" : "";
    }
    const isAlone = scene.responses.length < 2 || scene.groups.length > 1;
    this.curve.style.stroke = scene.responses[this.response].color ?? "";
    this.sticks.style.stroke = isAlone ? "" : `var(--nl-group-${this.response % COLORS})`;
    this.followers.classList.toggle("nl-resting", scene.isQuiet);
    this.followers.replaceChildren();
    const ofGroups = scene.groups.map(({ color }, group) => ({ color, group }));
    this.traces = (scene.traces.length ? scene.traces : ofGroups).slice(0, MOST_CURVES);
    for (const { color } of this.traces) {
      add(this.followers, "path", { class: "nl-follower" }).style.stroke = color;
    }
  }

  /** The same scene, drawn up about other values. */
  retake(scene: Scene): void {
    this.scene = scene;
    this.hand = handOf(scene, this.response);
  }

  remove(): void {
    this.layer.remove();
  }

  /** Returns the RMSE. */
  draw(moved: Values): number {
    const { scene } = this;
    // Painting through the mask can cost a frame, so a curve that is being moved does without it.
    const now = JSON.stringify(moved);
    this.atRest ??= now;
    this.layer.ownerSVGElement?.classList.toggle(
      "nl-unmasked",
      now !== this.atRest || !scene.fits.length,
    );
    const values = scene.groups.map((group) => following(scene, group, moved));
    set(this.curve, { d: this.trace(scene.lead, moved, 1.5) });
    this.traces.forEach(({ group, at }, index) => {
      const d = group === scene.lead && !at ? "" : this.trace(group, values[group], 4, at);
      set(this.followers.children[index], { d });
    });
    return this.drawResiduals(values);
  }

  private trace(group: number, values: Values, step: number, at?: Values): string {
    const { frame, scene, hand } = this;
    if (!hand?.description) return "";
    const gap = scene.x.gap === null ? Number.NaN : frame.x.atPlace(scene.x.gap);
    const sampled = hand.tangents && tangentCurve(hand.tangents, group, values);
    if (sampled?.length === 0) return "";
    const width = Math.max(frame.right - frame.left, 1);
    const count = sampled ? sampled.length - 1 : Math.ceil(width / step);
    const across = (frame.right - frame.left) / count;
    const pixels = Array.from({ length: count + 1 }, (_, i) => frame.left + i * across);
    const xs = pixels.map((pixel) => frame.x.value(pixel));
    const own =
      at && hand.rowCurve
        ? evaluate(hand.rowCurve, values, { ...at, [scene.x.name]: xs })[0]
        : undefined;
    const ys = brokenAtPoles(sampled ?? own ?? curveAt(hand.description, values, xs));
    // As `without_far_branch` in nlwidgets/workbench/panels.py.
    let first = 0;
    for (let i = 0; xs[i] < this.margin; i++) {
      const y = frame.y.pixel(ys[i]);
      if (y < frame.top || y > frame.bottom) first = i;
    }
    return polyline(
      pixels.map((x, i) => ({
        x: i < first || Math.abs(x - gap) < GAP_PIXELS ? Number.NaN : x,
        y: frame.y.pixel(ys[i]),
      })),
    );
  }

  private drawResiduals(values: Values[]): number {
    const { frame, scene, hand } = this;
    const [xs, ys, residuals]: number[][] = [[], [], []];
    this.batches.forEach((batch, group) => {
      const fitted = hand?.tangents
        ? tangentRows(hand.tangents, group, values[group])
        : hand?.rowCurve && evaluate(hand.rowCurve, values[group], batch.variables)[0];
      if (!fitted || !batch.y.length) return;
      xs.push(...batch.x);
      ys.push(...batch.y);
      // A limit is missed only by a curve on its wrong side.
      const misses = batch.y.map((y, row) => y - fitted[row]);
      residuals.push(...misses.map((miss, row) => (miss * batch.side[row] < 0 ? 0 : miss)));
    });
    this.largest ??= Math.max(0, ...residuals.map(Math.abs).filter(Number.isFinite));
    const half = scene.stripHeight / 2 - 4;
    const middle = frame.floor + scene.stripHeight / 2;
    // The sticks of one row stand side by side.
    const aside = (this.response - (scene.responses.length - 1) / 2) * this.stickWidth;
    let path = "";
    residuals.forEach((residual, row) => {
      const x = frame.x.pixel(xs[row]);
      const length = clamp((0.85 * half * residual) / (this.largest || 1), -half, half);
      if (x >= frame.left && x <= frame.right && Number.isFinite(length)) {
        path += `M${(x + aside).toFixed(1)},${middle}v${(-length).toFixed(1)}`;
      }
    });
    set(this.sticks, { d: path });
    set(this.squares, { d: scene.squares ? squaresPath(frame, xs, ys, residuals) : "" });
    return Math.hypot(...residuals) / Math.sqrt(residuals.length);
  }
}
