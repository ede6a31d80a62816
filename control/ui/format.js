// Figures as people read them. Each gives a dash for a figure that is absent.

const orDash = (format) => (value) => (value == null ? "–" : format(Number(value)));

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return Number(value.toPrecision(3)) + units[unit];
}

export const count = orDash((value) => scaled(value, 1000, ["", "k", "M", "G", "T", "P", "E"]));
export const rate = orDash((value) => `${count(value < 10 ? value.toFixed(1) : value)}/s`);
export const bytes = orDash((value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]));
export const percent = orDash((share) => `${Math.round(100 * share)}%`);

export const micros = orDash((value) => {
  if (value >= 60e6) return age(value / 1e6);
  return scaled(1000 * value, 1000, [" ns", " µs", " ms", " s"]);
});
export const millis = orDash((value) => (value === 0 ? "0 ms" : micros(1000 * value)));

/** Seconds, in the two largest units. */
export const age = orDash((seconds) => {
  const whole = (unit, within = Infinity) => Math.floor((seconds % within) / unit);
  if (seconds < 60) return `${whole(1)}s`;
  if (seconds < 3600) return `${whole(60)}m ${whole(1, 60)}s`;
  if (seconds < 86400) return `${whole(3600)}h ${whole(60, 3600)}m`;
  return `${whole(86400)}d ${whole(3600, 86400)}h`;
});

export const clock = (seconds) => new Date(1000 * seconds).toTimeString().slice(0, 8);
export const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
