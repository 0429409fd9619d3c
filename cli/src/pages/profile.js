// The page of a profile.

const PALETTE = [
  "#2f6fde",
  "#e08a1e",
  "#2a9d62",
  "#c2479b",
  "#8a5cd6",
  "#0f9aa8",
  "#d1493b",
  "#94a11f",
  "#a8704a",
];
const OTHERS = "#8891a0";
const MOST_OPERATORS = 12;
// Calls that take less than this share of a run are drawn together with their neighbours.
const THINNEST = 1 / 3000;

const { rows, roofline } = data;
const total = sum(rows, (row) => row.ms);
const operators = [...Map.groupBy(rows, (row) => row.operator)]
  .map(([name, rows]) => ({ name, ms: sum(rows, (row) => row.ms), calls: sum(rows, (row) => row.calls) }))
  .sort((a, b) => b.ms - a.ms);
const colours = new Map(operators.map(({ name }, rank) => [name, PALETTE[rank] ?? OTHERS]));
for (const row of rows) {
  const rate = (count) => (row.ms > 0 ? count / row.ms / 1e6 : 0);
  Object.assign(row, {
    share: row.ms / total,
    gflops: rate(row.flops),
    gigabytes: rate(row.bytes),
    colour: colours.get(row.operator),
  });
  const [arithmetic, memory] = [row.gflops / roofline.gflops, row.gigabytes / roofline.gigabytes_per_second];
  Object.assign(row, {
    ofRoof: Math.max(arithmetic, memory),
    roof: row.bytes ? (arithmetic > memory ? "arithmetic" : "memory") : "",
  });
}

const figure = (value) =>
  value >= 100 ? value.toFixed(0) : value >= 0.001 ? value.toPrecision(3) : value.toFixed(4);
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const bar = (share, colour) =>
  html("span", { class: "bar", style: `width: ${100 * Math.min(1, share)}%; background: ${colour}` });
const meter = (share, colour) => [percent(share), html("span", { class: "meter" }, bar(share, colour))];

// Each is a heading, what sorts it, whether it holds numbers, and a row's cell.
const COLUMNS = [
  ["operator", "operator", false, (row) => [swatch(row.colour), row.operator]],
  ["ms", "ms", true, (row) => figure(row.ms)],
  ["share", "share", true, (row) => percent(row.share)],
  ["calls", "calls", true, (row) => String(row.calls)],
  ["GFLOP/s", "gflops", true, (row) => row.flops && figure(row.gflops)],
  ["GB/s", "gigabytes", true, (row) => row.bytes && figure(row.gigabytes)],
  ["of its roof", "ofRoof", true, (row) => row.bytes && meter(row.ofRoof, row.colour)],
  ["roof", "roof", false, (row) => row.roof],
  [
    "kernel",
    "kernel",
    false,
    (row) => [row.kernel, html("div", { class: "code faint" }, `${row.shapes} ${row.node}`)],
  ],
];

let chosen = null;
let sorting = COLUMNS[1];

// The attributes of a mark that stands for a row, with a tip that starts with `heading`.
function mark(row, heading = `${percent(row.share)}: ${figure(row.ms)} ms in ${counted(row.calls, "call")}`) {
  const tip = byId("tip");
  const onpointermove = ({ clientX, clientY }) => {
    const standing = row.bytes && html("div", {}, `${percent(row.ofRoof)} of the ${row.roof} roof`);
    tip.replaceChildren(
      html(
        "div",
        {},
        html("b", {}, row.operator),
        ` by ${row.kernel}`,
        html("div", {}, heading),
        standing,
        html("div", { class: "code faint" }, row.shapes),
      ),
    );
    tip.hidden = false;
    tip.style.left = `${clamp(clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${clamp(clientY + 14, 0, innerHeight - tip.offsetHeight)}px`;
  };
  return {
    fill: row.colour,
    class: chosen && chosen !== row.operator ? "muted" : "",
    onpointermove,
    onpointerleave: () => (tip.hidden = true),
  };
}

