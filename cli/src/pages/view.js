// A layout on a canvas that pans and zooms, and a map of all of it. Only the rows in sight are drawn.

const TITLE_FONT = "600 13px system-ui, sans-serif";
const SMALL_FONT = "11px system-ui, sans-serif";
// Below this scale text cannot be read.
const LEGIBLE = 0.42;

class View {
  // The point of the layout at the middle of the canvas, and the pixels for each of its units.
  x = 0;
  y = 0;
  scale = 1;
  selected = null;
  matches = new Set();

  constructor(canvas, map, onSelect) {
    Object.assign(this, { canvas, map, onSelect });
    new ResizeObserver(() => this.redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.redraw();
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.onpointerdown = (event) => this.onPress(event);
    canvas.onpointermove = (event) => (canvas.style.cursor = this.boxAt(event) ? "pointer" : "");
    map.onpointerdown = map.onpointermove = (event) => {
      if (!event.buttons) return;
      map.setPointerCapture(event.pointerId);
      const y = (event.offsetY / map.clientHeight) * this.layout.height;
      const boxes = this.rowsBetween(y - 4 * ROW, y + 4 * ROW)
        .flat()
        .filter((point) => point.width);
      this.moveTo(boxes.length ? sum(boxes, (box) => box.x) / boxes.length : this.x, y);
    };
  }

  // A small graph is shown whole, and a large one from its top.
  show(layout) {
    this.layout = layout;
    this.fit();
    if (this.scale >= 0.7) return;
    const top = layout.rows
      .slice(0, 8)
      .flat()
      .filter((point) => point.width);
    this.scale = 0.9;
    this.moveTo(sum(top, (box) => box.x) / top.length, this.canvas.clientHeight / 2 / this.scale);
  }

  wholeScale() {
    const { left, right, height } = this.layout;
    return Math.min(1.15, this.canvas.clientWidth / (right - left + 80), this.canvas.clientHeight / height);
  }

  fit() {
    this.scale = this.wholeScale();
    this.moveTo((this.layout.left + this.layout.right) / 2, this.layout.height / 2);
  }

  reveal(box) {
    this.scale = Math.max(this.scale, 0.9);
    this.moveTo(box.x, box.y);
  }

  moveTo(x, y) {
    this.x = clamp(x, this.layout.left, this.layout.right);
    this.y = clamp(y, 0, this.layout.height);
    this.redraw();
  }

  pan(right, down) {
    this.moveTo(this.x + right / this.scale, this.y + down / this.scale);
  }

  // The point `around` stays where it is.
  zoom(factor, around = this) {
    const scale = clamp(this.scale * factor, Math.min(0.3, this.wholeScale()), 3);
    const ratio = this.scale / scale;
    this.scale = scale;
    this.moveTo(around.x + (this.x - around.x) * ratio, around.y + (this.y - around.y) * ratio);
  }

  pointAt({ offsetX, offsetY }) {
    const { clientWidth, clientHeight } = this.canvas;
    return {
      x: this.x + (offsetX - clientWidth / 2) / this.scale,
      y: this.y + (offsetY - clientHeight / 2) / this.scale,
    };
  }

  boxAt(event) {
    const { x, y } = this.pointAt(event);
    const isUnder = (box) => Math.abs(x - box.x) < box.width / 2 && Math.abs(y - box.y) < BOX_HEIGHT / 2;
    return this.layout.rows[Math.floor(y / ROW)]?.find(isUnder) ?? null;
  }

  rowsBetween(top, bottom) {
    return this.layout.rows.slice(Math.max(0, Math.floor(top / ROW)), Math.max(0, Math.ceil(bottom / ROW)));
  }

  // A pinch on a touchpad arrives as the wheel with Ctrl.
  onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 24 : 1;
    if (event.ctrlKey || event.metaKey)
      this.zoom(2 ** clamp((-event.deltaY * unit) / 100, -0.4, 0.4), this.pointAt(event));
    else this.pan(event.deltaX * unit, event.deltaY * unit);
  }

