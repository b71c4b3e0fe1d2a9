// Answers the jobs of browser_maths.py, a line of JSON each, with the widget's own code.

import { createInterface } from "node:readline";
import { curveAt, handlePositions } from "../js/src/description";
import { Dragger } from "../js/src/drag";
import { evaluate } from "../js/src/evaluate";

let dragger;

function scale([low, high], kind, from, to) {
  const [straight, back] = kind === "log" ? [Math.log, Math.exp] : [Number, Number];
  const perPixel = (straight(high) - straight(low)) / (to - from);
  return {
    pixel: (value) => from + (straight(value) - straight(low)) / perPixel,
    value: (pixel) => back(straight(low) + (pixel - from) * perPixel),
    length: Math.abs(to - from),
  };
}

const shapeOf = (description) => (values, xs) => curveAt(description, values, xs);

/**
 * Press a handle, or the curve at a point, move by each offset in turn (in pixels from the press),
 * and release. With `resume`, the handles are where the last gesture left them.
 */
function gesture({ description, values, held, offsets, view, resume }) {
  if (!resume) dragger = new Dragger();
  const x = scale(view.x_range, view.x_scale, 0, 600);
  const y = scale(view.y_range, view.y_scale, 400, 0);
  const chart = { x, y, shape: shapeOf(description) };
  const where = (moved) => {
    const place = handlePositions(moved.description, moved.values, chart.shape)[held];
    return place ? { x: x.pixel(place.x), y: y.pixel(place.y) } : held;
  };
  const shown = dragger.keep(description, values, chart, () => true);
  const pressed = where({ description: shown, values });
  const drag = dragger.start(shown, values, held, chart);
  return offsets.map(([dx, dy]) => {
    const moved = dragger.moveTo(drag, { x: pressed.x + dx, y: pressed.y + dy });
    const { x: across, y: down } = where(moved);
    const travel = [across - pressed.x, down - pressed.y];
    return { values: moved.values, travel, limit: moved.limit ?? null };
  });
}

const JOBS = {
  evaluate: ({ program, params, variables }) =>
    evaluate(program, params, variables).map((output) => [...output]),
  curve: ({ description, values, xs }) => [...curveAt(description, values, xs)],
  positions: ({ description, values }) => handlePositions(description, values, shapeOf(description)),
  drag: gesture,
};

// JSON has no NaN or infinity, so they travel as text.
const written = (_, value) =>
  typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
const read = (_, value) => (["NaN", "Infinity", "-Infinity"].includes(value) ? +value : value);

for await (const line of createInterface({ input: process.stdin })) {
  const [job, input] = JSON.parse(line, read);
  console.log(JSON.stringify(JOBS[job](input), written));
}
