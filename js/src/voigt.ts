// The Voigt profile and its slopes, as in nlwidgets/formula/voigt.py. Faddeeva's function is by the
// rational expansion of Weideman (1994, SIAM J. Numer. Anal. 31, 1497).

const TERMS = 40;
const L = Math.sqrt(TERMS / Math.SQRT2);
/** In SDs. Beyond it the series in 1/z is exact to a double. */
const FAR = 12;
const FAR_TERMS = 16;

const COEFFICIENTS = Array.from({ length: TERMS }, (_, n) => {
  let sum = 0;
  for (let k = 1 - 2 * TERMS; k < 2 * TERMS; k++) {
    const angle = (k * Math.PI) / (2 * TERMS);
    const t = L * Math.tan(angle / 2);
    sum += Math.exp(-t * t) * (L * L + t * t) * Math.cos((TERMS - n) * angle);
  }
  return sum / (4 * TERMS);
});
/** Of F, F' and F'', highest term first. */
const SERIES = [0, 1, 2].map((order) => {
  const terms = [];
  for (let n = 0, odd = 1; n < FAR_TERMS; odd *= 2 * n++ + 1) {
    terms.unshift(odd * (order > 0 ? 2 * n + 1 : 1) * (order > 1 ? 2 * n + 2 : 1));
  }
  return terms;
});

// One complex number that is worked on in place, so that a drag makes no garbage.
const now = new Float64Array(2);

function timesPlus(re: number, im: number, plusRe = 0, plusIm = 0): void {
  const real = now[0] * re - now[1] * im + plusRe;
  now[1] = now[0] * im + now[1] * re + plusIm;
  now[0] = real;
}

function polynomial(terms: number[], from: number, re: number, im: number): void {
  let real = 0;
  let imaginary = 0;
  for (let n = from; n < terms.length; n++) {
    const next = real * re - imaginary * im + terms[n];
    imaginary = real * im + imaginary * re;
    real = next;
  }
  now[0] = real;
  now[1] = imaginary;
}

function faddeeva(x: number, y: number): void {
  const size = (L + y) * (L + y) + x * x;
  const re = (L + y) / size;
  const im = x / size;
  polynomial(COEFFICIENTS, 0, 2 * L * re - 1, 2 * L * im);
  timesPlus(2 * re, 2 * im, 1 / Math.sqrt(Math.PI));
  timesPlus(re, im);
}

/** Leaves F, F' or F'' in `now`. */
function derivative(order: number, u: number, s: number, g: number): Float64Array {
  const size = u * u + g * g;
  if (!(s >= 0 && g >= 0 && s + g < Infinity)) return now.fill(NaN);
  if (!(size < FAR * FAR * s * s)) {
    const re = u / size;
    const im = -g / size;
    const from = size > 1600 * s * s ? FAR_TERMS - 7 : 0;
    polynomial(SERIES[order], from, s * s * (re * re - im * im), 2 * s * s * re * im);
    timesPlus(0, (order === 1 ? -1 : 1) / Math.PI);
    for (let n = 0; n <= order; n++) timesPlus(re, im);
    return now;
  }
  faddeeva(u / (Math.SQRT2 * s), g / (Math.SQRT2 * s));
  timesPlus(1 / (Math.sqrt(2 * Math.PI) * s), 0);
  const [re, im, by] = [now[0], now[1], -1 / (s * s)];
  if (order > 0) timesPlus(by * u, by * g, 0, -by / Math.PI);
  if (order > 1) timesPlus(by * u, by * g, by * re, by * im);
  return now;
}

export const VOIGT: Record<string, (u: number, s: number, g: number) => number> = {
  voigt_profile: (u, s, g) => derivative(0, u, s, g)[0],
  voigt_u_slope: (u, s, g) => derivative(1, u, s, g)[0],
  voigt_s_slope: (u, s, g) => s * derivative(2, u, s, g)[0],
  voigt_g_slope: (u, s, g) => -derivative(1, u, s, g)[1],
};
