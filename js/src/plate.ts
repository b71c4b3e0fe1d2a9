// The small curves of a plate. Only the rows in view exist, so 1,536 cost no more than 96.
import type { Send } from "./host";
import { add, clamp, html, set } from "./svg";

/** Points and lines are bytes in base 64: see nlwidgets/widget/plate_cards.py. */
export type Card = [
  label: string,
  reading: string,
  status: string,
  tone: string,
  points: string,
  lines: string[],
];

/** It has no `order` unless the overview is on show. */
export interface Listing {
  order?: number[];
  lastOpen?: string | null;
  isStale?: boolean;
  isCompact?: boolean;
  caption?: string;
}

const [SIDE, BREAK] = [250, 255];
/** In pixels: a card's least width, its height, and the height of its curve. */
const SIZES = { full: [116, 116, 58], compact: [58, 54, 36] };
const SPARE_ROWS = 3;
/** By a point's mark: below a limit, plain, above a limit, excluded. */
const SYMBOLS = ["m-2,-2l2,4l2,-4z", "h0", "m-2,2l2,-4l2,4z", "m-3,-3l6,6m0,-6l-6,6"];
const EXCLUDED = 3;

function* rowsIn(packed: string, size: number): Generator<number[]> {
  const bytes = Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  for (let at = 0; at < bytes.length; at += size) yield bytes.slice(at, at + size);
}

function drawCurve(button: HTMLElement, card: Card, width: number, height: number): void {
  const place = (x: number, y: number) =>
    `${((x * width) / SIDE).toFixed(1)},${(height - (y * height) / SIDE).toFixed(1)}`;
  const paths = { "card-line": "", "card-points": "", "card-excluded": "" };
  for (const [x, y, mark] of rowsIn(card[4], 3)) {
    paths[mark === EXCLUDED ? "card-excluded" : "card-points"] += `M${place(x, y)}${SYMBOLS[mark]}`;
  }
  for (const line of card[5]) {
    let pen = "M";
    for (const [x, y] of rowsIn(line, 2)) {
      const isDefined = x !== BREAK && y !== BREAK;
      if (isDefined) paths["card-line"] += pen + place(x, y);
      pen = isDefined ? "L" : "M";
    }
  }
  const svg = add(button, "svg", { width, height, "aria-hidden": "true" });
  for (const [kind, d] of Object.entries(paths))
    if (d) add(svg, "path", { class: `nl-${kind}`, d });
}

export class Plate {
  private readonly window: HTMLElement;
  private readonly sheet: HTMLElement;
  private readonly caption: HTMLElement;
  /** By their place in the order, each with all that it was drawn from. */
  private readonly made = new Map<number, { button: HTMLElement; look: string }>();
  private cards: Card[] = [];
  private listing: Listing = {};
  private across = 1;
  /** The place of the one card that Tab stops at. */
  private current = 0;

