// Every node is built here, and no string is ever parsed as markup.

// Characters that leave no mark, or that reorder the text around them.
export const invisible = /(?![\n\t ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

// Of those, the ones that no script or emoji needs.
const disruptive = /(?![\n\t])[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

function reveal(text, pattern) {
  const nodes = document.createDocumentFragment();
  let from = 0;
  for (const { 0: char, index } of text.matchAll(pattern)) {
    const code = char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    nodes.append(text.slice(from, index), h("span", { class: "code-point" }, `U+${code}`));
    from = index + char.length;
  }
  nodes.append(text.slice(from));
  return nodes;
}

// prose is for text that is read rather than approved, where joiners may stay.
export const prose = (text) => reveal(text.replaceAll("\r\n", "\n"), disruptive);

// fill replaces an element's children. In strings, invisible characters show as
// their code points. Children that are false, null or undefined are left out.
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) element.append(typeof child === "string" ? reveal(child, invisible) : child);
  }
  return element;
}

// h makes an element. An attribute whose value is a function is a listener.
export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

// svg is h for a drawing.
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

// button ignores the second half of a double click, which may land on whatever
// the first half has moved under the pointer.
export function button(label, action, kind = false) {
  return h("button", { type: "button", class: kind, click: (event) => event.detail <= 1 && action() }, label);
}

const written = new WeakMap();

// write sets an element's text. If that is no change, a selection in it survives.
export function write(element, text) {
  if (written.get(element) !== text) fill(element, text);
  written.set(element, text);
}

const drawn = new WeakMap();

// redraw fills an element with what make returns, unless source is as it was last time.
// What is focused, selected or unfolded in it then survives.
export function redraw(element, source, make) {
  const key = JSON.stringify([source]);
  if (drawn.get(element) !== key) fill(element, make());
  drawn.set(element, key);
}

// arrange makes nodes the children of parent. It leaves alone those that are in
// order already, since moving a node takes its focus away.
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

let ids = 0;
export const newID = () => `id-${++ids}`;

// announce tells a screen reader.
export const announce = (text) => fill(document.getElementById("announcement"), text);

// notify shows a problem over the page, where it moves nothing. "" removes it.
export const notify = (text) => write(document.getElementById("notice"), text);

// warn is notify for a problem that nothing else will take away.
export function warn(text) {
  notify(text);
  setTimeout(() => document.getElementById("notice").textContent === text && notify(""), 15_000);
}
