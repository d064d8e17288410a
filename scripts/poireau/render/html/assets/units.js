// Sizes and times as text, and round values of each for an axis.
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
// Each has its name, its seconds, and the multiples of it that make a round step.
const TIME_UNITS = [
  ["µs", 1e-6, [1, 2, 5, 10, 20, 50, 100, 200, 500]],
  ["ms", 1e-3, [1, 2, 5, 10, 20, 50, 100, 200]],
  ["s", 1, [0.5, 1, 2, 5, 10, 15, 30]],
  ["min", 60, [1, 2, 5, 10, 15, 30]],
  ["h", 3600, [1, 2, 3, 6, 12]],
  ["days", 86400, [1, 2, 5, 10, 20, 50, 100]],
];

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part, whole) => `${(100 * part / (whole || 1)).toFixed(1)}%`;

function size(bytes) {
  let power = 0;
  for (; bytes >= 999.5 && power < SIZE_UNITS.length - 1; power++) bytes /= 1024;
  return `${bytes.toFixed(power && bytes < 9.95 ? 1 : 0)} ${SIZE_UNITS[power]}`;
}

function duration(seconds) {
  const [name, unit] = TIME_UNITS.findLast(([, each]) => seconds >= (each > 1 ? 2 * each : each)) ?? TIME_UNITS[0];
  return `${Number((seconds / unit).toFixed(seconds < 9.95 * unit ? 1 : 0))} ${name}`;
}

function multiples(step, count, unit, name) {
  return Array.from({ length: count + 1 }, (_, n) =>
    ({ value: n * step * unit, text: n ? `${Number((n * step).toPrecision(6))} ${name}` : "0" }));
}

// From 0 to the first round size that is no less than `highest`, in at most `most` steps.
function sizeTicks(highest, most) {
  highest = Math.max(highest, most);
  const power = Math.min(Math.floor(Math.log2(highest) / 10), SIZE_UNITS.length - 1);
  const unit = 1024 ** power, least = highest / unit / most;
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((each) => each * decade >= least);
  return multiples(step, Math.ceil(highest / unit / step), unit, SIZE_UNITS[power]);
}

const shareTicks = (_, most) => (most < 5 ? [0, 0.5, 1] : [0, 0.25, 0.5, 0.75, 1]).map((value) => ({ value, text: `${100 * value}%` }));

// From 0 up to `seconds`, in at most `most` steps.
function timeTicks(seconds, most) {
  for (const [name, unit, steps] of TIME_UNITS)
    for (const step of steps)
      if (seconds < step * unit * (most + 1)) return multiples(step, Math.floor(seconds / step / unit), unit, name);
  return multiples(0, 0, 0, "");
}
