// Keeps the page up to date with one cluster, now or at the slider's moment.

import { drawChart } from "./chart.js";
import { byId, clock, day, el, fill } from "./dom.js";
import { drawFleet } from "./fleet.js";
import { drawPanels, explanation } from "./panels.js";

/** @import { View } from "./types.d.ts" */

const slider = /** @type {HTMLInputElement} */ (byId("slider"));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const clusters = /** @type {HTMLSelectElement} */ (byId("cluster"));
const dialog = /** @type {HTMLDialogElement} */ (byId("why"));

/** @type {View | null} */
let view = null;
/** @type {number | null} The moment shown, or null for the present. */
let at = null;
let watching = new AbortController();
let explaining = new AbortController();

/** @type {(millis: number) => Promise<void>} */
const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
/** @type {(error: unknown) => string} */
const wording = (error) =>
  error instanceof TypeError ? "loadline ui does not answer" : error instanceof Error ? error.message : String(error);

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} fields
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
async function ask(path, fields, signal) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries({ cluster: clusters.value, at, ...fields })) {
    if (value) query.set(name, String(value));
  }
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}?${query}`, {
    signal,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @param {string} text
 * @param {string} kind
 */
function showMoment(text, kind) {
  Object.assign(byId("moment"), { textContent: text, className: `pill ${kind}` });
}

/** @param {string[]} warnings */
function warn(warnings) {
  fill(byId("warnings"), warnings, (text) => el("li", "", text));
}

function drawTime() {
  if (!view) return;
  drawChart(byId("chart"), view.points, view.present, at);
  byId("return").toggleAttribute("disabled", at === null);
  const moment = `${day(at ?? view.present)}, ${clock(at ?? view.present)}`;
  slider.setAttribute("aria-valuetext", moment);
  if (at !== null) showMoment(moment, "past");
  else if (!view.caughtUp) showMoment("Reading the journal", "");
  else showMoment(view.live ? "Live" : `Export, to ${moment}`, view.live ? "live" : "");
}

/** @param {View} next */
function draw(next) {
  view = next;
  document.querySelector("main")?.removeAttribute("hidden");
  document.title = `${view.overview.cluster} · loadline`;
  fill(clusters, view.clusters, (name) => new Option(name, name));
  warn([...(view.trouble ? [view.trouble] : []), ...(view.caughtUp ? view.overview.warnings : [])]);
  drawTime();
  drawPanels(view);
  drawFleet(view.fleet, view.overview.pools, filter.value.trim());
}

/** Follows the present, or shows one past moment, until it is called again. */
async function watch() {
  watching.abort();
  const { signal } = (watching = new AbortController());
  /** @type {string | null} */
  let after = null;
  // A slider that is being dragged asks only where it rests.
  if (at !== null) await pause(80);
  while (!signal.aborted) {
    let rest = 2000;
    try {
      /** @type {View} */
      const next = await ask("view", { after }, signal);
      if (signal.aborted) return;
      draw(next);
      if (at !== null || (next.caughtUp && !next.live)) return;
      after = next.caughtUp ? next.version : null;
      // A large cluster is never still, and each view costs the server more.
      rest = 250 + next.fleet.nodes.length / 2;
    } catch (error) {
      if (signal.aborted) return;
      showMoment("Not connected", "cut");
      warn(byId("login").hidden ? [wording(error)] : []);
      after = null;
    }
    do await pause(rest);
    while (document.hidden && !signal.aborted);
  }
}

/** @param {HTMLElement} source */
async function explain({ dataset: { subject, near } }) {
  explaining.abort();
  const { signal } = (explaining = new AbortController());
  byId("why-title").textContent = subject ?? "";
  byId("why-body").replaceChildren(el("p", "faint", "Reading the journal…"));
  dialog.showModal();
  try {
    byId("why-body").replaceChildren(...explanation(await ask("explain", { subject, near }, signal)));
  } catch (error) {
    if (!signal.aborted) byId("why-body").replaceChildren(el("p", "advice", wording(error)));
  }
}

/** @param {number} thousandths */
function travel(thousandths) {
  slider.value = String(thousandths);
  const start = view?.points[0]?.[0];
  at = view && start && thousandths < 1000 ? Math.ceil(start + ((view.present - start) * thousandths) / 1000) : null;
  drawTime();
  void watch();
}

document.addEventListener("click", ({ target }) => {
  const source = target instanceof Element && target.closest("[data-subject]");
  if (source instanceof HTMLElement) void explain(source);
});
slider.addEventListener("input", () => travel(slider.valueAsNumber));
byId("return").addEventListener("click", () => travel(1000));
clusters.addEventListener("change", () => travel(1000));
filter.addEventListener("input", () => view && drawFleet(view.fleet, view.overview.pools, filter.value.trim()));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => explaining.abort());
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", /** @type {HTMLInputElement} */ (byId("token")).value);
  void watch();
});
addEventListener("resize", drawTime);
void watch();
