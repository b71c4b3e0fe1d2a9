// Small helpers for drawing in SVG.

import type { Point } from "./description";

type Attributes = Record<string, string | number>;

export function set(element: Element, attributes: Attributes): void {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
}

export function add<Name extends keyof SVGElementTagNameMap>(
  parent: Element,
  name: Name,
  attributes: Attributes = {},
): SVGElementTagNameMap[Name] {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  set(element, attributes);
  return parent.appendChild(element);
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(Math.max(value, low), high);
}

const FAR_OFF = 1e5;

/** A line through the points, broken wherever one is undefined. */
export function polyline(points: Point[]): string {
  let path = "";
  let pen = "M";
  for (const { x, y } of points) {
    const defined = Number.isFinite(x) && Number.isFinite(y);
    if (defined) path += `${pen}${x.toFixed(2)},${clamp(y, -FAR_OFF, FAR_OFF).toFixed(2)}`;
    pen = defined ? "L" : "M";
  }
  return path;
}

export function pointerIn(svg: SVGSVGElement, event: MouseEvent): Point {
  const onScreen = new DOMPoint(event.clientX, event.clientY);
  const { x, y } = onScreen.matrixTransform(svg.getScreenCTM()?.inverse());
  return { x, y };
}

export function html<Name extends keyof HTMLElementTagNameMap>(
  parent: Element,
  name: Name,
  className: string,
  text = "",
): HTMLElementTagNameMap[Name] {
  const element = Object.assign(document.createElement(name), { className, textContent: text });
  return parent.appendChild(element);
}
