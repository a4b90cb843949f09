// Draws the jobs, events and clients.

import { badge, bytes, clock, counted, el, icon, show, titled, whole } from "./dom.js";

const shownEndedJobs = 2;
const jobTones = { running: "move", cancelling: "warn", done: "good", cancelled: "warn" };
const eventTones = { down: "bad", up: "good", leader: "lead", member: "warn", move: "move", job: "move" };

const orElse = (items, words) => (items.length > 0 ? items : el("li.empty", words));
const ended = (job) => job.state === "done" || job.state === "cancelled";

function jobItem(job) {
  const share = job.total_bytes > 0 ? job.bytes / job.total_bytes : job.slots_moved / job.slots || 0;
  const figures = [
    job.total_bytes > 0 && `${bytes(job.bytes)} of ${bytes(job.total_bytes)} copied`,
    job.slots > 0 && `${whole(job.slots_moved)} of ${counted(job.slots, "slot")} handed over`,
  ];
  return el(`li.job.${job.state}`,
    el("div", el("span", job.summary), badge(jobTones[job.state], job.state)),
    !ended(job) && Object.assign(el("progress"), { value: Math.min(share, 1) }),
    figures.filter(Boolean).map((figure) => el("p", figure)),
    job.waiting && el("p", `Waiting for ${job.waiting}`));
}

const eventItem = (event) => el(`li.event.${event.kind}`, icon(eventTones[event.kind]), el("span", event.text), el("time", clock(event.at)));

const clientItem = (client) => el("li.client",
  titled(el(client.named ? "span.name" : "span.name.unnamed", client.name), client.name),
  el("small", counted(client.connections, "connection")), el("b", whole(client.rate)));

export function showLists({ status, events, clients }) {
  const jobs = status.jobs.toReversed();
  show("jobs", orElse([...jobs.filter((job) => !ended(job)), ...jobs.filter(ended).slice(0, shownEndedJobs)].map(jobItem), "No reshard, rebalance or removal has run."));
  show("events", orElse(events.toReversed().map(eventItem), "Nothing has happened since this node started."));
  show("clients", clients ? orElse(clients.map(clientItem), "Nobody is connected.") : el("li.empty", "Your user may not run CLIENT LIST."));
}
