// The gamma, Bessel and Lambert functions, to double precision. Equations are numbered as in
// NIST's Digital Library of Mathematical Functions.

// Bernoulli numbers B2 to B14.
const BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6];
// From these arguments on, the asymptotic series are exact to a double.
const STIRLING_FROM = 12;
const HANKEL_FROM = 25;
const NODES = 32;

/** How far z lies from the nearest whole number, times pi. */
const turn = (z: number) => Math.PI * (z - Math.round(z));

/** log |gamma(z)|: reflection 5.5.3, recurrence 5.5.1 and Stirling's series 5.11.1. */
export function gammaln(z: number): number {
  if (!Number.isFinite(z)) return z;
  if (z === 1 || z === 2) return 0;
  if (z <= 0) return Math.log(Math.PI / Math.abs(Math.sin(turn(z)))) - gammaln(1 - z);
  let product = 1;
  for (; z < STIRLING_FROM; z++) product *= z;
  const tail = BERNOULLI.reduce(
    (sum, b, k) => sum + b / ((2 * k + 2) * (2 * k + 1) * z ** (2 * k + 1)),
    0,
  );
  return (z - 0.5) * Math.log(z) - z + Math.log(2 * Math.PI) / 2 + tail - Math.log(product);
}

/** The slope of `gammaln`: 5.5.4, 5.5.2 and 5.11.2. */
export function digamma(z: number): number {
  if (z < 0) return turn(z) === 0 ? NaN : digamma(1 - z) - Math.PI / Math.tan(turn(z));
  let steps = 0;
  for (; z < STIRLING_FROM; z++) steps += 1 / z;
  const tail = BERNOULLI.reduce((sum, b, k) => sum + b / ((2 * k + 2) * z ** (2 * k + 2)), 0);
  return Math.log(z) - 0.5 / z - tail - steps;
}

/** Bessel's integral 10.9.2 by the midpoint rule, or far out Hankel's expansion 10.17.3. */
export function besselj(order: 0 | 1, z: number): number {
  if (z < 0) return (order ? -1 : 1) * besselj(order, -z);
  let sum = 0;
  if (z < HANKEL_FROM) {
    for (let k = 0.5; k < NODES; k++) {
      const sine = Math.sin((Math.PI * k) / NODES);
      sum += order ? sine * Math.sin(z * sine) : Math.cos(z * sine);
    }
    return sum / NODES;
  }
  for (let k = 0, term = 1; k < 20; k++) {
    sum += term * Math.cos(z + Math.PI * (k / 2 - order / 2 - 0.25));
    term *= (4 * order - (2 * k + 1) ** 2) / (8 * (k + 1) * z);
  }
  return sum * Math.sqrt(2 / (Math.PI * z));
}

/** The principal solution of w exp(w) = z, by Halley's method. */
export function lambertw(z: number): number {
  if (z === Infinity) return z;
  let w = z < -0.25 ? Math.sqrt(2 * (Math.E * z + 1)) - 1 : Math.log1p(z);
  if (z > 3) w -= Math.log(w);
  for (let step = 0; step < 6 && w > -1; step++) {
    const misfit = w - z * Math.exp(-w);
    w -= misfit / (w + 1 - ((w + 2) * misfit) / (2 * w + 2));
  }
  return w;
}
