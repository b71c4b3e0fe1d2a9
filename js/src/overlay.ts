// Lies over the bqplot figure and draws all that follows the hand, without waiting for the kernel.
import { Curves } from "./curves";
import type { Point } from "./description";
import type { Values } from "./evaluate";
import { Gestures } from "./gestures";
import { Handles } from "./handles";
import type { Message } from "./host";
import { placeLabels } from "./labels";
import { markSeries } from "./legend";
import { dateText, readable, toResolution } from "./numbers";
import { Peaks } from "./peaks";
import { Frame, type Hand, handOf, type Rows, type Scene } from "./scene";
import { add, clamp, html } from "./svg";
import type { TrueCurve } from "./tangent";

const CHARACTER_PIXELS = 7;
const NAME_INSET = 17;

export class Overlay {
  private readonly legend: HTMLElement;
  private readonly tooltip: HTMLElement;
  private readonly svg: SVGSVGElement;
  private readonly names: SVGGElement;
  private readonly layers: SVGGElement;
  private readonly knobs: SVGGElement;
  private readonly gestures: Gestures;
  private readonly peaks: Peaks;
  private readonly responses: { curves: Curves; handles: Handles }[] = [];
  private legendContent = "";
  private score?: HTMLElement;
  private shown?: { scene: Scene; rows: Rows };
  /** The values of a move that the kernel has not yet answered. */
  private moved: Values | null = null;
  private moving = false;
  /** For a curve that only the kernel can compute: the latest move, and the one it was asked for. */
  private pull?: { response: number };
  private asked?: { response: number };

  constructor(
    private readonly element: HTMLElement,
    private readonly page: HTMLElement,
    private readonly send: (message: Message) => void,
    /** Sends a question that changes nothing. Its answer comes to `follow`. */
    private readonly ask: (message: Message) => void,
  ) {
    this.legend = html(element, "div", "nl-legend");
    this.svg = add(element, "svg", { class: "nl-drawing" });
    this.names = add(this.svg, "g");
    this.layers = add(this.svg, "g");
    this.gestures = new Gestures(
      this.svg,
      (message) => this.peaks.pass(message),
      (at, text) => this.tip(at, text),
      (at) => this.responses.find(({ handles }) => handles.isOnCurve(at))?.handles,
    );
    this.knobs = add(this.svg, "g");
    this.peaks = new Peaks(this.svg, page, send, {
      move: (values) => {
        [this.moving, this.moved] = [true, values];
        this.tip();
        this.draw();
      },
      finish: () => {
        if (this.moving) send({ do: "move", values: this.moved });
        this.moving = false;
      },
      tip: (at, text) => this.tip(at, text),
    });
    this.tooltip = html(element, "div", "nl-tooltip");
    this.tooltip.role = "status";
    for (const kind of ["pointerover", "pointerout", "focusin"]) {
      page.addEventListener(kind, ({ target }) => {
        const row = (target as Element).closest<HTMLElement>("[data-parameter]");
        for (const { handles } of this.responses) {
          handles.light(kind === "pointerout" ? undefined : row?.dataset.parameter);
        }
      });
    }
  }

  private addResponse(): void {
    const response = this.responses.length;
    const curves = new Curves(this.layers, response);
    const handles = new Handles(this.svg, this.knobs, curves.underFits, {
      move: (values, isLinearised) => {
        this.moving = true;
        this.moved = values;
        this.pull = isLinearised ? { response } : undefined;
        this.draw();
        if (!this.asked) this.askForCurve();
      },
      finish: () => {
        if (this.moving)
          this.send(this.pull ? this.pulled("pull") : { do: "move", values: this.moved });
        this.moving = false;
      },
      point: (names, at, text) => {
        this.tip(at, text);
        for (const row of this.parameterRows()) {
          row.classList.toggle("nl-lit", names.includes(row.dataset.parameter as string));
        }
      },
    });
    this.responses.push({ curves, handles });
  }

  /** Take the kernel's scene, unless it is older than what the hand has done. */
  update(scene: Scene, rows: Rows, isAnswered: boolean): void {
    if (!this.moved || (isAnswered && !this.moving)) {
      this.moved = null;
      this.pull = undefined;
      this.shown = { scene, rows };
    }
    this.layOut();
  }

  /** It starts from the last values at which the kernel has computed the curve. */
  private pulled(edit: string): Message {
    const [scene, response] = [this.shown?.scene, this.pull?.response ?? 0];
    const values = scene?.tangents?.values[scene.lead];
    return { do: edit, ...this.responses[response].handles.pull(), response, values };
  }

  /** One question is in flight at a time, so a slow curve never has a queue behind it. */
  private askForCurve(): void {
    this.asked = this.moving ? this.pull : undefined;
    if (this.asked) this.ask(this.pulled("follow"));
  }

  /** Take the true curve, and go on from there to wherever the pointer is by now. */
  follow(curve: TrueCurve | null): void {
    const isLatest = this.asked === this.pull;
    this.asked = undefined;
    if (!this.pull || !this.shown?.scene.description) return;
    if (curve) {
      const before = this.shown.scene;
      const [first, ...further] = curve.tangents.map((tangents, at) => ({
        ...(handOf(before, at) as Hand),
        tangents,
      }));
      const scene = { ...before, ...first, further };
      const values = curve.tangents[0].values[scene.lead];
      this.shown = { ...this.shown, scene };
      const ahead = this.responses.map(({ curves, handles }, at) => {
        curves.retake(scene);
        return handles.retake(
          [first, ...further][at],
          scene.lead,
          values,
          at === this.pull?.response,
        );
      });
      this.moved = isLatest && curve.isSettled ? values : ahead[this.pull.response];
      this.draw();
    }
    if (!isLatest || curve?.isSettled === false) this.askForCurve();
  }

