// Joins the controls, the flame graph and the table, and draws them all from the view.
const explorer = { data: null, root: null };
const UNZOOMED = { zoom: "", within: "" };

function plantTree(tab, table) {
  const width = tab.width, inverted = Boolean(view.invert);
  const otherRoot = treeNode(null, table.stacks, { width, inverted: !inverted }), within = follow(otherRoot, view.within);
  return treeNode(null, within.stacks, { tab, width, inverted, within, asked: view.within, total: otherRoot.bytes });
}

function drawControls(tab, table) {
  const { data: { tabs, colours }, root } = explorer;
  byId("tabs").replaceChildren(...(tabs.length > 1 ? tabs : []).map((each) =>
    Object.assign(button(`tab ${each.key}`, each.title, () => changeView({ tab: each.key, ...UNZOOMED })), { ariaPressed: each === tab })));
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("invert").checked = Boolean(view.invert);
  byId("whole").checked = Boolean(view.whole);
  byId("reset").disabled = !view.zoom && !view.within;
  const languages = new Set(table.stacks.flatMap((stack) => stack.frames[stack.lead].language || []));
  byId("key").replaceChildren(
    element("span", "", `${view.invert ? "Callers are below" : "Callers are above"}. Width is ${tab.meaning}.`),
    ...(root.gained ? [legendEntry("hot", colours[0])] : []),
    ...(root.lost ? [legendEntry("cold", colours[1])] : []),
    ...(languages.size ? [legendEntry("language", [...languages].join(", "))] : []));
}

function countText(table, entries, focus, { width, unit }) {
  const stacks = entries.flatMap((entry) => entry.stacks), bytes = weight(stacks, width);
  const { within, total } = focus.shape, zooms = [within, focus].filter((node) => node.parent);
  const isGone = view.zoom !== zoomPath(focus) || view.within !== zoomPath(within);
  const gone = isGone ? "The frame that was zoomed into is not in this report. " : "";
  const amount = `in ${counted(entries.length, table.noun)}: ${size(bytes)}${unit}`;
  if (!view.search.trim() && !zooms.length) return `${gone}${counted(stacks.length, "stack")} ${amount}.`;
  const through = zooms.length ? ` through ${zooms.map((node) => frameOf(node).boxText).join(" and ")}` : "";
  const matching = view.search.trim() ? ` match${stacks.length === 1 ? "es" : ""}` : "";
  if (!stacks.length) return `${gone}No stack${through} matches.`;
  return `${gone}${number(stacks.length)} of ${counted(table.stacks.length, "stack")}${through}${matching}, ` +
    `${amount}, or ${percent(bytes, total)}.`;
}

function drawExplorer() {
  const { tabs, tables, frames, colours, axis } = explorer.data;
  const tab = tabs.find((each) => each.key === view.tab) ?? tabs[0];
  byId("explorer").hidden = !tab;
  if (!tab) return;
  const table = tables[tab.table], width = tab.width, shape = explorer.root?.shape;
  if (shape?.tab !== tab || shape.inverted !== Boolean(view.invert) || shape.asked !== view.within)
    explorer.root = plantTree(tab, table);
  const focus = follow(explorer.root, view.zoom), found = search(frames, table, view.search);
  const kept = new Set(found ? focus.stacks.filter((stack) => found.stacks.has(stack)) : focus.stacks);
  const entries = table.rows
    .map((row) => ({ row, stacks: row.stacks.filter((stack) => kept.has(stack)) }))
    .filter((entry) => entry.stacks.length);
  drawControls(tab, table);
  drawFlame(focus, found, colours);
  byId("count").textContent = countText(table, entries, focus, tab);
  drawTable(table, entries, { found, width, axis });
}

// Opens the finding that the headline names.
function showFirstRow() {
  const { tabs, tables } = explorer.data, key = `row ${rowKey(tables[tabs[0].table].rows[0])}`;
  opened.set(key, true);
  changeView({ tab: "", search: "", sort: "", ...UNZOOMED });
  redraw();
  byKey(key).focus({ preventScroll: true });
  byKey(key).closest("tr").scrollIntoView({ block: "start" });
}

function wireExplorer() {
  let isTyping = false; // one step of Back undoes a whole search
  byId("search").oninput = ({ target }) => {
    changeView({ search: target.value }, { replace: isTyping });
    isTyping = true;
  };
  byId("search").onblur = onpopstate = () => { isTyping = false; };
  byId("invert").onchange = ({ target }) => changeView({ invert: target.checked ? "1" : "", zoom: view.within, within: view.zoom });
  byId("whole").onchange = ({ target }) => changeView({ whole: target.checked ? "1" : "" });
  byId("reset").onclick = () => zoomTo(explorer.root, UNZOOMED);
  byId("answer").onclick = ({ target }) => { if (target.dataset.key === "jump") showFirstRow(); };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
  addEventListener("viewchange", () => keepingFocus(() => {
    drawExplorer();
    drawPlots();
  }));
}
