// Runs the straight-line programs that nlwidgets.formula.evaluate.to_json writes.

import { besselj, digamma, gammaln, lambertw } from "./higherFunctions";
import {
  erf,
  erfc,
  erfcx,
  exprel,
  exprelSlope,
  logerfc,
  pow,
  sinc,
  sincSlope,
  softplus,
} from "./special";
import { VOIGT } from "./voigt";

/** A step is `[leaf kind, value]` or `[operation, ...earlier steps]`. */
export type Program = { steps: (string | number)[][]; outputs: number[] };
export type Values = Record<string, number>;

type Operation = (a: number, b: number, c: number) => number;

const unlessNaN = (value: number) => (Number.isNaN(value) ? 0 : value);

const OPERATIONS: Record<string, Operation> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  pow,
  neg: (a) => -a,
  lt: (a, b) => Number(a < b),
  le: (a, b) => Number(a <= b),
  gt: (a, b) => Number(a > b),
  ge: (a, b) => Number(a >= b),
  eq: (a, b) => Number(a === b),
  ne: (a, b) => Number(a !== b),
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  where: (condition, a, b) => (condition !== 0 ? a : b),
  exp: Math.exp,
  log: Math.log,
  log10: Math.log10,
  log2: Math.log2,
  log1p: Math.log1p,
  expm1: Math.expm1,
  sqrt: Math.sqrt,
  abs: Math.abs,
  sin: Math.sin,
  cos: Math.cos,
  tan: Math.tan,
  arctan: Math.atan,
  sinh: Math.sinh,
  cosh: Math.cosh,
  tanh: Math.tanh,
  erf,
  erfc,
  erfcx,
  logerfc,
  gammaln,
  digamma,
  lambertw,
  besselj0: (a) => besselj(0, a),
  besselj1: (a) => besselj(1, a),
  expit: (a) => 1 / (1 + Math.exp(-a)),
  arcsin: Math.asin,
  arccos: Math.acos,
  sinc,
  sinc_slope: sincSlope,
  normcdf: (a) => erfc(-a * Math.SQRT1_2) / 2,
  softplus,
  exprel,
  exprel_slope: exprelSlope,
  ...VOIGT,
  sign: Math.sign,
  add_slopes: (a, b) => unlessNaN(a) + unlessNaN(b),
};

/** One number for all rows, or a number for each. */
type Register = number | ArrayLike<number>;

function run(operation: Operation, a: Register, b: Register, c: Register, rows: number): Register {
  if (typeof a === "number" && typeof b === "number" && typeof c === "number") {
    return operation(a, b, c);
  }
  // A typed array is slow to make, and a drag makes thousands of short ones.
  const result = rows < 200 ? new Array<number>(rows) : new Float64Array(rows);
  for (let row = 0; row < rows; row++) {
    result[row] = operation(
      typeof a === "number" ? a : a[row],
      typeof b === "number" ? b : b[row],
      typeof c === "number" ? c : c[row],
    );
  }
  return result;
}

/** For each set of rows, its last run. When one peak of many is dragged, the rest are reused. */
const latest = new WeakMap<object, { program: Program; registers: Register[] }>();

function outputsOf(
  program: Program,
  params: Values,
  variables: Record<string, Register>,
  rows: number,
): Register[] {
  const registers: Register[] = [];
  const at = (step?: string | number) => (step === undefined ? 0 : registers[step as number]);
  const last = rows > 1 ? latest.get(variables) : undefined;
  const before = last?.program === program ? last.registers : undefined;
  const isSame = (step?: string | number) =>
    step === undefined || registers[step as number] === before?.[step as number];
  for (const [op, a, b, c] of program.steps) {
    if (op === "num") registers.push(a as number);
    else if (op === "param") registers.push(params[a] ?? NaN);
    else if (op === "var") registers.push(variables[a] ?? NaN);
    else if (before && isSame(a) && isSame(b) && isSame(c))
      registers.push(before[registers.length]);
    else registers.push(run(OPERATIONS[op], at(a), at(b), at(c), rows));
  }
  if (rows > 1) latest.set(variables, { program, registers });
  return program.outputs.map(at);
}

/** Each output, with an element per row of the variables. Undefined values are NaN. */
export function evaluate(
  program: Program,
  params: Values,
  variables: Record<string, Register> = {},
): Float64Array[] {
  const rows = Object.values(variables).find((value) => typeof value !== "number")?.length ?? 1;
  return outputsOf(program, params, variables, rows).map((output) =>
    typeof output === "number" ? new Float64Array(rows).fill(output) : new Float64Array(output),
  );
}

/** The outputs of a program that has no variables. */
export function evaluateScalars(program: Program, params: Values): number[] {
  return outputsOf(program, params, {}, 1) as number[];
}

/** A program for some of the outputs alone. */
export function pruned({ steps, outputs }: Program, wanted: number[]): Program {
  const kept: Program["steps"] = [];
  const places = new Map<number, number>();
  const keep = (at: number): number => {
    if (!places.has(at)) {
      const [op, ...inputs] = steps[at];
      const step = op in OPERATIONS ? [op, ...(inputs as number[]).map(keep)] : steps[at];
      places.set(at, kept.push(step) - 1);
    }
    return places.get(at) as number;
  };
  return { outputs: wanted.map((output) => keep(outputs[output])), steps: kept };
}
