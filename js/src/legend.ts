// The key of a series in the legend: its dashes and its symbol, so that colour is never all there is.
import { add } from "./svg";

/** As in nlwidgets/widget/marks.py. */
const SYMBOLS = [
  "M-4,0a4,4 0 1,0 8,0a4,4 0 1,0-8,0",
  "M-3.5,-3.5h7v7h-7z",
  "M0,-5l5,8.5h-10z",
  "M0,-6l3.5,6l-3.5,6l-3.5,-6z",
  "M-1.5,-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
  "M0,5l5,-8.5h-10z",
  "M-2,0a2,6 0 1,0 4,0a2,6 0 1,0-4,0",
  "M-4.5,-3l1.5,-1.5l3,3l3,-3l1.5,1.5l-3,3l3,3l-1.5,1.5l-3,-3l-3,3l-1.5,-1.5l3,-3z",
];

export function markSeries(key: HTMLElement, color: string, kind: string): void {
  const series = /group-(\d+)/.exec(color)?.[1];
  if (!series || (kind !== "dot" && kind !== "line")) return;
  const svg = add(key, "svg", { viewBox: "-20 -6 54 12", "aria-hidden": "true" });
  const start = kind === "dot" ? -4 : -20;
  add(svg, "path", {
    d: `M${start},0H34`,
    style: `stroke: ${color}; stroke-dasharray: var(--nl-dashes-${series})`,
  });
  if (kind === "dot") add(svg, "path", { d: SYMBOLS[Number(series)], transform: "translate(-14)" });
  key.prepend(svg);
}
