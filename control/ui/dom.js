// A page is described as a tree of plain objects, and `patch` makes the document match it. Only
// what differs is touched, so selections, focus and scrolling survive a refresh. A string can only
// become a text node or an attribute's value: nothing here parses markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path", "foreignObject"]);
// Control characters, and those that reorder the text around them.
const INVISIBLE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

const descriptions = new WeakMap();

/**
 * Describes an element, as in `h("a.name", { href }, "text")`. Properties are optional. A child
 * that is `false` or absent keeps its place, so that those after it are not rebuilt when it comes.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProperties = rest[0]?.constructor === Object && !rest[0].tag;
  const properties = hasProperties ? { ...rest.shift() } : {};
  properties.class = [...classes, properties.class].filter(Boolean).join(" ") || null;
  return { tag, properties, children: rest.flat(Infinity) };
}

export function patch(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    const node = child?.tag ? patchElement(old, child) : patchText(old, child);
    if (!old) parent.append(node);
    else if (node !== old) old.replaceWith(node);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function patchText(old, value) {
  const spelled = (letter) => `\\u{${letter.codePointAt(0).toString(16)}}`;
  const text = String(value === false ? "" : (value ?? "")).replace(INVISIBLE, spelled);
  if (old?.nodeType !== Node.TEXT_NODE) return new Text(text);
  if (old.data !== text) old.data = text;
  return old;
}

function patchElement(old, description) {
  const { tag, properties, children } = description;
  const last = descriptions.get(old);
  const fits = last?.tag === tag && last.properties.key === properties.key;
  const [element, before] = fits ? [old, last.properties] : [create(tag), {}];
  for (const name of Object.keys({ ...before, ...properties })) {
    if (before[name] !== properties[name]) set(element, name, properties[name]);
  }
  descriptions.set(element, description);
  patch(element, children);
  return element;
}

function create(tag) {
  return SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function set(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) element[name] = value;
  // The content security policy forbids the `style` attribute.
  else if (name === "style") element.style.cssText = value ?? "";
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}
