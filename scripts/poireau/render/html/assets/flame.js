// The flame graph: a tree of the stacks' frames, drawn from the frame that is zoomed into.
const ROW_HEIGHT = 22, NARROWEST = 0.003, MOST_BOXES = 4000, LEAST_TEXT_PIXELS = 32, CALLERS_IN_SIGHT = 3;

// `shape` says which of a stack's widths counts, and whether the innermost frame is at the root.
function treeNode(parent, stacks, shape) {
  const node = { parent, stacks, shape, depth: parent ? parent.depth + 1 : 0, bytes: 0, gained: 0, lost: 0 };
  for (const stack of stacks) {
    node.bytes += stack.widths[shape.width];
    node[stack.heat > 0 ? "gained" : "lost"] += Math.abs(stack.heat);
  }
  return node;
}

const frameAt = (stack, depth, { inverted }) => stack.frames[inverted ? depth - 1 : stack.frames.length - depth];
const framesOf = (node) => [...new Set(node.stacks.map((stack) => frameAt(stack, node.depth, node.shape)))];
const frameOf = (node) => node.parent && frameAt(node.stacks[0], node.depth, node.shape);
const rootText = ({ within }) => within.parent ? `all through ${frameOf(within).boxText}` : "all";
const nodeId = (node) => node.id ??= digest(frameOf(node).identity);
const lineage = (node) => {
  const nodes = [];
  for (; node; node = node.parent) nodes.unshift(node);
  return nodes;
};
const zoomPath = (node) => lineage(node).slice(1).map(nodeId).join(".");

// Worked out when first needed, so that a large profile opens at once.
function childrenOf(node) {
  if (node.children) return node.children;
  const groups = groupBy(node.stacks, (stack) => frameAt(stack, node.depth + 1, node.shape)?.identity);
  groups.delete(undefined);
  node.children = [...groups.values()].map((stacks) => treeNode(node, stacks, node.shape));
  return node.children.sort((a, b) => b.bytes - a.bytes);
}

// As far along the path as the tree still goes.
function follow(root, path) {
  let node = root;
  for (const id of path.split(".")) {
    const next = childrenOf(node).find((child) => nodeId(child) === id);
    if (!next) break;
    node = next;
  }
  return node;
}

function describeNode(node, colours) {
  const places = node.parent ? framesOf(node).map((frame) => frame.path).filter(Boolean) : [];
  const heats = [[node.gained, colours[0]], [node.lost, colours[1]]].filter(([bytes]) => bytes);
  const place = places.slice(0, 3).join(", ") + (places.length > 3 ? ", ..." : "");
  const amount = [
    `${size(node.bytes)}, ${percent(node.bytes, node.shape.total)}`,
    ...heats.map(([bytes, word]) => `, ${size(bytes)} ${word}`),
  ].join("");
  return [`${amount}: `, located(frameOf(node)?.name ?? rootText(node.shape), place)];
}

// Rows of {node, left, width}. Children too narrow to draw become one entry that lists them as `rest`.
function layOut(focus) {
  const rows = lineage(focus).map((node) => [{ node, left: 0, width: 1 }]);
  for (let count = 0; ; count += rows.at(-1).length) {
    const row = [];
    for (let { node, left, rest } of rows.at(-1)) {
      if (rest) continue;
      const children = childrenOf(node).filter((child) => child.bytes);
      const wide = count < MOST_BOXES ? children.filter((child) => child.bytes >= NARROWEST * focus.bytes) : [];
      for (const child of wide) {
        row.push({ node: child, left, width: child.bytes / focus.bytes });
        left += child.bytes / focus.bytes;
      }
      if (wide.length === children.length) continue;
      const narrow = children.slice(wide.length), merged = treeNode(node, narrow.flatMap((child) => child.stacks), node.shape);
      row.push({ node: merged, left, width: merged.bytes / focus.bytes, rest: narrow });
    }
    if (!row.length) return rows;
    rows.push(row);
  }
}

