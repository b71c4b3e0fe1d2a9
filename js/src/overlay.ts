// Lies over the bqplot figure and draws all that follows the hand, without waiting for the kernel.
import { Curves } from "./curves";
import type { Point } from "./drag";
import type { Values } from "./evaluate";
import { Gestures } from "./gestures";
import { Handles } from "./handles";
import type { Message } from "./host";
import { dateText, readable, toResolution } from "./numbers";
import { Frame, type Rows, type Scene } from "./scene";
import { add, clamp, html } from "./svg";
import type { Pull, TrueCurve } from "./tangent";

export class Overlay {
  private readonly legend: HTMLElement;
  private readonly tooltip: HTMLElement;
  private readonly curves: Curves;
  private readonly gestures: Gestures;
  private readonly handles: Handles;
  private legendContent = "";
  private score?: HTMLElement;
  private shown?: { scene: Scene; rows: Rows };
  /** The values of a move that the kernel has not yet answered. */
  private moved: Values | null = null;
  private moving = false;
  /** For a curve that only the kernel can compute: the latest move, and the one it was asked for. */
  private pull?: Pull;
  private asked?: Pull;

  constructor(
    private readonly element: HTMLElement,
    private readonly page: HTMLElement,
    private readonly send: (message: Message) => void,
    /** Sends a question that changes nothing. Its answer comes to `follow`. */
    private readonly ask: (message: Message) => void,
  ) {
    this.legend = html(element, "div", "nl-legend");
    const svg = add(element, "svg", { class: "nl-drawing" });
    this.curves = new Curves(svg);
    this.gestures = new Gestures(svg, send, (at, text) => this.tip(at, text));
    this.handles = new Handles(svg, this.curves.underFits, {
      move: (values, pull) => {
        this.moving = true;
        this.moved = values;
        this.pull = pull;
        this.tip();
        this.draw();
        if (!this.asked) this.askForCurve();
      },
      finish: () => {
        const pulled = this.pull && { do: "pull", ...this.pull, values: this.trueValues() };
        if (this.moving) send(pulled ?? { do: "move", values: this.moved });
        this.moving = false;
      },
      point: (names, at, text) => {
        this.tip(at, text);
        for (const row of this.parameterRows()) {
          row.classList.toggle("nl-lit", names.includes(row.dataset.parameter as string));
        }
      },
    });
    this.tooltip = html(element, "div", "nl-tooltip");
    this.tooltip.role = "status";
    for (const kind of ["pointerover", "pointerout", "focusin"]) {
      page.addEventListener(kind, ({ target }) => {
        const row = (target as Element).closest<HTMLElement>("[data-parameter]");
        this.handles.light(kind === "pointerout" ? undefined : row?.dataset.parameter);
      });
    }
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

  /** The last at which the kernel has computed the curve. */
  private trueValues(): Values | undefined {
    const scene = this.shown?.scene;
    return scene?.tangents?.values[scene.lead];
  }

  /** One question is in flight at a time, so a slow curve never has a queue behind it. */
  private askForCurve(): void {
    this.asked = this.moving ? this.pull : undefined;
    if (this.asked) this.ask({ do: "follow", ...this.asked, values: this.trueValues() });
  }

  /** Take the true curve, and go on from there to wherever the pointer is by now. */
  follow(curve: TrueCurve | null): void {
    const isLatest = this.asked === this.pull;
    this.asked = undefined;
    if (!this.pull || !this.shown?.scene.description) return;
    if (curve) {
      const description = { ...this.shown.scene.description, positions: curve.positions };
      const scene = { ...this.shown.scene, description, tangents: curve.tangents };
      const values = curve.tangents.values[scene.lead];
      this.shown = { ...this.shown, scene };
      this.curves.retake(scene);
      const ahead = this.handles.retake(description, values);
      this.moved = isLatest && curve.isSettled ? values : ahead;
      this.draw();
    }
    if (!isLatest || curve?.isSettled === false) this.askForCurve();
  }

  layOut(): void {
    if (!this.shown || !this.element.clientWidth) return;
    const { scene, rows } = this.shown;
    const frame = new Frame(scene, this.element.clientWidth, this.element.clientHeight);
    this.curves.prepare(scene, rows, frame);
    this.gestures.prepare(scene, rows, frame);
    this.handles.prepare(scene.sketching ? null : scene.description, frame);
    this.writeLegend(scene);
    this.draw();
    requestAnimationFrame(() => this.makeRoomForLegend());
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
      html(this.legend, "span", `nl-key nl-key-${kind}`, text).style.setProperty("--key", color);
      if (kind === "ring" && canExclude) link("Restore all", { do: "restore_rows" });
    }
    if (zoomed) link("Reset zoom", { do: "zoom" });
  }

  private draw(): void {
    if (!this.shown) return;
    const { scene, rows } = this.shown;
    const values = this.moved ?? scene.groups[scene.lead]?.values ?? {};
    const rmse = this.curves.draw(values);
    this.handles.draw(values);
    const about = rows.total > rows.y.length ? "≈ " : "";
    const whose = scene.groups.length > 1 ? "your curves" : "your curve";
    if (this.score) this.score.textContent = `${whose} · RMSE ${about}${readable(rmse)}`;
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
