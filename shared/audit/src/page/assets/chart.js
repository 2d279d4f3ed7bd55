// Cost and nodes over time as steps, with marks for evictions and for nodes bought on a forecast; and the load
// beside its forecast.

import { clock, counted, day, money } from "./dom.js";

/** @import { Point, View } from "./types.d.ts" */

const HEIGHT = 170;
// The slider under the chart has the same margins.
const MARGIN = { left: 56, right: 76, top: 10, bottom: 24 };
const STRIP = { top: 8, floor: 56 };
const LINES = 4;
const HOUR = 3_600_000;
const TICKS = [1e3, 5e3, 15e3, 6e4, 3e5, 9e5, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, 24 * HOUR, 168 * HOUR, 672 * HOUR];

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 * @returns {SVGElement}
 */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/**
 * A round distance between grid lines, with which they reach past `most`.
 * @param {number} most
 * @param {number} least
 * @returns {number}
 */
function spacing(most, least) {
  const rough = Math.max((most * 1.05) / LINES, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((factor) => factor * power >= rough) ?? 10);
}

/**
 * @param {Element} svg
 * @param {View} view
 * @param {number | null} cursor
 */
export function drawChart(svg, { points, marks, present: end }, cursor) {
  const [first] = points;
  if (!first) return svg.replaceChildren();
  const [right, floor] = [svg.clientWidth - MARGIN.right, HEIGHT - MARGIN.bottom];
  const span = Math.max(end - first[0], 1);
  /** @type {(time: number) => number} */
  const x = (time) => MARGIN.left + ((time - first[0]) / span) * (right - MARGIN.left);
  /** @type {(lines: number) => number} */
  const y = (lines) => floor - (lines / LINES) * (floor - MARGIN.top);
  const perCost = spacing(Math.max(...points.map((point) => point[1])), 10_000);
  const perNodes = spacing(Math.max(...points.map((point) => point[2])), 1);

  const parts = [];
  for (let line = 0; line <= LINES; line++) {
    parts.push(
      shape("path", { class: "grid", d: `M${MARGIN.left} ${y(line)}H${right}` }),
      shape("text", { x: MARGIN.left - 8, y: y(line) + 4, "text-anchor": "end" }, money((line * perCost) / 1e6)),
      shape("text", { x: right + 8, y: y(line) + 4 }, (line * perNodes).toLocaleString("en")),
    );
  }
  const tick = TICKS.find((length) => (length / span) * (right - MARGIN.left) >= 90) ?? span;
  const zone = new Date(end).getTimezoneOffset() * 60_000;
  for (let time = Math.ceil((first[0] - zone) / tick) * tick + zone; time <= end; time += tick) {
    const midnight = (time - zone) % (24 * HOUR) === 0;
    const label = midnight ? day(time) : clock(time).slice(0, tick < 6e4 ? 8 : 5);
    parts.push(shape("text", { x: x(time), y: HEIGHT - 6, "text-anchor": "middle" }, label));
  }

  /** @type {(value: (point: Point) => number) => string} */
  const steps = (value) =>
    `M${MARGIN.left} ${y(value(first))}${points.map((point) => `H${x(point[0])}V${y(value(point))}`).join("")}H${right}`;
  const cost = steps((point) => point[1] / perCost);
  parts.push(
    shape("path", { class: "area", d: `${cost}V${floor}H${MARGIN.left}Z` }),
    shape("path", { class: "count", d: steps((point) => point[2] / perNodes) }),
    shape("path", { class: "cost", d: cost }),
  );
  const most = Math.max(...marks.map(([, evicted]) => evicted), 10);
  for (const [time, evicted, forecast] of marks) {
    /** @type {(kind: string, d: string, title: string) => void} */
    const mark = (kind, d, title) => {
      const path = shape("path", { class: kind, d });
      path.append(shape("title", {}, `${clock(time)}: ${title}`));
      parts.push(path);
    };
    if (evicted) mark("evictions", `M${x(time)} ${floor}v${-4 - (36 * evicted) / most}`, counted(evicted, "eviction"));
    if (forecast) mark("forecast", `M${x(time)} ${MARGIN.top}l3 3l-3 3l-3 -3z`, `${counted(forecast, "node")} on a forecast`);
  }
  if (cursor !== null) parts.push(shape("path", { class: "cursor", d: `M${x(cursor)} ${MARGIN.top}V${floor}` }));
  svg.replaceChildren(...parts);
}

/**
 * The strip under the chart, on the same time axis.
 * @param {Element} svg
 * @param {View} view
 */
export function drawLoad(svg, { points, load, present: end }) {
  const start = points[0]?.[0] ?? end;
  const right = svg.clientWidth - MARGIN.right;
  const cpus = Math.ceil(Math.max(...load.map(([, requested, expected]) => Math.max(requested ?? 0, expected ?? 0)), 1) / 1000);
  /** @type {(millicores: number) => number} */
  const y = (millicores) => STRIP.floor - (millicores / 1000 / cpus) * (STRIP.floor - STRIP.top);
  /** @type {(column: 1 | 2) => string} */
  const line = (column) => {
    const segments = load.map((point, index) => {
      const [value, x] = [point[column], MARGIN.left + ((point[0] - start) / Math.max(end - start, 1)) * (right - MARGIN.left)];
      return value === null ? "" : `${(load[index - 1]?.[column] ?? null) === null ? "M" : "L"}${x} ${y(value)}`;
    });
    return segments.join("");
  };
  const axis = [0, cpus].flatMap((count) => [
    shape("path", { class: "grid", d: `M${MARGIN.left} ${y(count * 1000)}H${right}` }),
    shape("text", { x: MARGIN.left - 8, y: y(count * 1000) + 4, "text-anchor": "end" }, count.toLocaleString("en")),
  ]);
  svg.replaceChildren(...axis, shape("path", { class: "requested", d: line(1) }), shape("path", { class: "forecast", d: line(2) }));
}
