// Puts each handle's label beside it, where it covers no handle and no other label.
import type { Point } from "./description";
import type { Frame } from "./scene";
import { set } from "./svg";

type Box = { left: number; top: number; right: number; bottom: number };

// Text is not measured, which would force a layout on every move of a drag.
const CHARACTER_PIXELS = 8;
const LINE_PIXELS = 14;
const KNOB_PIXELS = 10;
const BESIDE_PIXELS = 13;
/** Baselines below the handle's middle, in order of preference. */
const DROPS = [-8, 20, 5, -23, 35, -38, 50];

const overlap = (a: Box, b: Box) =>
  Math.max(Math.min(a.right, b.right) - Math.max(a.left, b.left), 0) *
  Math.max(Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top), 0);

export type Labelled = { label: SVGTextElement; spot: Point; frame: Frame };

export function placeLabels(handles: Labelled[]): void {
  const taken: Box[] = handles.map(({ spot: { x, y } }) => ({
    left: x - KNOB_PIXELS,
    right: x + KNOB_PIXELS,
    top: y - KNOB_PIXELS,
    bottom: y + KNOB_PIXELS,
  }));
  handles.forEach(({ label, spot: { x, y }, frame }) => {
    const room = { ...frame, top: frame.top - 4, bottom: frame.bottom + LINE_PIXELS };
    const width = CHARACTER_PIXELS * label.textContent.length;
    const places = DROPS.flatMap((drop) =>
      [x - BESIDE_PIXELS - width, x + BESIDE_PIXELS].map((left) => {
        const box = { left, right: left + width, top: y + drop - 11, bottom: y + drop + 3 };
        const outside = overlap(box, box) - overlap(box, room);
        const covered = taken.reduce((sum, other) => sum + overlap(box, other), outside);
        return { box, baseline: y + drop, covered: Math.round(covered) };
      }),
    );
    const { box, baseline } = places.reduce((best, one) =>
      one.covered < best.covered ? one : best,
    );
    const isLeft = box.left < x;
    set(label, { x: isLeft ? box.right : box.left, y: baseline });
    set(label, { "text-anchor": isLeft ? "end" : "start" });
    taken.push(box);
  });
}
