// Each residual as a square, so that least squares is seen to be the least total area.
import type { Frame } from "./scene";

const LONGEST_SIDE = 5000;

/** The squares lie towards the middle of the chart, where there is room for them. */
export function squaresPath(frame: Frame, xs: number[], ys: number[], residuals: number[]): string {
  let path = "";
  residuals.forEach((residual, row) => {
    const [x, y] = [frame.x.pixel(xs[row]), frame.y.pixel(ys[row])];
    const rise = frame.y.pixel(ys[row] - residual) - y;
    if (!(Math.abs(rise) < LONGEST_SIDE && Number.isFinite(x))) return;
    const across = Math.abs(rise) * (x < (frame.left + frame.right) / 2 ? 1 : -1);
    // All are traced the same way round, or those that overlap would cancel.
    const [left, top] = [Math.min(x, x + across), Math.min(y, y + rise)];
    const side = Math.abs(rise).toFixed(1);
    path += `M${left.toFixed(1)},${top.toFixed(1)}h${side}v${side}h-${side}z`;
  });
  return path;
}
