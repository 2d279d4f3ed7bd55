// Keeps the page up to date with one cluster, now or at the slider's moment. The address holds what is shown.

import { ask, query, Unauthorized, wording } from "./api.js";
import { drawChart, drawLoad } from "./chart.js";
import { byId, clock, day, el, fill } from "./dom.js";
import { drawFleet } from "./fleet.js";
import { drawPanels, explanation } from "./panels.js";

/** @import { View } from "./types.d.ts" */

// The server answers a poll within 5 s. A past moment or an explanation may take a pass over the journal.
const PATIENCE = { present: 12_000, past: 120_000 };
const ENTRIES = 200;
const STEPS = 1000;

const slider = /** @type {HTMLInputElement} */ (byId("slider"));
const search = /** @type {HTMLInputElement} */ (byId("search"));
const clusters = /** @type {HTMLSelectElement} */ (byId("cluster"));
const dialog = /** @type {HTMLDialogElement} */ (byId("why"));
const main = byId("main");

/** @type {View | null} */
let view = null;
/** @type {{cluster: string | null, at: number | null, why: string | null, near: string | null}} A null `at` is now. */
let shown = { cluster: null, at: null, why: null, near: null };
let entries = ENTRIES;
/** @type {number | null} When the server last gave a live view. */
let heard = null;
let watching = new AbortController();
let explaining = new AbortController();

/** @type {(millis: number) => Promise<void>} */
const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
/** @type {(time: number) => string} */
const moment = (time) => `${day(time)}, ${clock(time)}`;

function saveAddress() {
  const fields = String(query({ ...shown, search: search.value }));
  history.replaceState(null, "", fields ? `#${fields}` : location.pathname);
}

function openAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const [cluster, why, near] = [fields.get("cluster"), fields.get("why"), fields.get("near")];
  shown = { cluster, at: Number(fields.get("at")) || null, why, near };
  search.value = fields.get("search") ?? "";
  void watch(true);
  if (why) void explain(why, near);
}

/**
 * @param {string} text
 * @param {"live" | "past" | "cut" | ""} kind
 * @param {"" | "stale" | "unknown"} figures Old figures are dimmed, and those of another moment are hidden.
 */
function showMoment(text, kind, figures) {
  Object.assign(byId("moment"), { textContent: text, className: `pill ${kind}` });
  document.body.className = figures;
}

/** @param {string[]} warnings */
function warn(warnings) {
  fill(byId("warnings"), warnings, (text) => el("li", "", text));
}

function drawTime() {
  byId("return").toggleAttribute("disabled", shown.at === null);
  if (!view) return;
  drawChart(byId("chart"), view, shown.at);
  byId("load").hidden = view.load.every(([, , expected]) => expected === null);
  drawLoad(byId("load-chart"), view);
  slider.setAttribute("aria-valuetext", moment(shown.at ?? view.present));
  // The chart grows, so the same moment moves left.
  const start = view.points[0]?.[0] ?? view.present;
  const share = shown.at === null ? 1 : (shown.at - start) / Math.max(view.present - start, 1);
  slider.value = String(Math.floor(share * STEPS));
}

/** @param {View} next */
function draw(next) {
  fill(clusters, next.clusters, (name) => new Option(name, name));
  clusters.value = next.overview.cluster;
  const trouble = next.trouble ? [next.trouble] : [];
  if (!next.caughtUp) {
    warn(trouble);
    if (next.trouble) return showMoment(heard ? `Not live since ${moment(heard)}` : "Not live", "cut", "unknown");
    return showMoment("Reading the journal", "", "unknown");
  }
  view = next;
  main.hidden = false;
  document.title = `${view.overview.cluster} · loadline`;
  warn([...trouble, ...view.overview.warnings]);
  if (shown.at !== null) showMoment(moment(shown.at), "past", "");
  else if (view.silentSince !== null) showMoment(`Not live since ${moment(view.silentSince)}`, "cut", "stale");
  else showMoment(view.live ? "Live" : `Export, to ${moment(view.present)}`, view.live ? "live" : "", "");
  if (shown.at === null) heard = view.silentSince ?? view.present;
  drawTime();
  drawPanels(view);
  drawFleet(view.fleet, view.overview.pools, search.value.trim().toLowerCase(), view.found.nodes);
}

