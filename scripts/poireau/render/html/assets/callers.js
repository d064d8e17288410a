// Says what tells stacks apart, where they share the frame to look at.
const MOST_MARKS = 3, OUTERMOST = Symbol();

// For each stack, the frames at which it parts from others: going outwards from the lead, then inwards.
function partings(stacks) {
  const all = stacks.map(({ frames, lead }) => ({
    steps: [...frames.slice(lead), OUTERMOST, ...frames.slice(0, lead).reverse()],
    outward: frames.length - lead,
    from: [],
    via: [],
  }));
  for (const pending = [[all, 0]]; pending.length;) {
    const [alike, depth] = pending.pop(), branches = groupBy(alike, (each) => each.steps[depth]);
    for (const [step, branch] of branches) {
      if (step === undefined) continue;
      if (branches.size > 1 && step !== OUTERMOST)
        for (const each of branch) (depth < each.outward ? each.from : each.via).push(step);
      if (branch.length > 1) pending.push([branch, depth + 1]);
    }
  }
  return all;
}

function chain(frames, joint) {
  const runs = [];
  for (const frame of frames)
    if (runs.at(-1)?.frame === frame) runs.at(-1).count++;
    else runs.push({ frame, count: 1 });
  const texts = runs.map(({ frame, count }) => shortLabel(frame) + (count > 1 ? ` ×${count}` : ""));
  if (texts.length > MOST_MARKS) texts.splice(1, texts.length - MOST_MARKS, "...");
  return texts.join(joint);
}

function callerText({ from, via }) {
  return [from.length && `from ${chain(from, " < ")}`, via.length && `via ${chain(via, " > ")}`].filter(Boolean).join(", ");
}

function stackCaller(row, stack) {
  if (stack.caller === undefined) partings(row.stacks).forEach((found, n) => { row.stacks[n].caller = callerText(found); });
  return stack.caller;
}

// What tells it from rows of the same name, or else the caller that all its stacks have.
function rowCaller(row) {
  if (row.caller !== undefined) return row.caller;
  partings(row.namesakes.map((each) => each.stacks[0])).forEach((found, n) => {
    const each = row.namesakes[n], [common, ...others] = new Set(each.stacks.map((stack) => stack.frames[stack.lead + 1]));
    each.caller = callerText(found) || (common && !others.length ? `from ${shortLabel(common)}` : "");
  });
  return row.caller;
}
