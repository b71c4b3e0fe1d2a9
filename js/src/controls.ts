// Shows the markup that Python draws, and sends the edit that a used control names.
import { Idiomorph } from "idiomorph";
import type { Message } from "./host";

const TYPING_PAUSE_MS = 200;
const beingTyped = new WeakSet<Element>();

/** Update in place, so that focus, scrolling and half-typed text survive. */
export function show(region: HTMLElement, markup: string): void {
  Idiomorph.morph(region, markup, {
    morphStyle: "innerHTML",
    callbacks: {
      beforeAttributeUpdated: (name: string, element: Element) =>
        !(name === "value" && beingTyped.has(element)),
    },
  });
}

/** Shrink a long equation until it fits its panel; past a point it scrolls instead. */
export function fitEquation(panel: HTMLElement): void {
  const equation = panel.querySelector<HTMLElement>(".nl-equation");
  if (!equation?.clientWidth) return;
  panel.style.setProperty("--nl-shrink", "1");
  const share = equation.clientWidth / equation.scrollWidth;
  if (share < 1) panel.style.setProperty("--nl-shrink", `${Math.max(0.97 * share, 0.6)}`);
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

export function wireControls(page: HTMLElement, send: (message: Message) => void): void {
  let pause = 0;
  page.addEventListener("click", (event) => {
    const control = (event.target as Element).closest<HTMLElement>("[data-send]");
    if (!control || control.matches("input, select")) return;
    const picked = "pick" in control.dataset ? { value: pickedAt(event, control) } : {};
    send({ ...JSON.parse(control.dataset.send as string), ...picked });
  });
  page.addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement) || target.type === "checkbox") return;
    beingTyped.add(target);
    const live = target.dataset.live;
    if (!live) return;
    clearTimeout(pause);
    pause = setTimeout(() => send({ ...JSON.parse(live), value: target.value }), TYPING_PAUSE_MS);
  });
  page.addEventListener("change", ({ target }) => {
    const control = target as HTMLInputElement;
    if (!control.dataset.send) return;
    clearTimeout(pause);
    beingTyped.delete(control);
    send({ ...JSON.parse(control.dataset.send), value: valueIn(control) });
  });
  page.addEventListener("focusout", ({ target }) => beingTyped.delete(target as Element));
  page.addEventListener("keydown", (event) => {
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
  });
}
