// Draws the flame graph and the table of sites. Names only ever reach the page as textContent.
"use strict";
const byId = (id) => document.getElementById(id);
const { frames, sites } = JSON.parse(byId("data").textContent);
const ROW = 22, PAGE = 50, NARROWEST = 0.002;
const total = sites.reduce((sum, site) => sum + site.bytes, 0);
const searchable = frames.map((frame) => frame.join(" ").toLowerCase());
const state = { focus: null, matches: null, sort: "bytes", descending: true, rows: PAGE };

function element(name, text, className) {
  const made = document.createElement(name);
  if (text) made.textContent = text;
  if (className) made.className = className;
  return made;
}

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let power = 0;
  for (; bytes >= 999.5 && power < units.length - 1; power++) bytes /= 1024;
  return `${bytes.toFixed(power && bytes < 9.95 ? 1 : 0)} ${units[power]}`;
}

const share = (bytes) => `${size(bytes)}, ${(100 * bytes / (total || 1)).toFixed(1)}%`;
const label = (index) => frames[index][0] + (frames[index][1] ? ` (${frames[index][1]})` : "");
const found = () => sites.filter((site) => !state.matches || site.frames.some((i) => state.matches[i]));

// A node's children are worked out when it is first drawn, so large profiles open at once.
function node(name, parent, depth) {
  return { name, parent, depth, bytes: 0, growing: 0, sites: [], frames: new Set(), children: null };
}

function addSite(to, site) {
  to.sites.push(site);
  to.bytes += site.bytes;
  to.growing += site.growing ? site.bytes : 0;
}

function children(parent) {
  if (parent.children) return parent.children;
  const byName = new Map(), inverted = byId("invert").checked;
  for (const site of parent.sites) {
    const index = site.frames[inverted ? parent.depth : site.frames.length - 1 - parent.depth];
    if (index === undefined) continue;
    const name = frames[index][0];
    if (!byName.has(name)) byName.set(name, node(name, parent, parent.depth + 1));
    addSite(byName.get(name), site);
    byName.get(name).frames.add(index);
  }
  parent.children = [...byName.values()].sort((a, b) => b.bytes - a.bytes);
  return parent.children;
}

function box(shown, left, width) {
  const made = element("div", shown.name);
  made.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${shown.depth * ROW}px;` +
    `--share:${Math.round(100 * shown.growing / (shown.bytes || 1))}%`;
  made.classList.toggle("match", !!state.matches && [...shown.frames].some((i) => state.matches[i]));
  const places = [...shown.frames].map((index) => frames[index][1]).filter(Boolean).slice(0, 3);
  made.title = `${shown.name}${places.length ? ` (${places.join(", ")})` : ""}: ${share(shown.bytes)}`;
  made.onmouseenter = () => { byId("status").textContent = made.title; };
  made.onclick = () => { state.focus = shown; drawFlame(); };
  return made;
}

function showStatus() {
  const bytes = found().reduce((sum, site) => sum + site.bytes, 0);
  byId("status").textContent = state.matches
    ? `Matching sites hold ${share(bytes)}.`
    : "Width is bytes, and red is growing. Click a frame to zoom.";
}

function drawFlame() {
  const boxes = document.createDocumentFragment(), focus = state.focus;
  for (let above = focus.parent; above; above = above.parent)
    boxes.appendChild(box(above, 0, 1)).classList.add("above");
  let deepest = 0;
  for (const pending = [[focus, 0]]; pending.length;) {
    let [next, left] = pending.pop();
    boxes.append(box(next, left, next.bytes / (focus.bytes || 1)));
    deepest = Math.max(deepest, next.depth);
    for (const child of children(next)) {
      if (!(child.bytes / focus.bytes >= NARROWEST)) break;
      pending.push([child, left]);
      left += child.bytes / focus.bytes;
    }
  }
  byId("flame").replaceChildren(boxes);
  byId("flame").style.height = `${(deepest + 1) * ROW}px`;
  byId("reset").disabled = !focus.parent;
  showStatus();
}

function resetFlame() {
  state.focus = node("all", null, 0);
  for (const site of sites) addSite(state.focus, site);
  drawFlame();
}

function ageChart(ages) {
  const space = "http://www.w3.org/2000/svg", highest = Math.max(1, ...ages.slice(0, 100));
  const chart = document.createElementNS(space, "svg"), bars = document.createElementNS(space, "path");
  for (const [name, value] of [["width", 120], ["height", 20], ["class", "ages"]])
    chart.setAttribute(name, value);
  const step = 120 / ages.length;
  bars.setAttribute("d", ages.map((bytes, i) =>
    `M${i * step} 20v${-Math.ceil(20 * bytes / highest)}h${step - 1}V20z`).join(""));
  chart.append(bars);
  return chart;
}

function siteCell(site) {
  const details = element("details");
  details.append(element("summary", label(site.frames[site.lead])));
  details.addEventListener("toggle", () => {
    const stack = element("ol", "", "stack");
    stack.append(...site.frames.map((index, i) => element("li", label(index), i === site.lead ? "lead" : "")));
    details.append(element("p", site.details, "faint"), stack);
  }, { once: true });
  return details;
}

const judged = sites.some((site) => site.verdict);
const columns = [
  { title: "Site", key: "name", cell: siteCell },
  { title: "Bytes (95% interval)", key: "bytes", cell: (site) => site.amount, number: true },
  { title: "Samples", key: "samples", cell: (site) => site.samples.toLocaleString("en"), number: true },
  { title: "Oldest", key: "oldest", cell: (site) => site.age, number: true },
  ...(judged ? [
    { title: "Verdict", key: "verdict", cell: (site) => site.verdict, alarms: true },
    { title: "Growth", key: "growth", cell: (site) => site.pace, number: true, alarms: true },
    { title: "Born: start to now", cell: (site) => site.ages.length ? ageChart(site.ages) : "", alarms: true },
  ] : []),
];

function heading(column) {
  const cell = element("th", column.key ? "" : column.title, column.number ? "number" : "");
  if (!column.key) return cell;
  if (state.sort === column.key) cell.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
  cell.appendChild(element("button", column.title)).onclick = () => {
    state.descending = state.sort === column.key ? !state.descending : !!column.number;
    state.sort = column.key;
    drawTable();
  };
  return cell;
}

function drawTable() {
  const key = state.sort, sign = state.descending ? -1 : 1;
  const rows = found().sort((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])));
  const header = element("tr");
  header.append(...columns.map(heading));
  byId("sites").tHead.replaceChildren(header);
  byId("sites").tBodies[0].replaceChildren(...rows.slice(0, state.rows).map((site) => {
    const row = element("tr");
    for (const column of columns) {
      const cell = row.appendChild(element("td", "", column.number ? "number" : ""));
      cell.classList.toggle("growing", site.growing && !!column.alarms);
      cell.append(column.cell(site));
    }
    return row;
  }));
  byId("more").hidden = rows.length <= state.rows;
  byId("more").textContent = `Show more (${(rows.length - state.rows).toLocaleString("en")} left)`;
}

for (const site of sites) site.name = label(site.frames[site.lead]);
byId("search").oninput = () => {
  const query = byId("search").value.trim().toLowerCase();
  state.matches = query ? searchable.map((text) => text.includes(query)) : null;
  drawFlame();
  drawTable();
};
byId("more").onclick = () => { state.rows += 4 * PAGE; drawTable(); };
byId("invert").onchange = byId("reset").onclick = resetFlame;
byId("flame").onmouseleave = showStatus;
resetFlame();
drawTable();
