// A row's score along one field: a line for numbers and times, and a dot for each label.

import { element } from "./dom.js";

const HEIGHT = 230;
const MARGIN = { left: 48, right: 14, top: 14, bottom: 26 };

export function drawCurve(target, { points, own, isBars, omitted }, field, view, cutoff) {
  const wasOpen = target.querySelector("details")?.open ?? false;
  const notes = [
    cutoff !== null && "The dashed line is the cutoff.",
    own.x === null && `This row's value is ${own.label}, which gives ${own.score}.`,
    omitted > 0 && `${omitted.toLocaleString("en")} rarer labels are left out.`,
  ];
  const note = element("p", { className: "aside note" }, ["The other fields stay as they are.", ...notes.filter(Boolean)].join(" "));
  const scores = [...points, own].map(({ y }) => y).concat(cutoff ?? []);
  const axis = ticks(Math.min(...scores), Math.max(...scores), 4);
  if (isBars) {
    const shown = points.some(({ label }) => label === own.label) ? points : [...points, own];
    return target.replaceChildren(dots(shown, own, axis, cutoff), note);
  }
  const chart = lineChart(points, own, field, view, cutoff, axis, target.clientWidth);
  const line = ({ label, score }) => element("tr", {}, element("td", {}, label), element("td", {}, score));
  const head = element("tr", {}, element("th", {}, field.name), element("th", {}, view.score));
  const table = element("table", { className: "numbers" }, head, ...points.map(line));
  const numbers = element("details", { open: wasOpen }, element("summary", {}, "Show the numbers"), table);
  target.replaceChildren(chart, note, numbers);
}

/** Round numbers that enclose a range, in about `count` steps. */
function ticks(low, high, count) {
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = [low - (Math.abs(low) || 1) / 20, high + (Math.abs(high) || 1) / 20];
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function tickText(value, isPercent) {
  const notation = Math.abs(value) >= 1e5 ? "compact" : "standard";
  const options = { style: isPercent ? "percent" : "decimal", maximumSignificantDigits: 6, notation, useGrouping: "min2" };
  return value.toLocaleString("en", options).replace("-", "−");
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function lineChart(points, own, field, view, cutoff, axis, width) {
  const placed = [...points, ...(own.x === null ? [] : [own])].sort((a, b) => a.x - b.x);
  const [first, last] = [placed[0], placed.at(-1)];
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const x = (value) => left + ((value - first.x) / (last.x - first.x || 1)) * (right - left);
  const y = (value) => bottom - ((value - axis[0]) / (axis.at(-1) - axis[0])) * (bottom - top);
  const level = (value, kind) => shape("line", { class: kind, x1: left, x2: right, y1: y(value), y2: y(value) });
  const text = (words, atX, atY, anchor, kind = "") => shape("text", { x: atX, y: atY, "text-anchor": anchor, class: kind }, words);
  const summary = `${view.score} goes from ${first.score} at ${field.name} ${first.label} to ${last.score} at ${last.label}.`;
  const chart = shape("svg", { width, height: HEIGHT, role: "img", "aria-label": summary });
  for (const value of axis) {
    chart.append(level(value, "grid"), text(tickText(value, view.isPercent), left - 6, y(value) + 4, "end"));
  }
  if (field.kind === "number") {
    const isWhole = placed.every((point) => Number.isInteger(point.x));
    const isShown = (value) => value >= first.x && value <= last.x && (!isWhole || Number.isInteger(value));
    for (const value of ticks(first.x, last.x, width / 90).filter(isShown)) {
      chart.append(text(tickText(value, false), x(value), HEIGHT - 6, "middle"));
    }
  } else {
    chart.append(text(first.label, left, HEIGHT - 6, "start"), text(last.label, right, HEIGHT - 6, "end"));
  }
  if (cutoff !== null) chart.append(level(cutoff, "cutoff"));
  chart.append(shape("polyline", { points: placed.map((point) => `${x(point.x)},${y(point.y)}`).join(" ") }));
  if (own.x !== null) {
    const isLeft = x(own.x) < (left + right) / 2;
    const atY = y(own.y) + (y(own.y) < top + 20 ? 20 : -10);
    chart.append(
      shape("circle", { cx: x(own.x), cy: y(own.y), r: 5 }),
      text(`${own.label}: ${own.score}`, x(own.x) + (isLeft ? 6 : -6), atY, isLeft ? "start" : "end", "own"),
    );
  }
  return chart;
}

function dots(points, own, axis, cutoff) {
  const mark = (className, value) => {
    const made = element("span", { className });
    made.style.left = `${(100 * (value - axis[0])) / (axis.at(-1) - axis[0])}%`;
    return made;
  };
  const line = ({ label, score, y }) => {
    const track = element("div", { className: "track" }, cutoff !== null && mark("cutoff", cutoff), mark("dot", y));
    return element(
      "tr",
      { ariaCurrent: label === own.label },
      element("th", { scope: "row", dir: "auto" }, label),
      element("td", {}, score),
      element("td", { ariaHidden: "true" }, track),
    );
  };
  return element("table", { className: "dots" }, ...points.map(line));
}
