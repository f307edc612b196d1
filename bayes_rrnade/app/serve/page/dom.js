// Keys and column names come from users, so they reach the page only as text nodes and attribute values.
export const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node.nodeType === Node.TEXT_NODE) return Object.assign(node, { data: wanted.data });
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
  show(node, ...wanted.childNodes);
  return node;
}

// Change only what differs, so that selections, focus and clicks survive. Children are known by `data-id`, or by place.
export function show(parent, ...children) {
  const id = (node, place) => `${node.nodeName} ${node.dataset?.id ?? place}`;
  const old = new Map([...parent.childNodes].map((node, place) => [id(node, place), node]));
  const nodes = children.filter(Boolean).map((child, place) => {
    const wanted = typeof child === "string" ? new Text(child) : child, known = old.get(id(wanted, place));
    old.delete(id(wanted, place));
    return known ? update(known, wanted) : wanted;
  });
  for (const node of [...parent.childNodes]) if (!nodes.includes(node)) node.remove();
  if (nodes.every((node, place) => parent.childNodes[place] === node)) return;
  const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
  const fixed = nodes.findIndex(inUse);
  if (fixed < 0) return parent.append(...nodes);
  nodes[fixed].before(...nodes.slice(0, fixed));
  nodes[fixed].after(...nodes.slice(fixed + 1));
}
