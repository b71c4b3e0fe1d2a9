// Numbers and dates as text, as nlwidgets.workbench.numbers writes them.
import type { Axis } from "./scene";

const DAY_MS = 86_400_000;

/** With no trailing zeros before the exponent. */
function withExponent(value: number, digits: number): string {
  return value.toExponential(digits - 1).replace(/\.?0*e/, "e");
}

/** A number for reading: four significant digits, or all those before the point. */
export function readable(value: number): string {
  if (!Number.isFinite(value)) return "undefined";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e12)) return withExponent(value, 4);
  const digits = size < 1e3 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en-US", digits);
}

/** A number as it would be typed, to within `resolution`. */
export function toResolution(value: number, resolution = Infinity): string {
  if (!Number.isFinite(value) || value === 0) return readable(value);
  const power = Math.floor(Math.log10(Math.abs(value)));
  const wanted = power - Math.floor(Math.log10(resolution)) + 1;
  const digits = Math.min(Math.max(4, wanted, power < 12 ? power + 1 : 0), 15);
  if (power < -4 || power >= 15) return withExponent(value, digits);
  return `${Number(value.toPrecision(digits))}`;
}

export function dateText(days: number, { epoch, zone }: Axis, resolution: number): string {
  const step = [DAY_MS, 60_000].find((ms) => ms <= resolution * DAY_MS) ?? 1000;
  const instant = new Date((epoch ?? 0) + days * DAY_MS + step / 2);
  if (Number.isNaN(instant.getTime())) return `${days}`;
  // Swedish puts the year first and counts 24 hours.
  const text = instant.toLocaleString("sv-SE", { timeZone: zone ?? "UTC" });
  const kept = step === DAY_MS ? 10 : step === 60_000 ? 16 : 19;
  return text
    .slice(0, kept)
    .replace(/(:\d\d):00$/, "$1")
    .replace(/ 00:00$/, "");
}

/** A row's own value, in full. */
export function valueText(axis: Axis, value: number): string {
  if (axis.epoch !== null) return dateText(value, axis, 0);
  const span = axis.log
    ? Math.abs(value) * Math.min(axis.high - axis.low, 1)
    : axis.high - axis.low;
  return toResolution(value, span / 10_000);
}
