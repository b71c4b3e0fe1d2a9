// Shows the markup that Python draws, and sends the edit that a used control names.
import { Idiomorph } from "idiomorph";
import type { Clipboard } from "./clipboard";
import type { Send } from "./host";

const TYPING_PAUSE_MS = 200;
const PAGE = Math.random().toString(36).slice(2);
const beingTyped = new WeakSet<Element>();
/** A field that a redraw moves or removes is left too, but not by the user. */
let isRedrawing = false;
const FIELDS = ":is(input, select, textarea)[data-send]";
const LEAST_SHRINK = 0.6;
let fieldsNamed = 0;

/** A part of the page that is updated in place, so that focus, scrolling and typing survive. */
export class Region {
  private markup = "";
  /** By the message that a field sends. With an id, it stays the same element when rows move. */
  private readonly ids = new Map<string, string>();

  constructor(readonly element: HTMLElement) {}

  /** With `reset`, the controls are put right even if the markup is the same as before. */
  show(markup: string, reset: boolean): void {
    if (markup === this.markup && !(reset && this.element.querySelector(FIELDS))) return;
    this.markup = markup;
    const wanted = Object.assign(document.createElement("div"), { innerHTML: markup });
    for (const field of wanted.querySelectorAll<HTMLElement>(FIELDS)) {
      const sends = field.dataset.send as string;
      if (!this.ids.has(sends)) this.ids.set(sends, `nl-field-${PAGE}-${++fieldsNamed}`);
      field.id = this.ids.get(sends) as string;
    }
    isRedrawing = true;
    Idiomorph.morph(this.element, [...wanted.childNodes], {
      morphStyle: "innerHTML",
      callbacks: {
        beforeAttributeUpdated: (name: string, element: Element) =>
          !(name === "value" && beingTyped.has(element)),
      },
    });
    isRedrawing = false;
  }
}

/** Shrink an equation whose type is wider than most until it fits its panel. */
export function fitEquation(panel: HTMLElement): void {
  const equation = panel.querySelector<HTMLElement>(".nl-equation");
  if (!equation?.clientWidth) return;
  panel.style.setProperty("--nl-shrink", "1");
  const share = equation.clientWidth / equation.scrollWidth;
  if (share < 1) panel.style.setProperty("--nl-shrink", `${Math.max(0.97 * share, LEAST_SHRINK)}`);
}

/**
 * A control that is removed or disabled would hand the focus to the notebook, and with it the
 * next key: Ctrl+Z would then undo typing in a cell.
 */
export function keepingFocus(root: HTMLElement, change: () => void): void {
  const hadFocus = root.contains(document.activeElement);
  change();
  const focused = document.activeElement;
  if (hadFocus && (!root.contains(focused) || focused?.matches(":disabled"))) {
    root.focus({ preventScroll: true });
  }
}

function valueIn(control: HTMLInputElement | HTMLSelectElement): unknown {
  if (control instanceof HTMLSelectElement) return JSON.parse(control.value);
  if (control.type === "checkbox") return control.checked;
  return control.type === "range" ? control.valueAsNumber : control.value;
}

/** Where a map was clicked, as fractions of its width and height from the lower left. */
function pickedAt(event: MouseEvent, map: Element): [number, number] {
  const box = map.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height];
}

function moveAmongTabs(event: KeyboardEvent): void {
  const tab = event.target as HTMLElement;
  if (tab.role !== "tab") return;
  const next = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[
    event.key
  ];
  if (next instanceof HTMLElement) next.focus();
}

export function wireControls(page: HTMLElement, send: Send, clipboard: Clipboard): void {
  let pause = 0;
  const commit = (control: HTMLInputElement) => {
    clearTimeout(pause);
    beingTyped.delete(control);
    send({ ...JSON.parse(control.dataset.send as string), value: valueIn(control) });
  };
  page.addEventListener("click", (event) => {
    const control = (event.target as Element).closest<HTMLElement>("[data-send]");
    if (!control || control.matches(FIELDS)) return;
    if (control.dataset.copies) clipboard.promise(control.dataset.copies);
    const picked = "pick" in control.dataset ? { value: pickedAt(event, control) } : {};
    send({ ...JSON.parse(control.dataset.send as string), ...picked });
  });
  page.addEventListener("input", ({ target }) => {
    const isLines = target instanceof HTMLTextAreaElement;
    if (!(isLines || target instanceof HTMLInputElement) || target.type === "checkbox") return;
    if (isLines) target.rows = target.value.split("\n").length;
    beingTyped.add(target);
    const live = target.dataset.live;
    if (!live) return;
    clearTimeout(pause);
    pause = setTimeout(() => send({ ...JSON.parse(live), value: target.value }), TYPING_PAUSE_MS);
  });
  page.addEventListener("change", ({ target }) => {
    const control = target as HTMLInputElement;
    const isSent = control.type.startsWith("text") && !beingTyped.has(control);
    if (control.dataset.send && !isRedrawing && !isSent) commit(control);
  });
  page.addEventListener("focusout", ({ target }) => {
    // After a move, the browser no longer knows that the text was changed.
    if (!isRedrawing && beingTyped.has(target as Element)) commit(target as HTMLInputElement);
  });
  page.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (key !== "Enter") return;
    if (target instanceof HTMLTextAreaElement) {
      if (event.shiftKey) return event.stopPropagation();
      event.preventDefault();
    }
    if (beingTyped.has(target as Element)) commit(target as HTMLInputElement);
  });
}

/** For the whole widget, whose figures lie outside the page. */
export function wireKeys(root: HTMLElement, send: Send, removed: AbortSignal): void {
  root.tabIndex = -1;
  const onKey = (event: KeyboardEvent) => {
    const command = event.ctrlKey || event.metaKey;
    if (command && event.key.toLowerCase() === "z" && !beingTyped.has(event.target as Element)) {
      event.preventDefault();
      send({ do: event.shiftKey ? "redo" : "undo" });
    }
    if (event.key === "Escape") send({ do: "desk", field: "sketching", value: false });
    moveAmongTabs(event);
    // Otherwise the notebook takes letters and arrows as commands on its cells.
    const isRun = event.key === "Enter" && (command || event.shiftKey);
    if (!isRun && !(event.key === "s" && command)) event.stopPropagation();
  };
  root.addEventListener("keydown", onKey, { signal: removed });
}
