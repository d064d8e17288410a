// Draws bytes against time, with the values under the pointer. charts.py says what to draw.
const PLOT = { height: 230, left: 66, right: 18, top: 10, bottom: 42 };
const COLOURS = 8, DASHES = ["none", "8 5", "2 5"], NEAR_PIXELS = 10;
const plots = new WeakMap();

function colourOf({ colour }) {
  if (colour === null) return "var(--ink)";
  return colour < COLOURS ? `var(--s${colour})` : `hsl(${colour * 137.5} 55% 50%)`;
}

function seriesEntry(series) {
  const entry = legendEntry(series.style + (series.dashes ? " dashed" : ""), fitted(series.name));
  entry.firstChild.style.color = colourOf(series);
  return entry;
}

// drawPlots fills it in, once it is in the page and so has a width.
function plot(key, spec) {
  const area = keyed(key, element("div", "plot"));
  area.tabIndex = 0;
  plots.set(area, { spec, width: 0 });
  const entries = spec.series.map(seriesEntry);
  return element("div", "", area, ...(entries.length > 1 ? [element("p", "legend", ...entries)] : []));
}

function scales(spec, width) {
  let first = 0, last = 0, highest = 0;
  for (const [seconds, bytes] of spec.series.flatMap((series) => series.points)) {
    first = Math.min(first, seconds);
    last = Math.max(last, seconds);
    highest = Math.max(highest, bytes);
  }
  const span = last - first || 1, across = width - PLOT.left - PLOT.right, floor = PLOT.height - PLOT.bottom;
  const sizes = sizeTicks(highest, 5), sign = first < 0 ? -1 : 1;
  return {
    floor, sizes, sign,
    times: (spec.isShare ? shareTicks : timeTicks)(span, Math.max(2, Math.floor(across / 80))),
    x: (seconds) => PLOT.left + (seconds - first) / span * across,
    y: (bytes) => floor - bytes / sizes.at(-1).value * (floor - PLOT.top),
  };
}

function axes({ x, y, floor, sizes, times, sign }, title, width) {
  const right = width - PLOT.right;
  return [
    ...sizes.flatMap(({ value, text }) => [
      svg("line", { x1: PLOT.left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { class: "size", x: PLOT.left - 8, y: y(value) + 4 }, text),
    ]),
    ...times.flatMap(({ value, text }) => [
      svg("line", { x1: x(sign * value), x2: x(sign * value), y1: floor, y2: floor + 5 }),
      svg("text", { class: "time", x: x(sign * value), y: floor + 18 }, text),
    ]),
    svg("text", { class: "axis", x: (PLOT.left + right) / 2, y: PLOT.height - 5 }, title),
  ];
}

function curve(series, { x, y, floor }) {
  const points = series.points.map(([seconds, bytes]) => `${x(seconds).toFixed(1)} ${y(bytes).toFixed(1)}`);
  let d = series.style === "dots" ? points.map((point) => `M${point}h0`).join("") : `M${points.join("L")}`;
  if (series.style === "area") d += `V${floor}H${x(series.points[0][0])}z`;
  const dashes = DASHES[series.dashes % DASHES.length] ?? "none";
  return svg("path", { d, class: series.style, style: `color:${colourOf(series)}`, "stroke-dasharray": dashes });
}

function showValues(area, spec, { x, sign }, left) {
  const nearest = (series, to) =>
    series.points.reduce((best, point) => Math.abs(x(point[0]) - to) < Math.abs(x(best[0]) - to) ? point : best);
  const [seconds] = nearest({ points: spec.series.map((series) => nearest(series, left)) }, left);
  const values = spec.series.flatMap((series) => {
    const [when, bytes] = nearest(series, x(seconds));
    const spans = series.style !== "dots" && series.points[0][0] <= seconds && seconds <= series.points.at(-1)[0];
    if (!spans && Math.abs(x(when) - x(seconds)) > NEAR_PIXELS) return [];
    return element("p", "", seriesEntry(series), element("b", "", size(bytes)));
  });
  const when = spec.isShare ? percent(seconds, 1) : seconds ? duration(Math.abs(seconds)) + (sign < 0 ? " before" : "") : "0";
  const tip = element("div", "tip", element("p", "faint", when), ...values), rule = element("div", "rule");
  rule.style.cssText = `left:${x(seconds)}px;top:${PLOT.top}px;bottom:${PLOT.bottom}px`;
  tip.role = "status";
  area.replaceChildren(area.firstChild, rule, tip);
  const fits = x(seconds) + 12 + tip.offsetWidth < area.clientWidth;
  tip.style.left = `${fits ? x(seconds) + 12 : Math.max(x(seconds) - 12 - tip.offsetWidth, 0)}px`;
}

let pointer = null; // so that a refresh under a resting pointer keeps its values
addEventListener("pointermove", (event) => { pointer = [event.clientX, event.clientY]; });

function drawPlot(area, spec, width) {
  const scale = scales(spec, width), curves = spec.series.map((series) => curve(series, scale));
  const attributes = { width, height: PLOT.height, role: "img", "aria-label": spec.title };
  area.replaceChildren(svg("svg", attributes, ...axes(scale, spec.axis, width), ...curves));
  curves.forEach((path) => path.classList.contains("area") && area.firstChild.prepend(path));
  let left = width;
  const show = (to) => showValues(area, spec, scale, left = Math.min(Math.max(to, PLOT.left), width - PLOT.right));
  area.onpointermove = (event) => show(event.clientX - area.getBoundingClientRect().left);
  area.onpointerleave = area.onblur = () => area.replaceChildren(area.firstChild);
  area.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) show(left + step * width / 40);
  };
  if (pointer && area.contains(document.elementFromPoint(...pointer))) area.onpointermove({ clientX: pointer[0] });
}

function drawPlots() {
  for (const area of document.querySelectorAll(".plot")) {
    const known = plots.get(area);
    if (known.width !== area.clientWidth) drawPlot(area, known.spec, known.width = area.clientWidth);
  }
}

function sparkline(points) {
  const width = 96, height = 26, first = points[0][0] || -1;
  const highest = points.reduce((most, [, bytes]) => Math.max(most, bytes), 1);
  const path = points.map(([seconds, bytes]) => `${width * (1 - seconds / first)} ${height - 1 - (height - 3) * bytes / highest}`);
  return svg("svg", { class: "spark", width, height, "aria-hidden": true },
    svg("path", { class: "area", d: `M${path.join("L")}V${height}H0z` }),
    svg("path", { class: "line", d: `M${path.join("L")}` }));
}
