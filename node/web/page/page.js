// Asks the node for its view of the cluster every second, and draws it.

import { showCharts } from "./chart.js";
import { showCluster } from "./cluster.js";
import { byId, clock, el, icon, show } from "./dom.js";
import { showLists } from "./lists.js";

const intervalMs = 1000;
const patienceMs = 3000;
const refusals = { 401: "no longer accepts this password", 403: "no longer lets this user see the cluster", 503: "is starting or stopping" };

let latest;

function showView(view) {
  latest = view;
  document.body.className = "live";
  document.querySelector("main").hidden = false;
  byId("lost").hidden = true;
  show("pulse", el("span", "Live"));
  show("origin", el("span", "cluster ", el("span.addr", view.status.cluster.slice(0, 8)), " as seen by ", el("span.addr", view.self)));
  showCluster(view);
  showCharts(view);
  showLists(view);
}

function showLost(why) {
  document.body.className = "lost";
  document.title = "No contact · Flotilla";
  byId("lost").hidden = false;
  show("pulse", el("span", "No contact"));
  show("lost", icon("bad"), el("span", el("strong", `This page's node${latest ? `, ${latest.self},` : ""} ${why}. `),
    latest && `What you see is from ${clock(latest.now)}. `, "The rest of the cluster may be well. The page keeps trying."));
}

// ask tries twice, as a browser that has stalled or slept finds its timeout over through no fault of the node.
async function ask(triesLeft = 1) {
  try {
    // A link may hold a user and a password, which fetch refuses in a URL.
    const url = new URL("view.json", location.origin + location.pathname);
    const response = await fetch(url, { signal: AbortSignal.timeout(patienceMs) });
    return response.ok ? { view: await response.json() } : { why: refusals[response.status] ?? `answers with error ${response.status}` };
  } catch {
    return triesLeft > 0 ? ask(triesLeft - 1) : { why: "does not answer" };
  }
}

async function refresh() {
  const started = performance.now();
  const { view, why } = await ask();
  setTimeout(refresh, Math.max(0, started + intervalMs - performance.now()));
  if (view) showView(view);
  else showLost(why);
}

addEventListener("resize", () => latest && showCharts(latest));
refresh();
