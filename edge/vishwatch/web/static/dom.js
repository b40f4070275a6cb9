// String children become text nodes, so untrusted text is never parsed as HTML.

const SVG_TAGS = ["svg", "polygon", "polyline"];
const renderedKeys = new WeakMap();

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, attributes, ...children) {
  const namespace = SVG_TAGS.includes(tag) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

// Unchanged data keeps its elements, and with them the focus. A screen reader then announces only changes.
export function renderIfChanged(element, data, createChildren) {
  const key = JSON.stringify(data);
  if (renderedKeys.get(element) === key) return;
  renderedKeys.set(element, key);
  element.replaceChildren(...createChildren(data));
}
