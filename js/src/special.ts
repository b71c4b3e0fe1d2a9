// The functions that Math lacks, to double precision, and those where NumPy's rules differ.

const ROOT_PI = Math.sqrt(Math.PI);
// The series for erf serves below this, and the continued fraction for erfc above it.
const CROSSOVER = 1.5;

/** Abramowitz and Stegun 7.1.6: every term is positive, so nothing cancels. */
function erfSeries(z: number): number {
  let term = z;
  let sum = z;
  for (let n = 3; Math.abs(term) > 1e-17 * Math.abs(sum); n += 2) {
    term *= (2 * z * z) / n;
    sum += term;
  }
  return (2 / ROOT_PI) * Math.exp(-z * z) * sum;
}

/** exp(z²) erfc(z), by the continued fraction of Abramowitz and Stegun 7.1.14. */
function scaledTail(z: number): number {
  let denominator = z;
  for (let n = Math.ceil(12 + 220 / (z * z)); n > 0; n--) denominator = z + n / 2 / denominator;
  return 1 / (ROOT_PI * denominator);
}

export function erfc(z: number): number {
  if (z >= CROSSOVER) return Math.exp(-z * z) * scaledTail(z);
  return z <= -CROSSOVER ? 2 - erfc(-z) : 1 - erfSeries(z);
}

export function erf(z: number): number {
  return Math.abs(z) >= CROSSOVER ? Math.sign(z) * (1 - erfc(Math.abs(z))) : erfSeries(z);
}

export function erfcx(z: number): number {
  return z >= CROSSOVER ? scaledTail(z) : Math.exp(z * z) * erfc(z);
}

export function sinc(z: number): number {
  return z === 0 ? 1 : Math.sin(z) / z;
}

export function sincSlope(z: number): number {
  const series = z * (z * z * (1 / 30 - (z * z) / 840) - 1 / 3);
  return Math.abs(z) < 0.01 ? series : (Math.cos(z) - sinc(z)) / z;
}

export function logerfc(z: number): number {
  return z >= CROSSOVER ? Math.log(scaledTail(z)) - z * z : Math.log1p(-erf(z));
}

export function softplus(z: number): number {
  return Math.max(z, 0) + Math.log1p(Math.exp(-Math.abs(z)));
}

export function exprel(z: number): number {
  if (z === Infinity) return z;
  return z === 0 ? 1 : Math.expm1(z) / z;
}

export function exprelSlope(z: number): number {
  return Math.abs(z) < 1e-4 ? 0.5 + z / 3 + (z * z) / 8 : (Math.exp(z) - exprel(z)) / z;
}

/** C's pow, for which 1 to any power and -1 to an infinite one are 1, not NaN. */
export function pow(base: number, exponent: number): number {
  if (exponent === 2) return base * base;
  return base === 1 || (base === -1 && Math.abs(exponent) === Infinity) ? 1 : base ** exponent;
}
