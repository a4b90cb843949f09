// Draws the history of throughput and latency.

import { brief, byId, duration, el, show, svg, whole } from "./dom.js";

const margin = { left: 48, right: 6, top: 10, bottom: 20 };
const windowsSeconds = [30, 60, 120, 300];
// A node measures only while somebody watches. No line is drawn across a longer pause than this.
const gapMs = 5000;

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}

// runs splits samples where there are gaps, or where the field was not measured.
function runs(samples, field) {
  const all = [];
  let last;
  for (const sample of samples.filter((s) => s[field] !== undefined)) {
    if (!last || sample.at - last.at > gapMs) all.push([]);
    all.at(-1).push((last = sample));
  }
  return all;
}

const ago = (seconds) => (seconds === 0 ? "now" : seconds % 60 ? `−${seconds} s` : `−${seconds / 60} min`);

function draw(id, view, { fields, least, label }) {
  const { width, height } = byId(id).getBoundingClientRect();
  const age = view.now - (view.history[0]?.at ?? view.now);
  const seconds = windowsSeconds.find((s) => s * 1000 >= age) ?? windowsSeconds.at(-1);
  const start = view.now - seconds * 1000;
  const samples = view.history.filter((s) => s.at >= start);
  const top = roundUp(Math.max(least, ...samples.map((s) => s[fields[0]] ?? 0)));
  const x = (at) => margin.left + ((at - start) / (view.now - start)) * (width - margin.left - margin.right);
  const y = (value) => margin.top + (1 - value / top) * (height - margin.top - margin.bottom);

  const grid = [0, top / 2, top].flatMap((value) => [
    svg("path", { class: "grid", d: `M${x(start)} ${y(value)}H${x(view.now)}` }),
    svg("text", { x: margin.left - 7, y: y(value) + 4, "text-anchor": "end" }, value && label(value)),
  ]);
  const times = ["end", "middle", "start"].map((anchor, i) =>
    svg("text", { x: x(view.now - i * seconds * 500), y: height - 3, "text-anchor": anchor }, ago((i * seconds) / 2)));
  const lines = fields.flatMap((field, i) => runs(samples, field).flatMap((run) => {
    const d = "M" + run.map((s) => `${x(s.at)} ${y(s[field])}`).join("L") + "h0";
    return [
      i === fields.length - 1 && svg("path", { class: "area", d: `${d}V${y(0)}H${x(run[0].at)}z` }),
      svg("path", { class: `line ${field}`, d }),
    ];
  }));
  const deaths = view.events.filter((e) => e.kind === "down" && e.at >= start).map((e) =>
    svg("g", { class: "death" }, svg("title", {}, e.text),
      svg("path", { d: `M${x(e.at)} ${y(0)}V${margin.top + 3}` }), svg("path", { d: `M${x(e.at) - 3} 3l6 6m0-6l-6 6` })));
  show(id, grid, times, lines, deaths);
}

export function showCharts(view) {
  draw("rate", view, { fields: ["rate"], least: 10, label: brief });
  draw("latency", view, { fields: ["p99", "p50"], least: 0.001, label: duration });
  const last = view.history.findLast((s) => view.now - s.at < gapMs);
  const key = (field, name) => el("span", el(`i.key.${field}`), `${name} `, el("b", last?.[field] ? duration(last[field]) : "–"));
  show("rate-now", el("span", el("b", last ? whole(last.rate) : "–"), " commands/s"));
  show("latency-now", key("p50", "p50"), key("p99", "p99"));
}
