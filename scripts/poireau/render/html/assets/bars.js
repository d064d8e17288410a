// Draws the parts of a whole as bars on one axis. A bar with two sizes shows a before and an after.
function bars(rows) {
  const ticks = sizeTicks(Math.max(...rows.flatMap((row) => row.sizes)), 3), top = ticks.at(-1).value;
  const placed = (made, property, bytes) => {
    made.style[property] = `${100 * bytes / top}%`;
    return made;
  };
  const cells = rows.flatMap(({ name, sizes, value, remark }) => {
    const drawn = sizes.map((bytes, n) => placed(element("i", n < sizes.length - 1 ? "before" : ""), "width", bytes));
    const track = element("div", "track", ...ticks.map((tick) => placed(element("u"), "left", tick.value)), ...drawn);
    track.title = `${name}: ${sizes.map(size).join(" before, ")}${sizes.length > 1 ? " after" : ""}`;
    const row = [element("span", "", name), track, element("span", "number", value)];
    return remark ? [...row, element("span", "remark faint", remark)] : row;
  });
  const labels = ticks.map(({ text }, n) => element("span", "", n < ticks.length - 1 ? text.split(" ")[0] : text));
  const axis = element("div", "ticks faint", ...labels.map((label, n) => placed(label, "left", ticks[n].value)));
  const key = rows[0]?.sizes.length > 1 ? [legendEntry("before", "before"), legendEntry("after", "after")] : [];
  return element("div", "parts", ...cells, axis, element("p", "legend", ...key));
}
