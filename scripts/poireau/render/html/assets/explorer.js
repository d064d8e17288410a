// Joins the controls, the flame graph and the table, and draws them all from the view.
const explorer = { data: null, root: null };

function drawControls(tab, table) {
  const { data: { tabs, colours }, root } = explorer;
  byId("tabs").replaceChildren(...(tabs.length > 1 ? tabs : []).map((each) =>
    Object.assign(button(`tab ${each.key}`, each.title, () => changeView({ tab: each.key, zoom: "" })), { ariaPressed: each === tab })));
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("invert").checked = Boolean(view.invert);
  byId("whole").checked = Boolean(view.whole);
  byId("reset").disabled = !view.zoom;
  const languages = new Set(table.stacks.flatMap((stack) => stack.frames[stack.lead].language || []));
  byId("key").replaceChildren(
    element("span", "", `${view.invert ? "Callers are below" : "Callers are above"}. Width is ${tab.meaning}.`),
    ...(root.gained ? [legendEntry("hot", colours[0])] : []),
    ...(root.lost ? [legendEntry("cold", colours[1])] : []),
    ...(languages.size ? [legendEntry("language", [...languages].join(", "))] : []));
}

function countText(table, entries, focus, { width, unit }) {
  const stacks = entries.flatMap((entry) => entry.stacks), bytes = weight(stacks, width);
  const isGone = view.zoom !== zoomPath(focus);
  const gone = isGone ? "The frame that was zoomed into is not in this report. " : "";
  const amount = `in ${counted(entries.length, table.noun)}: ${size(bytes)}${unit}`;
  if (!view.search.trim() && !focus.parent) return `${gone}${counted(stacks.length, "stack")} ${amount}.`;
  const through = focus.parent ? ` through ${frameOf(focus).boxText}` : "";
  const matching = view.search.trim() ? ` match${stacks.length === 1 ? "es" : ""}` : "";
  if (!stacks.length) return `${gone}No stack${through} matches.`;
  return `${gone}${number(stacks.length)} of ${counted(table.stacks.length, "stack")}${through}${matching}, ` +
    `${amount}, or ${percent(bytes, explorer.root.bytes)}.`;
}

function drawExplorer() {
  const { tabs, tables, frames, colours, axis } = explorer.data;
  const tab = tabs.find((each) => each.key === view.tab) ?? tabs[0];
  byId("explorer").hidden = !tab;
  if (!tab) return;
  const table = tables[tab.table], width = tab.width, inverted = Boolean(view.invert);
  if (explorer.root?.shape.tab !== tab || explorer.root.shape.inverted !== inverted)
    explorer.root = treeNode(null, table.stacks, { tab, width, inverted });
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
  changeView({ tab: "", search: "", zoom: "", sort: "" });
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
  byId("invert").onchange = ({ target }) => changeView({ invert: target.checked ? "1" : "", zoom: "" });
  byId("whole").onchange = ({ target }) => changeView({ whole: target.checked ? "1" : "" });
  byId("reset").onclick = () => zoomTo(explorer.root);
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
