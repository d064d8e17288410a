// The table: a row for each finding, which opens into its history and its stacks.
const FIRST_ROWS = 50, FIRST_STACKS = 10, FIRST_CALLERS = 12;
// By key, so that sorting, searching and a refresh all leave them as they were.
const opened = new Map(), lengths = new Map();

const redraw = () => dispatchEvent(new Event("viewchange"));
const weight = (stacks, width) => stacks.reduce((sum, stack) => sum + stack.widths[width], 0);

// A line that a button opens. So does a click on the line, unless that selected some of its text.
function opener(key, isOpen, name, line) {
  const toggle = () => {
    opened.set(key, !isOpen);
    redraw();
  };
  line.onclick = (event) => event.target.closest("button") || hasSelection() || toggle();
  return Object.assign(button(key, "", toggle), { className: "opener", ariaExpanded: isOpen, ariaLabel: name });
}

// The keyboard goes on from the first of the items that it adds.
const lengthener = (key, text, length, nextKey) => button(`more ${key}`, text, () => {
  lengths.set(key, length);
  redraw();
  byKey(nextKey).focus();
});

// The items to show, and what to say of the others.
function firstOf(key, items, first, noun, bytesOf, keyOf) {
  const length = lengths.get(key) ?? first, left = items.slice(length);
  if (!left.length) return [items, []];
  const bytes = left.reduce((sum, item) => sum + bytesOf(item), 0);
  const more = lengthener(key, "Show more", length + 4 * first, keyOf(left[0]));
  return [items.slice(0, length), [`Showing ${number(length)} of ${counted(items.length, noun)}; the others come to ${size(bytes)}. `, more]];
}

function frameList(key, stack, found) {
  const lastMatch = stack.frames.findLastIndex((frame) => found?.frames.has(frame));
  const shown = stack.frames.slice(0, lengths.get(key) ?? Math.max(stack.lead + FIRST_CALLERS, lastMatch) + 1);
  const left = stack.frames.length - shown.length;
  const more = left ? [element("li", "faint", lengthener(key, `Show ${counted(left, "more frame")}`, Infinity, `${key} ${shown.length}`))] : [];
  return element("ol", "stack", ...shown.map((frame, n) => {
    const [name, place] = view.whole ? [frame.name, frame.path] : [frame.shown, frame.place];
    const item = element("li", n === stack.lead ? "lead" : "", element(found?.frames.has(frame) ? "mark" : "span", "", name));
    if (place) item.append(" ", element("span", "faint", `(${place})`));
    if (frame.language) item.append(" ", element("span", "badge language", frame.language));
    item.title = wholeLabel(frame);
    item.tabIndex = -1;
    return keyed(`${key} ${n}`, item);
  }), ...more);
}

const entryKey = (row, stack) => `stack ${stackKey(stack)} ${rowKey(row)}`;

function stackEntry(row, stack, isFirst, found) {
  const key = entryKey(row, stack), isOpen = opened.get(key) ?? isFirst;
  const line = element("p", "summary", element("b", "", stack.heading), " ", element("span", "caller", stackCaller(row, stack)));
  line.prepend(opener(key, isOpen, stack.heading, line));
  if (stack.isCut) line.append(" ", element("span", "badge", "cut"));
  return element("div", "entry", line, ...(isOpen ? [element("p", "faint", ...prose(stack.details)), frameList(key, stack, found)] : []));
}

function openedRow({ row, stacks }, span, { found, width, axis }) {
  const [shown, rest] = firstOf(rowKey(row), stacks, FIRST_STACKS, "stack", (stack) => stack.widths[width], (stack) => entryKey(row, stack));
  const entries = shown.map((stack, n) => stackEntry(row, stack, n === 0, found));
  const inside = element("div", "inside", element("div", "", ...entries, element("p", "faint", ...rest)));
  if (row.history.length > 1) {
    const series = { name: "live", points: row.history, colour: row.tone === "alarm" ? 0 : null, style: "line" };
    inside.append(plot(`plot ${rowKey(row)}`, { title: `History of ${rowLabel(row)}`, axis, series: [series] }));
  }
  return element("tr", "opened", Object.assign(element("td", "", inside), { colSpan: span }));
}

