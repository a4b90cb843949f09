// Draws the cluster's shape: its verdict, nodes, slots and shards.

import { badge, brief, byId, bytes, counted, el, icon, show, styled, sum, titled, whole } from "./dom.js";

const slotCount = 16384;
const slotsInRow = 4096;
const hues = 8;
const shownProblems = 3;
// Past these numbers, nodes are drawn smaller, and shards that are in trouble come first.
const manyNodes = 12;
const manyShards = 10;

const size = (ranges) => sum(ranges, ([first, last]) => last - first + 1);
const spell = (ranges) => ranges.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");
const compare = new Intl.Collator("en", { numeric: true }).compare;

// namesOf gives each address a colour and a short name: the port alone if all share a host.
function namesOf(nodes) {
  const addrs = nodes.map((n) => n.addr).sort(compare);
  const host = (addr) => addr.slice(0, addr.lastIndexOf(":"));
  const oneHost = addrs.every((addr) => host(addr) === host(addrs[0]));
  const hue = (addr) => `hue${addrs.indexOf(addr) % hues}`;
  const chip = (addr, ...more) =>
    titled(el("span.chip", el(`i.dot.${hue(addr)}`), el("span.addr", oneHost ? addr.slice(host(addr).length) : addr), ...more), addr);
  return { hue, chip };
}

function verdictOf({ status, moves }) {
  const unserved = sum(status.shards.filter((s) => !s.leader), (s) => size(s.slots));
  const down = status.nodes.filter((n) => !n.up).length;
  if (unserved > 0) return ["bad", `${counted(unserved, "slot has", "slots have")} no leader`];
  if (down > 0) return ["warn", `${counted(down, "node is", "nodes are")} down, and every slot is served`];
  if (!status.healthy) return ["warn", "Degraded, and every slot is served"];
  return ["good", moves.length > 0 ? "Healthy, and moving slots" : "Healthy"];
}

function showSummary(view) {
  const { nodes, shards, problems } = view.status;
  const [tone, words] = verdictOf(view);
  const more = problems.length - shownProblems;
  const details = problems.slice(0, shownProblems).join(" · ") + (more > 0 ? ` · and ${more} more` : "");
  document.title = `${words} · Flotilla`;
  byId("summary").className = tone;
  show("verdict", icon(tone), el("div", el("strong", words),
    titled(el("p", details || "Every node is up, and every shard has a leader and all its copies."), problems.join("\n"))));
  const total = (name, figure, of) => el("div", el("dt", name), el("dd", figure, of && el("small", ` / ${of}`)));
  show("totals",
    total("Nodes up", nodes.filter((n) => n.up).length, nodes.length),
    total("Shards led", shards.filter((s) => s.leader).length, shards.length),
    total("Keys", brief(sum(shards, (s) => s.keys))),
    total("Data", bytes(sum(shards, (s) => s.bytes))));
}

function nodeCard(node, view, names) {
  const load = view.loads[node.id];
  const holds = `leads ${counted(node.leads, "shard")}, follows ${node.copies - node.leads}`;
  const details = node.up
    ? [el("p", holds), el("p", bytes(node.bytes), load && ` · ${brief(load.rate)}/s · ${counted(load.connections, "client")}`)]
    : [el("p", `held ${counted(node.copies, "shard")}`), el("p", "not answering")];
  const card = el(`li.node.${node.up ? "up" : "down"}`,
    el("div", el(`i.dot.${names.hue(node.addr)}`), el("span.addr", node.addr), node.up ? badge("good", "up") : badge("bad", "down")), details);
  return titled(card, `${node.addr}\n${node.id}`);
}

function showNodes(view, names) {
  const nodes = view.status.nodes.toSorted((a, b) => compare(a.zone, b.zone) || compare(a.addr, b.addr));
  const zones = Map.groupBy(nodes, (n) => n.zone);
  byId("zones").classList.toggle("many", nodes.length > manyNodes);
  show("zones", [...zones].map(([zone, members]) => el("div.zone",
    (zone || zones.size > 1) && el("h3", el("span", zone || "No zone"), el("small", `${members.filter((n) => n.up).length} of ${members.length} up`)),
    el("ul", members.map((node) => nodeCard(node, view, names))))));
}

function showSlots({ status, moves }, names) {
  const rows = Array.from({ length: slotCount / slotsInRow }, () => el("div.track"));
  const percent = (slots) => `${(100 * slots) / slotsInRow}%`;
  const lay = (ranges, selector, label, title) => {
    for (const [first, last] of ranges) {
      for (let from = first, to; from <= last; from = to) {
        const row = Math.floor(from / slotsInRow);
        to = Math.min(last + 1, (row + 1) * slotsInRow);
        const block = titled(el(selector, el("span", label)), `Slots ${spell([[first, last]])}: ${title}`);
        rows[row].append(styled(block, { left: percent(from % slotsInRow), width: percent(to - from) }));
      }
    }
  };
  for (const { id, slots, leader } of status.shards) {
    lay(slots, `div.block.${leader ? names.hue(leader) : "leaderless"}`, id, `shard ${id}, ${leader ? `led by ${leader}` : "with no leader"}`);
  }
  for (const { slots, from, to } of moves) {
    const leader = status.shards.find((s) => s.id === to)?.leader;
    lay(slots, `div.block.moving.${leader ? names.hue(leader) : "hue7"}`, `${from} → ${to}`, `moving from shard ${from} to shard ${to}`);
  }
  show("slots", rows.map((track, i) => el("div.row", el("span", i * slotsInRow), track)));
}

// stateOf returns how urgent a shard's state is, its tone and its name.
function stateOf(shard, view) {
  const copies = view.copies[shard.id];
  const down = copies.filter((c) => c.state === "down").length;
  if (!shard.leader) return [4, "bad", "no leader"];
  if (down > 0) return [3, "warn", `${copies.length - down} of ${copies.length} copies`];
  if (copies.some((c) => c.state !== "current")) return [2, "warn", "catching up"];
  if (view.moves.some((m) => m.from === shard.id || m.to === shard.id)) return [1, "move", "moving slots"];
  return [0, "good", "healthy"];
}

function showShards(view, names) {
  const follower = (shard) => ({ addr, state, lag }) => {
    const note = state === "down" ? state : shard.leader && `${state === "current" ? "lag" : state} ${brief(lag)}`;
    const chip = names.chip(addr, el("small", note));
    chip.classList.add(state);
    return chip;
  };
  const rows = view.status.shards.map((shard) => {
    const [urgency, tone, state] = stateOf(shard, view);
    const row = el("tr", el("th", shard.id), el("td", badge(tone, state)), el("td.leader", shard.leader ? names.chip(shard.leader) : "–"),
      el("td", el("div.chips", view.copies[shard.id].filter((c) => c.addr !== shard.leader).map(follower(shard)))),
      el("td.number", shard.leader ? shard.term : "–"), titled(el("td.number", whole(size(shard.slots))), spell(shard.slots)),
      el("td.number", shard.leader ? whole(shard.keys) : "–"), el("td.number", shard.leader ? bytes(shard.bytes) : "–"));
    return { urgency, row };
  });
  if (rows.length > manyShards) rows.sort((a, b) => b.urgency - a.urgency);
  show("shards", rows.map(({ row }) => row));
  const { leader } = view.status.control;
  show("control", leader ? el("span", "Control group led by ", names.chip(leader)) : badge("bad", "The control group has no leader"));
}

export function showCluster(view) {
  const names = namesOf(view.status.nodes);
  showSummary(view);
  showNodes(view, names);
  showSlots(view, names);
  showShards(view, names);
}
