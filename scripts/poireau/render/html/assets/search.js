// Finds stacks by a whole name or path, or by any label that this page or the text report shows.

// Copied text gains and loses white space.
const squeezed = (text) => text.toLowerCase().replace(/\s+/g, "");
const searchable = (texts) => [...new Set(texts)].map(squeezed).join("\n");
const briefLabel = (frame) => located(frame.brief, frame.place);

const frameText = (frame) => frame.text ??= searchable(
  [shortLabel(frame), briefLabel(frame), wholeLabel(frame), located(frame.name, frame.place), frame.boxText, frame.module]);

const rowText = (row) => row.text ??= searchable([
  ...[shortLabel, wholeLabel].map((label) => rowLabel(row, label) + rowCaller(row)),
  rowLabel(row, briefLabel),
  ...row.notes,
]);

const stackText = (row, stack) => stack.text ??= squeezed(stackCaller(row, stack));

// The frames and the stacks that match, or null if nothing is being searched for.
function search(frames, table, text) {
  const query = squeezed(text);
  if (!query) return null;
  const found = { frames: new Set(frames.filter((frame) => frameText(frame).includes(query))), stacks: new Set() };
  const add = (isMatch) => {
    for (const row of table.rows)
      for (const stack of row.stacks) if (isMatch(row, stack)) found.stacks.add(stack);
  };
  add((_, stack) => stack.frames.some((frame) => found.frames.has(frame)));
  // A label that joins several frames. The words that join them would match nearly every row.
  if (!found.stacks.size) add((row, stack) => rowText(row).includes(query) || stackText(row, stack).includes(query));
  return found;
}