function nameCell({ row, stacks }) {
  const all = row.stacks.length, badges = [];
  if (all > 1) badges.push(`${stacks.length < all ? `${number(stacks.length)} of ` : ""}${counted(all, "stack")}`);
  if (stacks.some((stack) => stack.isCut)) badges.push("cut");
  const label = element("span", "label", element("span", "name", rowLabel(row)), " ", element("span", "caller", rowCaller(row)));
  label.title = rowLabel(row, wholeLabel);
  return element("td", "what", label, ...badges.map((text) => element("span", "badge", text)),
    ...row.notes.map((note) => element("p", "holding", ...prose(note))));
}

// A row that has lost stacks to the zoom or the search adds up those that are left, where it can.
function cellsOf({ row, stacks }, columns) {
  if (stacks.length === row.stacks.length) return row.cells;
  return row.cells.map(([text, order], n) => {
    const [key] = columns[n];
    if (!(key in stacks[0].amounts)) return [text, order, text && "of all its stacks"];
    const sum = stacks.reduce((total, stack) => total + stack.amounts[key], 0);
    return [(sum < 0 ? "-" : /^[+-]/.test(text) ? "+" : "") + size(Math.abs(sum)), sum, `of ${text}`];
  });
}

function tableRows(entry, table, hasHistory, context) {
  const { row } = entry, key = `row ${rowKey(row)}`, isOpen = opened.get(key) ?? false;
  const line = element("tr", `row ${row.tone}`, nameCell(entry), ...entry.cells.map(([text, , remark], n) => {
    const [name, , isNumber] = table.columns[n];
    return element("td", `${name} ${isNumber ? "number" : ""}`, text, element("small", "faint", remark));
  }));
  line.firstChild.prepend(opener(key, isOpen, rowLabel(row), line));
  if (hasHistory) line.append(element("td", "history", row.history.length > 1 ? sparkline(row.history) : ""));
  return isOpen ? [line, openedRow(entry, line.children.length, context)] : [line];
}

// view.sort is a column's key, after a minus for the largest first. Without it, what matters most is first.
function heading([key, title, isNumber]) {
  const [first, second] = isNumber ? [`-${key}`, key] : [key, `-${key}`];
  const sort = () => changeView({ sort: view.sort === first ? second : view.sort === second ? "" : first });
  const cell = element("th", `${key} ${isNumber ? "number" : ""}`, button(`sort ${key}`, title, sort));
  if ([first, second].includes(view.sort)) cell.ariaSort = view.sort === key ? "ascending" : "descending";
  return cell;
}

function sortEntries(entries, columns, width) {
  const key = view.sort.replace(/^-/, ""), sign = key === view.sort ? 1 : -1;
  const at = columns.findIndex(([name]) => name === key);
  if (at < 0 && key !== "name") {
    if (entries.every(({ row, stacks }) => stacks.length === row.stacks.length)) return;
    for (const entry of entries) entry.order = weight(entry.stacks, width);
    entries.sort((a, b) => (b.row.tone === "alarm") - (a.row.tone === "alarm") || b.order - a.order);
    return;
  }
  for (const entry of entries) entry.order = at < 0 ? rowLabel(entry.row).toLowerCase() : entry.cells[at][1];
  entries.sort((a, b) => sign * ((a.order > b.order) - (a.order < b.order)));
}

// Each entry is a row, and those of its stacks that the zoom and the search leave.
function drawTable(table, entries, context) {
  for (const entry of entries) entry.cells = cellsOf(entry, table.columns);
  sortEntries(entries, table.columns, context.width);
  const hasHistory = table.rows.some((row) => row.history.length > 1);
  const [shown, rest] = firstOf("rows", entries, FIRST_ROWS, table.noun,
    (entry) => weight(entry.stacks, context.width), ({ row }) => `row ${rowKey(row)}`);
  const headings = [["name", "Look at", false], ...table.columns].map(heading);
  if (hasHistory) headings.push(element("th", "history", "History"));
  byId("sites").tHead.replaceChildren(element("tr", "", ...headings));
  byId("sites").tBodies[0].replaceChildren(...shown.flatMap((entry) => tableRows(entry, table, hasHistory, context)));
  byId("rest").replaceChildren(...rest);
}
