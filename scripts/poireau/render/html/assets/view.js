// What the reader has chosen to look at. It lives in the URL, so that it can be shared, and Back undoes it.
// `within` is the zoom from before the last Invert: a path in the other tree, which still narrows this one.
const VIEW_FIELDS = ["tab", "search", "zoom", "within", "invert", "whole", "sort"];
const view = {};

function readView() {
  const fields = new URLSearchParams(location.hash.slice(1));
  for (const name of VIEW_FIELDS) view[name] = fields.get(name) ?? "";
}

function changeView(changes, { replace = false } = {}) {
  if (Object.entries(changes).every(([name, value]) => view[name] === value)) return;
  Object.assign(view, changes);
  const fields = new URLSearchParams(Object.entries(view).filter(([, value]) => value));
  dispatchEvent(new Event("viewchange"));
  history[replace ? "replaceState" : "pushState"](null, "", `#${fields}`);
}

addEventListener("popstate", () => {
  readView();
  dispatchEvent(new Event("viewchange"));
});
readView();
