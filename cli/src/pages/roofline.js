// The roofline chart: a kernel's speed against its arithmetic for each byte, both on logarithmic axes.

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// `decorate` gives the attributes of a row's circle.
function rooflineChart(rows, { gflops: peak, gigabytes_per_second: bandwidth }, decorate) {
  const [width, height, left, right, top, bottom] = [640, 300, 48, 626, 14, 264];
  const dots = rows.filter((row) => row.flops > 0 && row.bytes > 0 && row.ms > 0);
  const ridge = peak / bandwidth;
  const intensity = (row) => row.flops / row.bytes;
  const axis = (low, high, start, end) => {
    const first = Math.floor(Math.log10(low));
    const place = (value) => start + ((end - start) * Math.log(value / low)) / Math.log(high / low);
    const powers = Array.from(
      { length: Math.ceil(Math.log10(high)) - first + 1 },
      (_, index) => 10 ** (first + index),
    );
    const ticks = powers
      .flatMap((power) => (high / low < 1000 ? [power, 3 * power] : [power]))
      .filter((tick) => tick >= low && tick <= high);
    return Object.assign(place, { low, high, ticks });
  };
  const x = axis(
    Math.min(ridge / 8, least(dots, intensity) / 2),
    Math.max(ridge * 8, greatest(dots, intensity) * 2),
    left,
    right,
  );
  const y = axis(
    Math.min(x.low * bandwidth, least(dots, (row) => row.gflops) / 1.5),
    1.8 *
      Math.max(
        peak,
        greatest(dots, (row) => row.gflops),
      ),
    bottom,
    top,
  );
  const text = (x, y, anchor, label, more) => svg("text", { x, y, "text-anchor": anchor, ...more }, label);
  const tickLabel = (tick) => String(Number(tick.toPrecision(1)));
  const corners = [
    [x.low, x.low * bandwidth],
    [ridge, peak],
    [x.high, peak],
  ].map(([a, b]) => [x(a), y(b)]);
  const [[x1, y1], [x2, y2]] = corners;
  const slope = `rotate(${(Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI} ${(x1 + x2) / 2} ${(y1 + y2) / 2})`;
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Roofline" },
    x.ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
      text(x(tick), bottom + 14, "middle", tickLabel(tick)),
    ]),
    y.ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      text(left - 6, y(tick) + 4, "end", tickLabel(tick)),
    ]),
    text((left + right) / 2, height - 4, "middle", "FLOP for each byte"),
    text(-(top + bottom) / 2, 11, "middle", "GFLOP/s", { transform: "rotate(-90)" }),
    svg("polyline", { class: "roof", points: corners.join(" ") }),
    dots.map((row) =>
      svg("circle", {
        cx: x(intensity(row)),
        cy: y(row.gflops),
        r: 3 + 22 * Math.sqrt(row.share),
        ...decorate(row),
      }),
    ),
    text(x2 + 4, y2 - 7, "start", `${peak.toFixed(0)} GFLOP/s`, { class: "roof-label" }),
    text((x1 + x2) / 2, (y1 + y2) / 2 - 7, "middle", `${bandwidth.toFixed(0)} GB/s`, {
      class: "roof-label",
      transform: slope,
    }),
  );
}