  onPress(press) {
    const [drag, { x, y }] = [new AbortController(), this];
    const listen = (type, listener) => this.canvas.addEventListener(type, listener, { signal: drag.signal });
    let hasMoved = false;
    this.canvas.setPointerCapture(press.pointerId);
    listen("pointermove", ({ clientX, clientY }) => {
      const [right, down] = [clientX - press.clientX, clientY - press.clientY];
      hasMoved ||= Math.hypot(right, down) > 4;
      if (hasMoved) this.moveTo(x - right / this.scale, y - down / this.scale);
    });
    listen("pointerup", (release) => hasMoved || this.onSelect(this.boxAt(release)));
    listen("lostpointercapture", () => drag.abort());
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const style = getComputedStyle(this.canvas);
      this.theme = Object.fromEntries(
        ["card", "ink", "faint", "wire", "accent"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
      );
      this.drawGraph(blank(this.canvas));
      this.drawMap(blank(this.map));
    });
  }

  drawGraph(pen) {
    const { clientWidth, clientHeight } = this.canvas;
    pen.translate(clientWidth / 2, clientHeight / 2);
    pen.scale(this.scale, this.scale);
    pen.translate(-this.x, -this.y);
    const [across, down] = [clientWidth / 2 / this.scale, clientHeight / 2 / this.scale + ROW];
    const points = this.rowsBetween(this.y - down, this.y + down).flat();
    const stroke = (colour, width, edges) => {
      pen.beginPath();
      for (const [upper, lower] of edges) traceEdge(pen, upper, lower);
      Object.assign(pen, { strokeStyle: colour, lineWidth: Math.max(width, (0.4 * width) / this.scale) });
      pen.stroke();
    };
    const isInSight = ([upper, lower]) => upper.y < this.y + down && lower.y > this.y - down;
    // From afar the edges would only blur the boxes.
    if (this.scale > 0.03) {
      stroke(
        this.theme.wire,
        1.1,
        points.flatMap((point) => point.below.map((lower) => [point, lower])),
      );
      stroke(this.theme.wire, 0.4, this.layout.straight.filter(isInSight));
    }
    if (this.selected) stroke(this.theme.accent, 2, edgesOf(this.selected).filter(isInSight));
    for (const box of points)
      if (box.width && Math.abs(box.x - this.x) < across + box.width) this.drawBox(pen, box);
  }

  drawBox(pen, box) {
    const outline = [box.x - box.width / 2, box.y - BOX_HEIGHT / 2, box.width, BOX_HEIGHT];
    const isDimmed = this.matches.size > 0 && !this.matches.has(box) && box !== this.selected;
    if (this.scale < LEGIBLE) {
      Object.assign(pen, { fillStyle: box.colour, globalAlpha: isDimmed ? 0.25 : 1 });
      pen.fillRect(
        outline[0],
        outline[1],
        Math.max(box.width, 2 / this.scale),
        Math.max(BOX_HEIGHT, 1 / this.scale),
      );
      return;
    }
    pen.beginPath();
    pen.roundRect(...outline, box.isPort ? BOX_HEIGHT / 2 : 6);
    Object.assign(pen, { fillStyle: this.theme.card, globalAlpha: 1 });
    pen.fill();
    Object.assign(pen, { fillStyle: box.colour, globalAlpha: isDimmed ? 0.05 : 0.2 });
    pen.fill();
    Object.assign(
      pen,
      box === this.selected
        ? { strokeStyle: this.theme.accent, lineWidth: 3 }
        : { strokeStyle: box.colour, lineWidth: 1.3 },
    );
    pen.globalAlpha = isDimmed ? 0.55 : 1;
    pen.stroke();
    Object.assign(pen, { textAlign: "center", font: TITLE_FONT, fillStyle: this.theme.ink });
    pen.fillText(box.title, box.x, box.y + (box.caption ? -2 : 4));
    Object.assign(pen, { font: SMALL_FONT, fillStyle: this.theme.faint });
    pen.fillText(box.caption, box.x, box.y + 12);
  }

  drawMap(pen) {
    const { clientWidth: width, clientHeight: height } = this.map;
    const { boxes, left, right } = this.layout;
    const [across, down] = [Math.min(0.3, (width - 16) / (right - left)), height / this.layout.height];
    const thickness = clamp(BOX_HEIGHT * down, 1, 12);
    for (const box of boxes) {
      pen.fillStyle = box.colour;
      const start = width / 2 + (box.x - box.width / 2 - (left + right) / 2) * across;
      pen.fillRect(start, box.y * down - thickness / 2, Math.max(2, box.width * across), thickness);
    }
    pen.fillStyle = this.theme.accent;
    for (const box of this.matches)
      if (box.layout === this.layout) pen.fillRect(width - 7, box.y * down - 1, 7, 2);
    const extent = Math.max(6, (this.canvas.clientHeight / this.scale) * down);
    Object.assign(pen, { strokeStyle: this.theme.ink, lineWidth: 1.5 });
    if (extent < height) pen.strokeRect(1, this.y * down - extent / 2, width - 2, extent);
  }
}

// A cleared canvas with a pixel for each of the screen's, and a pen that measures in those of the page.
function blank(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

// An edge leaves a row downward and enters the next downward. At a box it leans toward its other end.
function traceEdge(pen, upper, lower) {
  const lean = (point, other) => point.x + clamp((other.x - point.x) / 4, -point.width / 3, point.width / 3);
  const [from, to] = [lean(upper, lower), lean(lower, upper)];
  const reach = (point) => (point.width ? BOX_HEIGHT / 2 : 0);
  const [top, bottom] = [upper.y + reach(upper), lower.y - reach(lower)];
  const middle = (upper.y + lower.y) / 2;
  pen.moveTo(from, top);
  pen.bezierCurveTo(from, middle, to, middle, to, bottom);
  if (lower.width) {
    pen.moveTo(to - 3, bottom - 5);
    pen.lineTo(to, bottom);
    pen.lineTo(to + 3, bottom - 5);
  }
}

// The pieces of the edges into and out of a box.
function edgesOf(box) {
  const along = (source, rows) =>
    source.trunk.slice(1, rows).map((point, index) => [source.trunk[index], point]);
  const last = (source, reader) => [source.trunk[reader.row - source.row - 1] ?? source, reader];
  const inward = box.sources.flatMap((source) => [...along(source, box.row - source.row), last(source, box)]);
  return [...inward, ...along(box, Infinity), ...box.readers.map((reader) => last(box, reader))];
}
