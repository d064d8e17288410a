// Unpacks what explorer.py wrote, and names its frames and rows.

// FNV-1a. A name can run to kilobytes, which is too long for a URL.
function digest(text) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash >>> 0).toString(36);
}

const located = (name, place) => place ? `${name} (${place})` : name;

function unpackFrame([shown, place, path, module, language, brief, whole]) {
  const name = whole || shown, file = path.replace(/:\d+$/, "");
  return {
    shown, place, module, language, name,
    brief: brief || shown,
    path: path || (place && module),
    // A language's functions are often alike but for their file, as <module> is.
    identity: language ? `${name}\n${file}` : name,
    boxText: language ? located(shown, file.split("/").pop()) : shown,
  };
}

const shortLabel = (frame) => located(frame.shown, frame.place);
const wholeLabel = (frame) => located(frame.name, frame.path);
const frameLabel = (frame) => view.whole ? wholeLabel(frame) : shortLabel(frame);
const rowLabel = (row, label = frameLabel) => label(row.lead) + (row.native ? ` via ${label(row.native)}` : "");

function unpackTable(table, frames) {
  const stacks = table.stacks.map(([indexes, lead, widths, heat, heading, details, isCut, amounts]) =>
    ({ frames: indexes.map((index) => frames[index]), lead, widths, heat, heading, details, isCut, amounts: { bytes: widths[0], ...amounts } }));
  const rows = table.rows.map(([lead, native, own, cells, tone, history, notes]) =>
    ({ lead: frames[lead], native: frames[native], stacks: own.map((n) => stacks[n]), cells, tone, history, notes }));
  for (const namesakes of groupBy(rows, (row) => shortLabel(row.lead)).values())
    for (const row of namesakes) row.namesakes = namesakes;
  return { noun: table.noun, columns: table.columns, rows, stacks };
}

function unpack(data) {
  const frames = data.frames.map(unpackFrame);
  return { ...data, frames, tables: data.tables.map((table) => unpackTable(table, frames)) };
}

// These stay the same from one refresh to the next.
const stackKey = (stack) => stack.key ??= digest(stack.frames.map(wholeLabel).join("\n"));
const rowKey = (row) => digest(wholeLabel(row.lead) + (row.namesakes.length > 1 ? stackKey(row.stacks[0]) : ""));