/**
 * @param {unknown} error
 */
function showFailure(error) {
  const wantsToken = error instanceof Unauthorized;
  byId("login").hidden = !wantsToken;
  byId("login-error").textContent = wantsToken ? error.message : "";
  warn(wantsToken ? [] : [wording(error)]);
  if (shown.at !== null) showMoment(`Cannot load ${moment(shown.at)}`, "cut", "unknown");
  else if (heard === null) showMoment("Not connected", "cut", "unknown");
  else showMoment(`Not live since ${moment(heard)}`, "cut", document.body.className === "unknown" ? "unknown" : "stale");
}

/**
 * Follows the present, or shows one past moment, until it is called again.
 * @param {boolean} moved Whether the moment or the cluster has changed.
 */
async function watch(moved) {
  watching.abort();
  const { signal } = (watching = new AbortController());
  const { cluster, at } = shown;
  saveAddress();
  if (moved) showMoment(at === null ? "Connecting" : `Loading ${moment(at)}`, "", "unknown");
  drawTime();
  /** @type {string | null} */
  let after = null;
  // A slider that is being dragged, or a search that is being typed, asks only where it rests.
  await pause(80);
  while (!signal.aborted) {
    let rest = 2000;
    try {
      const fields = { cluster, at, after, entries, search: search.value };
      /** @type {View} */
      const next = await ask("view", fields, signal, at === null ? PATIENCE.present : PATIENCE.past);
      if (signal.aborted) return;
      byId("login").hidden = true;
      draw(next);
      if (next.caughtUp && (at !== null || !next.live)) return;
      after = next.caughtUp ? next.version : null;
      // A large cluster is never still, and each view costs the server more.
      rest = 250 + next.fleet.nodes.length / 2;
    } catch (error) {
      if (signal.aborted) return;
      showFailure(error);
      after = null;
    }
    await pause(rest);
    while (document.hidden && !signal.aborted) {
      if (heard !== null && at === null) showMoment(`Not live since ${moment(heard)}`, "", "stale");
      await pause(rest);
    }
  }
}

/**
 * @param {string} subject
 * @param {string | null} near
 */
async function explain(subject, near) {
  explaining.abort();
  const { signal } = (explaining = new AbortController());
  shown = { ...shown, why: subject, near };
  saveAddress();
  byId("why-title").textContent = subject;
  byId("why-body").replaceChildren(el("p", "faint", "Reading the journal…"));
  if (!dialog.open) dialog.showModal();
  try {
    const fields = { cluster: shown.cluster, at: shown.at, subject, near };
    byId("why-body").replaceChildren(...explanation(await ask("explain", fields, signal, PATIENCE.past)));
  } catch (error) {
    if (error instanceof Unauthorized) dialog.close("token");
    else if (!signal.aborted) byId("why-body").replaceChildren(el("p", "advice", wording(error)));
  }
}

/** @param {number} step */
function travel(step) {
  const start = view?.points[0]?.[0];
  shown.at = view && start && step < STEPS ? Math.ceil(start + ((view.present - start) * step) / STEPS) : null;
  entries = ENTRIES;
  void watch(true);
  slider.value = String(step);
}

document.addEventListener("click", ({ target }) => {
  const source = target instanceof Element && target.closest("[data-subject]");
  if (source instanceof HTMLElement) void explain(source.dataset.subject ?? "", source.dataset.near ?? null);
});
slider.addEventListener("input", () => travel(slider.valueAsNumber));
byId("return").addEventListener("click", () => travel(STEPS));
clusters.addEventListener("change", () => {
  [shown.cluster, heard] = [clusters.value, null];
  travel(STEPS);
});
search.addEventListener("input", () => void watch(false));
byId("earlier").addEventListener("click", () => {
  entries += ENTRIES;
  void watch(false);
});
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => {
  explaining.abort();
  // The explanation in a shared address opens again once the token is given.
  if (dialog.returnValue !== "token") shown = { ...shown, why: null, near: null };
  dialog.returnValue = "";
  saveAddress();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", /** @type {HTMLInputElement} */ (byId("token")).value);
  openAddress();
});
addEventListener("resize", drawTime);
addEventListener("hashchange", openAddress);
openAddress();
