// Builds elements and words. Text only ever becomes textContent or an attribute, never markup.

export const byId = (id) => document.getElementById(id);

function fill(element, content) {
  for (const part of content.flat()) {
    if (part instanceof Node) {
      element.append(part);
    } else if (part || part === 0) {
      element.append(Object.assign(new Text(), { textContent: part }));
    }
  }
  return element;
}

// el("li.job.done", ...) makes an li of those classes. Content that is false or empty is left out.
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, content);
}

export function svg(tag, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, content);
}

export const titled = (element, title) => Object.assign(element, { title });

export function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

// show replaces only the children that differ, so that selections and tooltips outlast a refresh.
export function show(id, ...content) {
  const parent = byId(id);
  const children = content.flat().filter(Boolean);
  children.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const marks = {
  good: "M4.6 8.3l2.3 2.3 4.5-4.9",
  warn: "M8 4.4v4.2M8 11.4v.1",
  bad: "M5.4 5.4l5.2 5.2M10.6 5.4l-5.2 5.2",
  move: "M4.5 8h7M8.7 5.2L11.5 8l-2.8 2.8",
  lead: "M6 12V4.5l5 2.2-5 2.2",
};

// icon gives each tone a mark of its own, so that none rests on colour.
export const icon = (tone) =>
  svg("svg", { class: `icon ${tone}`, viewBox: "0 0 16 16", "aria-hidden": true },
    svg("circle", { cx: 8, cy: 8, r: 8 }), svg("path", { d: marks[tone] }));

export const badge = (tone, text) => el(`span.badge.${tone}`, icon(tone), text);

const digits = (n) => String(Number(n.toPrecision(3)));

function scaled(n, step, units) {
  let unit = 0;
  for (; n >= 999.5 && unit < units.length - 1; unit++) n /= step;
  return digits(n) + units[unit];
}

export const whole = (n) => Math.round(n).toLocaleString("en-US");
export const brief = (n) => scaled(Math.round(n), 1000, ["", "k", "M", "G"]);
export const bytes = (n) => scaled(n, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
export const duration = (seconds) => scaled(seconds * 1e6, 1000, [" µs", " ms", " s"]);
export const counted = (n, one, many = one + "s") => `${whole(n)} ${n === 1 ? one : many}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);
