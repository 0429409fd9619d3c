// A layered layout, from top to bottom, in time nearly linear in the size of the graph.
//
// An edge that passes through rows has a waypoint in each. All the edges from one node share theirs, so a mask that
// thirty layers read is one line and not thirty.

const ROW = 72;
const BOX_HEIGHT = 38;
const BOX_GAP = 18;
const LINE_GAP = 9;
// How far a point may move in one pass to make a line straight.
const SLACK = 70;
// Past this many waypoints, the longest edges are drawn straight.
const MOST_WAYPOINTS = 200_000;

// `boxes` are in an order in which they can run, and have a `width` and the `sources` that they read.
function layOut(boxes) {
  for (const box of boxes) Object.assign(box, { above: [], below: [], readers: [], trunk: [box] });
  for (const box of boxes) for (const source of box.sources) source.readers.push(box);
  const rows = assignRows(boxes);
  const straight = addWaypoints(boxes, rows);
  orderRows(rows);
  placeRows(rows);
  for (let pass = 0; pass < 4; pass++) straighten(rows);
  const points = rows.flat();
  const left = Math.min(
    0,
    least(points, (point) => point.x - point.width / 2),
  );
  const right = Math.max(
    0,
    greatest(points, (point) => point.x + point.width / 2),
  );
  return { boxes, rows, straight, left, right, height: rows.length * ROW };
}

// Each box lies as late as it can, so that an input or a size is computed beside the node that reads it.
function assignRows(boxes) {
  for (const box of boxes)
    box.row = Math.max(
      0,
      greatest(box.sources, (source) => source.row + 1),
    );
  for (const box of boxes.toReversed())
    if (box.readers.length) box.row = least(box.readers, (reader) => reader.row) - 1;
  for (const box of boxes)
    if (!box.readers.length)
      box.row = Math.max(
        0,
        greatest(box.sources, (source) => source.row + 1),
      );
  const rows = Array.from(
    {
      length: Math.max(
        1,
        greatest(boxes, (box) => box.row + 1),
      ),
    },
    () => [],
  );
  for (const box of boxes) rows[box.row].push(box);
  return rows;
}

// Gives the edges that are left without waypoints.
function addWaypoints(boxes, rows) {
  const link = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  const span = (box) =>
    Math.max(
      0,
      greatest(box.readers, (reader) => reader.row - box.row - 1),
    );
  const straight = [];
  let room = MOST_WAYPOINTS;
  for (const [box, length] of boxes.map((box) => [box, span(box)]).sort((a, b) => a[1] - b[1])) {
    room -= length;
    for (let step = 1; room >= 0 && step <= length; step++) {
      const waypoint = { row: box.row + step, width: 0, above: [], below: [] };
      link(box.trunk.at(-1), waypoint);
      box.trunk.push(waypoint);
      rows[waypoint.row].push(waypoint);
    }
    for (const reader of box.readers) {
      const last = box.trunk[reader.row - box.row - 1];
      if (last) link(last, reader);
      else straight.push([box, reader]);
    }
  }
  return straight;
}

// Sorts each row by the mean place of its neighbours in the row before, downward and upward in turn.
function orderRows(rows) {
  const number = (row) => row.forEach((point, index) => (point.place = (index + 0.5) / row.length));
  rows.forEach(number);
  for (let sweep = 0; sweep < 6; sweep++) {
    const side = sweep % 2 ? "above" : "below";
    for (const row of sweep % 2 ? rows : rows.toReversed()) {
      for (const point of row) {
        if (point[side].length) point.place = sum(point[side], (other) => other.place) / point[side].length;
      }
      number(row.sort((a, b) => a.place - b.place));
    }
  }
}

// Draws each point toward its neighbours, most strongly along a line, and all of them gently toward the middle.
function placeRows(rows) {
  const stiffness = (a, b) => (a.width && b.width ? 2 : a.width || b.width ? 0.4 : 6);
  rows.forEach((row) =>
    spread(
      row,
      row.map(() => ({ x: 0, weight: 1 })),
    ),
  );
  for (let sweep = 0; sweep < 24; sweep++) {
    for (const row of sweep % 2 ? rows.toReversed() : rows) {
      const wishes = row.map((point) => {
        let [pull, weight] = [0, point.width ? 0.05 : 0.005];
        for (const side of [point.above, point.below]) {
          for (const other of side) {
            pull += stiffness(point, other) * other.x;
            weight += stiffness(point, other);
          }
        }
        return { x: pull / weight, weight };
      });
      spread(row, wishes);
    }
  }
  rows.forEach((row, index) => row.forEach((point) => (point.y = (index + 0.5) * ROW)));
}

const distance = (a, b) => (a.width + b.width) / 2 + (a.width || b.width ? BOX_GAP : LINE_GAP);

// The positions nearest to the wishes that keep the order and the gaps: neighbours that would overlap move as a block.
function spread(row, wishes) {
  const [offsets, blocks] = [[], []];
  row.forEach((point, index) => {
    const before = row[index - 1];
    offsets.push(before ? offsets.at(-1) + distance(before, point) : 0);
    let block = { x: wishes[index].x - offsets[index], weight: wishes[index].weight, start: index };
    while (blocks.length && blocks.at(-1).x > block.x) {
      const last = blocks.pop();
      const weight = last.weight + block.weight;
      block = { x: (last.x * last.weight + block.x * block.weight) / weight, weight, start: last.start };
    }
    blocks.push(block);
  });
  blocks.forEach(({ x, start }, index) => {
    for (let at = start; at < (blocks[index + 1]?.start ?? row.length); at++) row[at].x = x + offsets[at];
  });
}

// Lines up the waypoints of an edge, and boxes that only follow one another, for as long as their neighbours leave room.
function straighten(rows) {
  const follower = (point) => {
    if (!point.width) return point.below.find((next) => !next.width);
    const [next] = point.below;
    return point.below.length === 1 && next.width && next.above.length === 1 ? next : undefined;
  };
  rows.forEach((row) => row.forEach((point, index) => (point.index = index)));
  const done = new Set();
  for (const first of rows.flat()) {
    const run = [];
    let [low, high] = [-Infinity, Infinity];
    for (let point = first; point && !done.has(point); point = follower(point)) {
      const [before, after] = [rows[point.row][point.index - 1], rows[point.row][point.index + 1]];
      const from = Math.max(low, point.x - SLACK, before ? before.x + distance(before, point) : -Infinity);
      const to = Math.min(high, point.x + SLACK, after ? after.x - distance(point, after) : Infinity);
      if (from > to) break;
      [low, high] = [from, to];
      run.push(point);
      done.add(point);
    }
    const x = clamp(sum(run, (point) => point.x) / run.length, low, high);
    for (const point of run) point.x = x;
  }
}
