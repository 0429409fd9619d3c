// The page of a graph: its boxes, the search and the details.

const MOST_LISTED = 200;
const LONGEST_LABEL = 30;
const FAMILIES = [
  [/Attention|Rotary|LSTM|GRU|RNN/, "#c2479b"],
  [/^(?!Reduce).*(Conv|MatMul|Gemm|Product|Einsum)/, "#2f6fde"],
  [/Quantize/i, "#0f9aa8"],
  [/Normalization|Softmax|Pool|Reduce|Arg|TopK|LRN/, "#8a5cd6"],
  [/^(If|Loop|Scan|SequenceMap)$/, "#b08900"],
  [
    /Shape|Size|Reshape|Flatten|queeze|Transpose|Concat|Split|Slice|Expand|Tile|Pad|Gather|Scatter|Range|Cast|Identity|Constant/,
    "#8891a0",
  ],
  [/./, "#2a9d62"],
];
const ROLE_COLOURS = { input: "#e08a1e", output: "#e08a1e", unsupported: "#e0312b" };

const familyColour = (operator) => FAMILIES.find(([pattern]) => pattern.test(operator))?.[1];
const shortened = (text) => (text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text);
// Names are paths, whose ends tell them apart.
const ending = (text) => (text.length > LONGEST_LABEL ? `…${text.slice(1 - LONGEST_LABEL)}` : text);

// The boxes of each graph. A graph is laid out when it is first shown.
const sheets = data.graphs.map(({ name, nodes }, sheet) => {
  const boxes = nodes.map((node) => {
    const isPort = node.role === "input" || node.role === "output";
    const own = node.outputs.concat(node.inputs.filter((wire) => wire.from === undefined));
    return {
      node,
      sheet,
      isPort,
      title: shortened(isPort ? node.name : node.operator),
      caption: shortened((node.outputs[0] ?? node.inputs[0])?.type ?? ""),
      colour: ROLE_COLOURS[node.role] ?? familyColour(node.operator),
      text: [node.operator, node.name, ...own.map((wire) => wire.name)].join("\n").toLowerCase(),
    };
  });
  for (const box of boxes)
    box.sources = [...new Set(box.node.inputs.map((wire) => boxes[wire.from]).filter(Boolean))];
  return { name, boxes };
});

const view = new View(byId("graph"), byId("map"), select);
let matches = [];

function openSheet(index) {
  const sheet = sheets[index];
  if (!sheet.layout) {
    const pen = byId("graph").getContext("2d");
    const width = (text, font) => Object.assign(pen, { font }).measureText(text).width;
    for (const box of sheet.boxes)
      box.width = 24 + Math.max(width(box.title, TITLE_FONT), width(box.caption, SMALL_FONT));
    sheet.layout = layOut(sheet.boxes);
    for (const box of sheet.boxes) box.layout = sheet.layout;
  }
  byId("sheet").value = index;
  if (view.layout !== sheet.layout) view.show(sheet.layout);
}

function goTo(box) {
  openSheet(box.sheet);
  view.reveal(box);
  select(box);
}

function select(box) {
  view.selected = box;
  view.redraw();
  byId("details").replaceChildren(html("div", {}, box ? describeNode(box) : describeModel()));
  const position = matches.indexOf(box);
  [...byId("results").children].forEach((item, index) =>
    item.toggleAttribute("aria-current", index === position),
  );
  byId("results").children[position]?.scrollIntoView({ block: "nearest" });
  const isSearching = byId("search").value.trim();
  const found = position < 0 ? `${matches.length} found` : `${position + 1} of ${matches.length}`;
  byId("count").textContent = isSearching ? found : "";
}

const section = (heading, ...children) =>
  children.flat().length ? [html("h3", {}, heading), ...children.flat()] : [];
const pairs = (list) =>
  list.length
    ? [
        html(
          "dl",
          {},
          list.flatMap(([key, value]) => [html("dt", {}, key), html("dd", {}, value)]),
        ),
      ]
    : [];
const item = (colour, label, aside, onclick) =>
  html(
    "button",
    { class: "item", title: aside, onclick },
    swatch(colour),
    label,
    html("span", { class: "faint" }, ending(aside)),
  );
const link = (box) =>
  item(box.colour, box.node.operator, box.node.name || box.node.outputs[0]?.name || "", () => goTo(box));

// At most so many of a list, and a line for the rest.
function some(list, render) {
  const rest = list.length - MOST_LISTED;
  return [
    ...list.slice(0, MOST_LISTED).map(render),
    ...(rest > 0 ? [html("p", { class: "faint" }, `and ${rest} more`)] : []),
  ];
}

