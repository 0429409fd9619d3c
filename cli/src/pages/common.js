// What all pages share.

const [title, data] = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
document.title = title;
byId("title").textContent = title;

// Children that are strings become text, never markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);
const greatest = (items, figure) => items.reduce((most, item) => Math.max(most, figure(item)), -Infinity);
const least = (items, figure) => -greatest(items, (item) => -figure(item));
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
