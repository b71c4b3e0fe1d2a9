// Answers the jobs of browser_maths.py, a line of JSON each, with the widget's own code.

import { createInterface } from "node:readline";
import { curveAt, Dragger, handlePositions } from "../js/src/drag";
import { evaluate } from "../js/src/evaluate";

let dragger;

function scale([low, high], kind, from, to) {
  const straight = kind === "log" ? Math.log : (value) => value;
  const length = straight(high) - straight(low);
  return (value) => from + ((straight(value) - straight(low)) / length) * (to - from);
}

/** Press a handle, move by each offset in turn (in pixels from the press), and release. */
function gesture(description, values, index, scales, offsets) {
  const where = (at) => {
    const { x, y } = handlePositions(description, at)[index];
    return { x: scales.x(x), y: scales.y(y) };
  };
  const pressed = where(values);
  const move = dragger.start(description, values, index, scales);
  const moved = offsets.map(([dx, dy]) => move({ x: pressed.x + dx, y: pressed.y + dy })).at(-1);
  const released = where(moved);
  return { values: moved, travel: [released.x - pressed.x, released.y - pressed.y] };
}

const JOBS = {
  evaluate: ({ program, params, variables }) =>
    evaluate(program, params, variables).map((output) => [...output]),
  curve: ({ description, values, xs }) => [...curveAt(description, values, xs)],
  positions: ({ description, values }) => handlePositions(description, values),
  drag({ description, values, index, offsets, view, resume }) {
    if (!resume) dragger = new Dragger();
    const x = scale(view.x_range, view.x_scale, 0, 600);
    const y = scale(view.y_range, view.y_scale, 400, 0);
    return gesture(description, values, index, { x, y }, offsets);
  },
};

// JSON has no NaN or infinity, so they travel as text.
const written = (_, value) =>
  typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
const read = (_, value) => (["NaN", "Infinity", "-Infinity"].includes(value) ? +value : value);

for await (const line of createInterface({ input: process.stdin })) {
  const [job, input] = JSON.parse(line, read);
  console.log(JSON.stringify(JOBS[job](input), written));
}