function flameBox({ node, left, width, rest }, focus, found, pixels) {
  const frame = frameOf(node), heat = (node.gained - node.lost) / (node.bytes || 1);
  const box = element("div", "", rest ? `${number(rest.length)} more` : frame?.boxText ?? rootText(node.shape));
  box.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${node.depth * ROW_HEIGHT}px;` +
    `--heat:${Math.round(100 * Math.sqrt(Math.abs(heat)))}%`;
  const leadsToMatch = found && node.stacks.some((stack) => found.stacks.has(stack));
  const classes = {
    rest,
    language: !rest && frame?.language,
    tiny: width * pixels < LEAST_TEXT_PIXELS,
    cold: heat < 0,
    above: node.depth < focus.depth,
    match: leadsToMatch && (rest || (frame && framesOf(node).some((each) => found.frames.has(each)))),
    aside: found && !leadsToMatch,
  };
  box.className = Object.keys(classes).filter((name) => classes[name]).join(" ");
  return box;
}

// Where each key moves the focus.
function neighbour(node, key, rows) {
  const drawn = (depth) => (rows[depth] ?? []).filter((each) => !each.rest).map((each) => each.node);
  const row = drawn(node.depth), at = row.indexOf(node);
  return {
    ArrowUp: node.parent,
    ArrowDown: drawn(node.depth + 1).find((each) => each.parent === node),
    ArrowLeft: row[at - 1],
    ArrowRight: row[at + 1],
    Home: drawn(0)[0],
  }[key];
}

// The keyboard stays in the graph, even if the frame that it was on is no longer drawn.
function zoomTo(node, changes = { zoom: zoomPath(node) }) {
  changeView(changes);
  if (!byId("flame").contains(document.activeElement)) byId("flame").querySelector("[tabindex='0']").focus();
}

function drawFlame(focus, found, colours) {
  const flame = byId("flame"), rows = layOut(focus), boxes = new Map(), drawn = document.createDocumentFragment();
  const pixels = flame.clientWidth;
  const tell = (...pieces) => byId("status").replaceChildren(...pieces);
  for (const entry of rows.flat()) {
    const { node, rest } = entry, box = drawn.appendChild(flameBox(entry, focus, found, pixels));
    box.onmouseenter = box.onfocus = () => {
      const [amount, label] = rest
        ? [`${size(node.bytes)} in ${counted(rest.length, "frame")} too small to draw. Zoom in, or search the table.`, ""]
        : describeNode(node, colours);
      box.title = amount + label;
      tell(amount, fitted(label));
    };
    box.onclick = () => zoomTo(rest ? node.parent : node);
    if (rest) continue;
    node.key ??= node.parent ? digest(node.parent.key + nodeId(node)) : "all";
    Object.assign(keyed(`frame ${node.key}`, box), { role: "treeitem", ariaLevel: node.depth + 1, tabIndex: node === focus ? 0 : -1 });
    boxes.set(node, box);
    box.onkeydown = (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      if (event.key === "Enter" || event.key === " ") zoomTo(node);
      else if (event.key === "Escape") focus.parent ? zoomTo(focus.parent) : zoomTo(focus, { within: "" });
      else if (/^(Arrow|Home)/.test(event.key)) boxes.get(neighbour(node, event.key, rows))?.focus();
      else return;
      event.preventDefault();
    };
  }
  const hint = () => tell((flame.scrollHeight > flame.clientHeight ? `Scroll for all ${rows.length} levels. ` : "") +
    "Click a frame to zoom, and to narrow the table to it. Keys: arrows move, Enter zooms in, Escape zooms out.");
  flame.replaceChildren(drawn);
  flame.style.height = `${rows.length * ROW_HEIGHT}px`;
  // A new zoom comes into sight, with a few of its callers. A refresh leaves the scrolling alone.
  if (flame.zoomed !== focus.key) flame.scrollTop = (focus.depth - CALLERS_IN_SIGHT) * ROW_HEIGHT;
  flame.zoomed = focus.key;
  flame.onmouseleave = hint;
  hint();
}