function describeModel() {
  const operators = Object.entries(data.operators).sort((a, b) => b[1] - a[1]);
  const withRole = (role) =>
    some(
      sheets[0].boxes.filter((box) => box.node.role === role),
      (box) => item(box.colour, box.title, box.caption, () => goTo(box)),
    );
  const counts = operators.map(([name, count]) =>
    item(familyColour(name), name, String(count), () => search(`${name.split(".").at(-1)}:`)),
  );
  return [
    html("h2", {}, "Model"),
    ...pairs(data.facts),
    html(
      "p",
      { class: "faint" },
      "Drag or scroll to move, pinch or Ctrl-scroll to zoom, and click a node to see its details.",
    ),
    ...section("Operators", counts),
    ...section("Inputs", withRole("input")),
    ...section("Outputs", withRole("output")),
  ];
}

function describeNode(box) {
  const { operator, name, role, inputs, outputs, attributes = [], subgraphs = [] } = box.node;
  const wire = ({ name, type, elements }, links) =>
    html(
      "div",
      { class: "wire" },
      html("div", { class: "code" }, name),
      html("div", { class: "code faint" }, type, elements && ` = ${elements}`),
      links,
    );
  const source = ({ from }) => (from === undefined ? [] : [link(sheets[box.sheet].boxes[from])]);
  const readers = ({ name }) =>
    box.readers.filter((reader) => reader.node.inputs.some((input) => input.name === name));
  const subgraph = (index) =>
    item(box.colour, sheets[index].name.split(" of ")[0], "open", () => showSheet(index));
  return [
    html("h2", {}, swatch(box.colour), operator, role === "unsupported" && " (not supported)"),
    html("div", { class: "code" }, name),
    ...section("Attributes", pairs(attributes)),
    ...section("Subgraphs", subgraphs.map(subgraph)),
    ...section(
      "Inputs",
      some(inputs, (input) => wire(input, source(input))),
    ),
    ...section(
      "Outputs",
      some(outputs, (output) => wire(output, some(readers(output), link))),
    ),
  ];
}

function showSheet(index) {
  openSheet(index);
  select(null);
}

// A box matches if it has every word. A word that ends in a colon must be its operator, as in `Add:`.
function search(query) {
  byId("search").value = query;
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (box, word) =>
    word.endsWith(":")
      ? `.${box.node.operator.toLowerCase()}:`.endsWith(`.${word}`)
      : box.text.includes(word);
  matches = words.length
    ? sheets.flatMap((sheet) => sheet.boxes.filter((box) => words.every((word) => has(box, word))))
    : [];
  view.matches = new Set(matches);
  byId("results").replaceChildren(...some(matches, link));
  byId("results").hidden = !matches.length;
  if (matches.length) goTo(matches[0]);
  else select(null);
}

function nextMatch(step) {
  if (matches.length) goTo(matches.at((matches.indexOf(view.selected) + step) % matches.length));
}

const KEYS = {
  "/": () => byId("search").select(),
  "+": () => view.zoom(1.4),
  "=": () => view.zoom(1.4),
  "-": () => view.zoom(1 / 1.4),
  0: () => view.fit(),
  ArrowUp: () => view.pan(0, -ROW),
  ArrowDown: () => view.pan(0, ROW),
  ArrowLeft: () => view.pan(-ROW, 0),
  ArrowRight: () => view.pan(ROW, 0),
  PageUp: () => view.pan(0, -0.9 * view.canvas.clientHeight),
  PageDown: () => view.pan(0, 0.9 * view.canvas.clientHeight),
  Home: () => view.reveal(view.layout.rows[0][0]),
  End: () => view.reveal(view.layout.rows.at(-1)[0]),
  Escape: () => search(""),
};
const SEARCH_KEYS = {
  Enter: (event) => nextMatch(event.shiftKey ? -1 : 1),
  ArrowDown: () => nextMatch(1),
  ArrowUp: () => nextMatch(-1),
  Escape: () => {
    search("");
    view.canvas.focus();
  },
};

document.onkeydown = (event) => {
  const action = (event.target === byId("search") ? SEARCH_KEYS : KEYS)[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target === byId("sheet")) return;
  event.preventDefault();
  action(event);
};
byId("search").oninput = (event) => search(event.target.value);
byId("zoom-in").onclick = KEYS["+"];
byId("zoom-out").onclick = KEYS["-"];
byId("fit").onclick = KEYS[0];
fill(
  byId("sheet"),
  { onchange: (event) => showSheet(Number(event.target.value)) },
  sheets.map(({ name }, value) => html("option", { value }, name)),
);
byId("sheet").hidden = sheets.length === 1;
showSheet(0);
