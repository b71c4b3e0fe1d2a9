// Small dense least squares, for the steps of a drag.

/** A wish that `slopes · step` equal `change`. */
export type Row = { slopes: number[]; change: number };

export const dot = (a: number[], b: number[]) => a.reduce((sum, value, i) => sum + value * b[i], 0);

/** Many times quicker than Math.hypot, and pixels are far from overflow. */
export const norm = (a: number[]) => Math.sqrt(dot(a, a));

/** The best step, by Givens rotations. `damping` holds each of its elements towards zero. */
export function leastSquares(rows: Row[], damping: number[]): number[] {
  const size = damping.length;
  const upper = damping.map((value, i) =>
    Array.from({ length: size + 1 }, (_, j) => (i === j ? value : 0)),
  );
  for (const { slopes, change } of rows) {
    const row = [...slopes, change];
    for (let i = 0; i < size; i++) {
      if (row[i] === 0) continue;
      const length = Math.sqrt(upper[i][i] * upper[i][i] + row[i] * row[i]);
      const cos = upper[i][i] / length;
      const sin = row[i] / length;
      for (let j = i; j <= size; j++) {
        const above = upper[i][j];
        upper[i][j] = cos * above + sin * row[j];
        row[j] = cos * row[j] - sin * above;
      }
    }
  }
  const step = damping.map(() => 0);
  for (let i = size - 1; i >= 0; i--) {
    step[i] = upper[i][i] === 0 ? 0 : (upper[i][size] - dot(step, upper[i])) / upper[i][i];
  }
  return step;
}
