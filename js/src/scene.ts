// What nlwidgets.widget.scene sends, and the way between the data's units and pixels.
import type { Description, Point } from "./description";
import type { Program, Values } from "./evaluate";
import type { PeakScene } from "./peaks";
import type { Tangents } from "./tangent";

/** The ends are places: the value itself, or its logarithm. Zero may have a place of its own. */
export type Axis = {
  name: string;
  low: number;
  high: number;
  log: boolean;
  zero: number | null;
  gap: number | null;
  /** Day 0 in milliseconds, if the values are dates. */
  epoch: number | null;
  zone: string | null;
};

/** Each of its values changes by `gains` times the change in the lead group's. */
export type Group = { label: string; color: string; values: Values; gains: Values };

/** A curve of a group, at its own values of the predictors other than x. */
export type Trace = { group: number; color: string; at?: Values };

/** From the bottom up, as shares of the chart's height. */
type Span = [number, number];

/** Its `color` is for its dashed curve, where it shares a panel with others. */
export type Response = { name: string; y: Axis; span: Span; color: string | null };

/** The hand-set curve of one response. */
export type Hand = {
  description: Description | null;
  /** The curve with all of its predictors, for the residuals. */
  rowCurve: Program | null;
  /** In place of both programs, for a curve that only the kernel can compute. */
  tangents: Tangents | null;
};

/** It is the `Hand` of the first response. */
export type Scene = Hand & {
  further: Hand[];
  peaks: PeakScene | null;
  responses: Response[];
  /** Empty where there is only one. */
  panels: { name: string; span: Span }[];
  x: Axis;
  y: Axis;
  margin: { top: number; right: number; bottom: number; left: number };
  stripHeight: number;
  /** How far inside its axis an excluded outlier is drawn, as a share of the axis. */
  edge: number;
  /** The fitted curves in even steps across the chart, as shares of its height. */
  fits: (number | null)[][];
  groups: Group[];
  /** The dashed curves that follow the handles' own, if those are not one for each group. */
  traces: Trace[];
  lead: number;
  dateParameters: string[];
  /** The predictors that hold dates. */
  dates: string[];
  /** The change in each parameter that moves the curve by about a pixel. */
  resolutions: Values;
  legend: { text: string; color: string; kind: string }[];
  sketching: boolean;
  squares: boolean;
  zoomed: boolean;
  /** Whether the other groups' dashed curves would only crowd a fit. */
  isQuiet: boolean;
  canExclude: boolean;
};

/** The rows, or an even sample when there are `total` of them. */
export type Rows = {
  total: number;
  position: number[];
  label: string[];
  y: number[];
  /** -1 where y is a limit that the value lies below, 1 where it lies above, and otherwise 0. */
  side: number[];
  variables: Record<string, number[]>;
  group: number[];
  response: number[];
  excluded: boolean[];
};

class Ruler {
  constructor(
    readonly axis: Axis,
    private readonly from: number,
    private readonly to: number,
  ) {}

  get length(): number {
    return Math.abs(this.to - this.from);
  }

  atPlace(place: number): number {
    const { low, high } = this.axis;
    return this.from + ((place - low) / (high - low)) * (this.to - this.from);
  }

  pixel(value: number): number {
    if (!this.axis.log) return this.atPlace(value);
    return this.atPlace(value === 0 ? (this.axis.zero ?? Number.NaN) : Math.log10(value));
  }

  value(pixel: number): number {
    const { low, high, log, gap } = this.axis;
    const place = low + ((pixel - this.from) / (this.to - this.from)) * (high - low);
    if (gap !== null && place < gap) return 0;
    return log ? 10 ** place : place;
  }
}

export const handOf = (scene: Scene, response: number): Hand | undefined =>
  response ? scene.further[response - 1] : scene;

/** The plotting area of the bqplot figure underneath, or the panel of one response in it. */
export class Frame {
  readonly left: number;
  readonly right: number;
  readonly top: number;
  readonly bottom: number;
  readonly x: Ruler;
  readonly y: Ruler;

  /** The top and the bottom of all the panels together. */
  readonly ceiling: number;
  readonly floor: number;

  constructor({ margin, x, y }: Scene, width: number, height: number, response?: Response) {
    this.left = margin.left;
    this.right = width - margin.right;
    this.ceiling = margin.top;
    this.floor = height - margin.bottom;
    [this.bottom, this.top] = (response?.span ?? [0, 1]).map((share) => this.atShare(share));
    this.x = new Ruler(x, this.left, this.right);
    this.y = new Ruler(response?.y ?? y, this.bottom, this.top);
  }

  atShare(share: number): number {
    return this.floor - share * (this.floor - this.ceiling);
  }

  pixels({ x, y }: Point): Point {
    return { x: this.x.pixel(x), y: this.y.pixel(y) };
  }

  holds({ x, y }: Point): boolean {
    return x >= this.left - 1 && x <= this.right + 1 && y >= this.top - 1 && y <= this.bottom + 1;
  }
}

/** A group's values when the lead group's have become `moved`. */
export function following(scene: Scene, group: Group, moved: Values): Values {
  const before = scene.groups[scene.lead].values;
  const values = { ...group.values };
  for (const [name, gain] of Object.entries(group.gains)) {
    values[name] += gain * (moved[name] - before[name]);
  }
  return values;
}
