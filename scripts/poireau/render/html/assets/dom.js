// Makes elements. Names are untrusted, so they only ever reach the page as text nodes.
const byId = (id) => document.getElementById(id);

function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function svg(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// An element's key is the same in every drawing, so that the focus can find it again.
function keyed(key, made) {
  made.dataset.key = key;
  return made;
}

const byKey = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

function button(key, text, action) {
  const made = keyed(key, element("button", "", text));
  made.onclick = action;
  return made;
}

function keepingFocus(redraw) {
  const focused = document.activeElement;
  redraw();
  if (focused && !focused.isConnected && focused.dataset.key)
    byKey(focused.dataset.key)?.focus({ preventScroll: true });
}

// Text with its `commands` set apart.
const prose = (text) => text.split(/(?<![^\s(])`([^`\s][^`]*)`/).map((piece, n) => n % 2 ? element("code", "", piece) : piece);

// One line. Where it does not fit, the name is cut, and the (place) after it stays.
function fitted(label) {
  const at = label.endsWith(")") ? label.lastIndexOf(" (") : -1, end = at < 0 ? label.length : at;
  return element("span", "fitted", element("span", "", label.slice(0, end)), element("span", "", label.slice(end)));
}

const legendEntry = (className, text) => element("span", "", element("i", className), text);
const hasSelection = () => !getSelection().isCollapsed;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