function timeline() {
  const length = sum(data.timeline, ([, , ms]) => ms);
  const blocks = [];
  let [start, end, longest] = [0, 0, null];
  data.timeline.forEach(([row, node, ms], index) => {
    end += ms / length;
    if (!longest || ms > longest.ms) longest = { row: rows[row], node, ms };
    if (end - start < THINNEST && index + 1 < data.timeline.length) return;
    const attributes = mark(longest.row, `${figure(longest.ms)} ms ${longest.node}`);
    blocks.push(
      svg("rect", {
        x: 1000 * start,
        width: 1000 * (end - start),
        y: -1,
        height: 12,
        "stroke-width": end - start > 0.003 ? 0.7 : 0,
        ...attributes,
      }),
    );
    [start, longest] = [end, null];
  });
  return svg(
    "svg",
    { viewBox: "0 0 1000 10", preserveAspectRatio: "none", role: "img", "aria-label": "Timeline" },
    blocks,
  );
}

function operatorBars() {
  const line = ({ name, ms, calls }) => {
    const onclick = () => {
      chosen = chosen === name ? null : name;
      render();
    };
    const attributes = {
      class: "operator",
      title: `${name}: ${counted(calls, "call")}. Click to see only these.`,
      "aria-pressed": chosen === name,
      onclick,
    };
    return html(
      "button",
      attributes,
      html("span", {}, name),
      html("span", {}, bar(ms / operators[0].ms, colours.get(name))),
      html("span", { class: "faint" }, `${figure(ms)} ms`),
      html("span", {}, percent(ms / total)),
    );
  };
  const rest = operators.slice(MOST_OPERATORS);
  const note =
    rest.length &&
    html(
      "p",
      { class: "faint" },
      `${counted(rest.length, "more operator")}: ${percent(sum(rest, ({ ms }) => ms) / total)}`,
    );
  return html("div", {}, operators.slice(0, MOST_OPERATORS).map(line), note);
}

function table() {
  const [, key, isNumber] = sorting;
  const shown = rows.filter((row) => !chosen || row.operator === chosen);
  shown.sort((a, b) => (isNumber ? b[key] - a[key] : a[key].localeCompare(b[key])));
  const side = ([, , isNumber]) => (isNumber ? { class: "number" } : {});
  const heading = (column) => {
    const onclick = () => {
      sorting = column;
      render();
    };
    const order = column === sorting ? { "aria-sort": isNumber ? "descending" : "ascending" } : {};
    return html("th", { ...side(column), ...order }, html("button", { onclick }, column[0]));
  };
  const line = (row) =>
    html(
      "tr",
      {},
      COLUMNS.map((column) => html("td", side(column), column[3](row))),
    );
  return [html("thead", {}, html("tr", {}, COLUMNS.map(heading))), html("tbody", {}, shown.map(line))];
}

function render() {
  byId("timeline").replaceChildren(timeline());
  byId("operators").replaceChildren(operatorBars());
  byId("roofline").replaceChildren(rooflineChart(rows, roofline, (row) => mark(row)));
  byId("kernels").replaceChildren(...table());
}

const headline = (value, label) =>
  html("div", {}, html("b", {}, value), html("span", { class: "faint" }, label));
fill(byId("figures"), {}, [
  headline(`${figure(total)} ms`, "in kernels"),
  headline(figure(total && sum(rows, (row) => row.flops) / total / 1e6), "GFLOP/s"),
  headline(String(sum(rows, (row) => row.calls)), "calls"),
]);
byId("setting").textContent =
  `Medians of ${counted(data.runs, "run")} on ${data.device}, ${counted(data.threads, "thread")}, ${data.isa}`;
byId("roofs").textContent =
  "The roofs are this machine's measured f32 matrix product and memory stream; integer products and data in the cache can pass them. " +
  "A larger circle takes more time. Operators that are not products are in the table.";
render();