  layOut(): void {
    if (!this.shown || !this.element.clientWidth) return;
    const { scene, rows } = this.shown;
    this.page.parentElement?.style.setProperty("--nl-panels", String(scene.panels.length));
    const { clientWidth: width, clientHeight: height } = this.element;
    const whole = new Frame(scene, width, height);
    const frames = scene.responses.map((response) => new Frame(scene, width, height, response));
    while (this.responses.length < frames.length) this.addResponse();
    for (const { curves, handles } of this.responses.splice(frames.length)) {
      curves.remove();
      handles.remove();
    }
    this.responses.forEach(({ curves, handles }, at) => {
      curves.prepare(scene, rows, frames[at]);
      const values = this.moved ? undefined : scene.groups[scene.lead]?.values;
      handles.prepare(
        scene.sketching ? undefined : handOf(scene, at),
        scene.lead,
        frames[at],
        values,
      );
    });
    this.gestures.prepare(scene, rows, whole, frames);
    this.peaks.prepare(scene.peaks, frames[0]);
    this.namePanels(scene, whole);
    this.writeLegend(scene);
    this.draw();
    requestAnimationFrame(() => this.makeRoomForLegend());
  }

  /** The figure underneath has one axis, so the panels' names and floors are drawn here. */
  private namePanels({ panels }: Scene, frame: Frame): void {
    this.names.replaceChildren();
    for (const { name, span } of panels) {
      const [floor, top] = span.map((share) => frame.atShare(share));
      const room = Math.floor((floor - top + 12) / CHARACTER_PIXELS);
      const transform = `translate(${NAME_INSET},${(floor + top) / 2})rotate(-90)`;
      add(this.names, "path", {
        class: "nl-baseline",
        d: `M${frame.left},${floor}H${frame.right}`,
      });
      add(this.names, "text", { class: "nl-panel-name", transform }).textContent =
        name.length > room ? `${name.slice(0, room - 1)}…` : name;
    }
  }

  /** A legend of many lines pushes the figure down, so that it covers no data and no handle. */
  private makeRoomForLegend(): void {
    const excess = Math.max(-this.legend.offsetTop, 0);
    this.page.parentElement?.style.setProperty("--nl-legend-excess", `${excess}px`);
  }

  lightRow(position: number): void {
    this.gestures.mark(this.shown?.rows.position.indexOf(position) ?? -1);
  }

  private parameterRows(): NodeListOf<HTMLElement> {
    return this.page.querySelectorAll("[data-parameter]");
  }

  /** Only when it has changed, so that its buttons keep the focus. */
  private writeLegend({ description, legend, zoomed, canExclude }: Scene): void {
    const content = JSON.stringify([!description, legend, zoomed, canExclude]);
    if (content === this.legendContent) return;
    this.legendContent = content;
    const link = (text: string, message: Message) =>
      html(this.legend, "button", "nl-link", text).addEventListener("click", () =>
        this.send(message),
      );
    this.legend.replaceChildren();
    this.score = description ? html(this.legend, "span", "nl-key nl-key-start") : undefined;
    for (const { text, color, kind } of legend) {
      const key = html(this.legend, "span", `nl-key nl-key-${kind}`, text);
      key.style.setProperty("--key", color);
      markSeries(key, color, kind);
      if (kind === "ring" && canExclude) link("Restore all", { do: "restore_rows" });
    }
    if (zoomed) link("Reset zoom", { do: "zoom" });
  }

  private draw(): void {
    if (!this.shown) return;
    const { scene, rows } = this.shown;
    const values = this.moved ?? scene.groups[scene.lead]?.values ?? {};
    const rmse = this.responses.map(({ curves }) => readable(curves.draw(values))).join(" / ");
    placeLabels(this.responses.flatMap(({ handles }) => handles.draw(values)));
    this.peaks.draw(values);
    const about = rows.total > rows.y.length ? "≈ " : "";
    const count = scene.groups.length * scene.responses.length + scene.traces.length;
    const whose = count > 1 ? "your curves" : "your curve";
    if (this.score) this.score.textContent = `${whose} · RMSE ${about}${rmse}`;
    for (const row of this.moved ? this.parameterRows() : []) {
      const name = row.dataset.parameter as string;
      const field = row.querySelector<HTMLInputElement>(".nl-start");
      const isDate = scene.x.epoch !== null && scene.dateParameters.includes(name);
      if (!field || !(name in values)) continue;
      if (values[name] === scene.groups[scene.lead].values[name]) {
        field.value = field.defaultValue;
        continue;
      }
      const [value, step] = [values[name], scene.resolutions[name] ?? Infinity];
      field.value = isDate ? dateText(value, scene.x, step) : toResolution(value, step);
    }
  }

  private tip(at?: Point, text = ""): void {
    const { tooltip } = this;
    if (tooltip.textContent !== text) tooltip.textContent = text;
    if (!at) return;
    const below = at.y < tooltip.offsetHeight + 24;
    const room = this.element.clientWidth - tooltip.offsetWidth;
    tooltip.style.left = `${clamp(at.x - tooltip.offsetWidth / 2, 0, room)}px`;
    tooltip.style.top = `${below ? at.y + 20 : at.y - tooltip.offsetHeight - 22}px`;
  }
}