  constructor(
    private readonly element: HTMLElement,
    private readonly send: Send,
  ) {
    this.window = html(element, "div", "nl-plate-window");
    this.sheet = html(this.window, "div", "nl-plate-sheet");
    this.caption = html(element, "p", "nl-soft");
    set(this.sheet, { role: "group", "aria-label": "Curves" });
    this.window.addEventListener("scroll", () => this.layOut(), { passive: true });
    this.sheet.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.layOut()).observe(this.window);
    element.hidden = true;
  }

  private get order(): number[] {
    return this.listing.order ?? [];
  }

  private get size(): number[] {
    return SIZES[this.listing.isCompact ? "compact" : "full"];
  }

  update(cards: Card[], listing: Listing, hasFocus: boolean): void {
    const [wasHidden, before] = [this.element.hidden, this.order];
    const isSameFits = cards === this.cards;
    [this.cards, this.listing] = [cards, listing];
    this.element.hidden = !listing.order;
    if (!listing.order) return;
    this.element.classList.toggle("nl-plate-stale", Boolean(listing.isStale));
    this.element.classList.toggle("nl-plate-compact", Boolean(listing.isCompact));
    this.caption.textContent = listing.caption ?? "";
    if (!wasHidden && isSameFits && before.join() !== this.order.join()) {
      [this.current, this.window.scrollTop] = [0, 0];
    }
    this.layOut();
    if (!wasHidden) return;
    const last = this.order.findIndex((at) => cards[at][0] === listing.lastOpen);
    this.goTo(last < 0 ? this.current : last, hasFocus && Boolean(listing.lastOpen));
  }

  private goTo(place: number, takesFocus: boolean): void {
    this.current = clamp(place, 0, this.order.length - 1);
    const top = Math.floor(this.current / this.across) * this.size[1];
    const lowest = top + this.size[1] - this.window.clientHeight;
    this.window.scrollTop = clamp(this.window.scrollTop, lowest, top);
    this.layOut();
    if (takesFocus) this.made.get(this.current)?.button.focus({ preventScroll: true });
  }

  private onKey(event: KeyboardEvent): void {
    const page = this.across * Math.floor(this.window.clientHeight / this.size[1]);
    const step = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -this.across,
      ArrowDown: this.across,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
    }[event.key];
    if (!step) return;
    event.preventDefault();
    this.goTo(this.current + step, true);
  }

  private make(place: number, card: Card, width: number): HTMLElement {
    const [label, reading, status, tone] = card;
    const [, height, curveHeight] = this.size;
    const button = html(this.sheet, "button", `nl-small-curve nl-tone-${tone}`);
    const told = [label, reading, status].filter(Boolean).join(", ");
    set(button, { type: "button", title: told, "aria-label": told });
    const [left, top] = [(place % this.across) * width, Math.floor(place / this.across) * height];
    const box = { left, top, width: width - 4, height: height - 4 };
    for (const [name, value] of Object.entries(box)) button.style.setProperty(name, `${value}px`);
    html(button, "b", "", label);
    html(button, "span", "nl-card-reading", reading);
    drawCurve(button, card, width - 8, curveHeight);
    if (status !== "ok") html(button, "span", "nl-card-status", status);
    button.addEventListener("focus", () => {
      this.current = place;
    });
    button.addEventListener("click", () => this.send({ do: "open_group", group: label }));
    return button;
  }

  private layOut(): void {
    const { order, window, made } = this;
    if (!this.listing.order || !window.clientWidth) return;
    const [least, height] = this.size;
    this.across = Math.max(Math.floor(window.clientWidth / least), 1);
    const width = Math.floor(window.clientWidth / this.across);
    this.sheet.style.height = `${Math.ceil(order.length / this.across) * height}px`;
    this.current = clamp(this.current, 0, order.length - 1);
    const rowAt = (y: number, spare: number) => (Math.floor(y / height) + spare) * this.across;
    const first = Math.max(rowAt(window.scrollTop, -SPARE_ROWS), 0);
    const end = rowAt(window.scrollTop + window.clientHeight, SPARE_ROWS + 1);
    const inView = Array.from({ length: end - first }, (_, at) => first + at);
    const wanted = new Set([...inView, this.current].filter((place) => place in order));
    const hadFocus = this.sheet.contains(document.activeElement);
    const lookOf = (place: number) => `${this.across} ${width} ${this.cards[order[place]]}`;
    for (const [place, { button, look }] of made) {
      if (wanted.has(place) && look === lookOf(place)) continue;
      button.remove();
      made.delete(place);
    }
    for (const place of wanted) {
      const card = this.cards[order[place]];
      const one = made.get(place) ?? { button: this.make(place, card, width), look: lookOf(place) };
      made.set(place, one);
      one.button.tabIndex = place === this.current ? 0 : -1;
      one.button.classList.toggle("nl-last-open", card[0] === this.listing.lastOpen);
    }
    if (hadFocus) made.get(this.current)?.button.focus({ preventScroll: true });
  }
}
