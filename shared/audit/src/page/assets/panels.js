// The totals, the lists and the explanation.

import { asking, byId, clock, counted, day, el, fill, money } from "./dom.js";

/** @import { Entry, Explanation, Tenant, View } from "./types.d.ts" */

/**
 * @param {View} view
 * @returns {[string, string, string][]}
 */
function figures({ overview, fleet, would }) {
  /** @type {(counts: number[]) => number} */
  const sum = (counts) => counts.reduce((total, count) => total + count, 0);
  /** @type {(standing: string) => number} */
  const count = (standing) => fleet.nodes.filter((node) => node.standing === standing).length;
  const [arriving, leaving] = [count("arriving"), count("leaving")];
  const moving = [arriving && `and ${arriving} arriving`, leaving && `${leaving} leaving`].filter(Boolean).join(", ");
  const nodes = fleet.nodes.length - arriving - count("would buy");
  const waiting = sum(overview.waiting.map((row) => row.pods));
  const limit = overview.maxHourlyCost ? `, limit ${money(overview.maxHourlyCost)} an hour` : "";
  return [
    ["Hourly cost", money(overview.hourlyCost), `${money(overview.monthlyCost)} a month${limit}`],
    ["Nodes", nodes.toLocaleString("en"), moving || "none arriving or leaving"],
    ["Pods", overview.pods.toLocaleString("en"), waiting ? `${waiting.toLocaleString("en")} pending` : "none pending"],
    ["CPU requested", `${fleet.cpu}%`, `and ${fleet.memory}% of memory`],
    ...(would ? [dryRun(would)] : []),
  ];
}

/**
 * @param {NonNullable<View["would"]>} would
 * @returns {[string, string, string]}
 */
function dryRun({ remove, buy, saving }) {
  const monthly = Number(saving.monthlyCost);
  const title = monthly < 0 ? "Would spend more" : "Would save";
  return [title, money(Math.abs(monthly)), `a month: would add ${buy}, and remove ${remove}`];
}

/**
 * @param {string} spent
 * @param {string | null} budget
 * @param {string} period
 * @returns {HTMLElement}
 */
function gauge(spent, budget, period) {
  const label = el("span", "faint", `${money(spent)}${budget === null ? "" : ` of ${money(budget)}`} ${period}`);
  if (budget === null) return el("span", "gauge", label);
  const share = Number(budget) > 0 ? Number(spent) / Number(budget) : 1;
  const level = el("span", share >= 1 ? "bad" : share >= 0.8 ? "near" : "");
  level.style.width = `${Math.min(share, 1) * 100}%`;
  return el("span", "gauge", el("span", "meter", level), label);
}

/**
 * @param {Tenant} it
 * @returns {HTMLElement}
 */
function tenant(it) {
  const gauges = [
    gauge(it.hourlyCost, it.hourlyBudget, "an hour"),
    gauge(it.monthCost, it.monthlyBudget, "this month"),
  ];
  const title = el("span", "line", el("b", "", it.name), it.standing && el("span", "tag", it.standing));
  return el("div", "row", title, el("span", "gauges", ...gauges));
}

/**
 * @param {Entry} it
 * @returns {HTMLElement}
 */
function entry(it) {
  const element = asking(
    it.subject,
    `row entry${it.warning ? " warning" : ""}`,
    el("time", "", clock(it.now)),
    el("span", "", it.text),
  );
  element.title = `${day(it.now)}, by ${it.service}`;
  element.dataset.near = String(it.now);
  return element;
}

/** @param {View} view */
export function drawPanels(view) {
  const { overview } = view;
  byId("dry-run").hidden = !overview.dryRun;
  fill(byId("services"), overview.services, ({ name, alive, lastWrote }) => {
    const item = el("li", alive === null ? "" : alive ? "alive" : "dead", alive === false ? `${name} is down` : name);
    item.title = lastWrote ? `last wrote ${lastWrote} ago` : "has never run";
    return item;
  });
  fill(byId("figures"), figures(view), ([name, value, note]) =>
    el("div", "card", el("span", "faint", name), el("strong", "", value), el("span", "faint", note)),
  );
  fill(byId("waiting"), overview.waiting, ({ reason, pods, longest, waited, detail }) => {
    const title = el(
      "span",
      "line",
      el("b", "", `${counted(pods, "pod")}, for up to ${waited}`),
      el("span", "tag", reason),
    );
    return asking(
      `pod/${longest}`,
      `row${reason === "NodeComing" ? " arriving" : ""}`,
      title,
      el("span", "faint", `${longest}: ${detail}`),
    );
  });
  fill(byId("tenants"), overview.tenants, tenant);
  fill(byId("demands"), overview.demands, ({ name, count, requests, standing }) =>
    asking(`demand/${name}`, "row", el("b", "", name), el("span", "faint", `${count} × ${requests}: ${standing}`)),
  );
  fill(byId("timeline"), view.timeline, entry);
  byId("earlier").hidden = !view.hasEarlierEntries;
  fill(byId("blockers"), view.blockers, ({ reason, detail, node, nodes, monthlyCost }) => {
    const cost = el("b", "", `${money(monthlyCost)} a month, in ${counted(nodes, "node")}`);
    return asking(`node/${node}`, "row", el("span", "line", cost, el("span", "tag", reason)), el("span", "faint", detail));
  });
  fill(byId("autoscalers"), view.autoscalers, ({ workload, text, failing }) => {
    const title = el("span", "line", el("b", "", workload), failing && el("span", "tag", "failing"));
    return asking(`workload/${workload}`, "row", title, el("span", "faint", text));
  });
  const { hits, more } = view.found;
  /** @type {[string | null, string][]} */
  const rest = more > 0 ? [[null, `and ${more.toLocaleString("en")} more`]] : [];
  fill(byId("hits"), [...hits, ...rest], ([subject, note]) =>
    asking(subject, "row line", subject && el("b", "", subject), el("span", "faint", note)),
  );
}

/**
 * @param {Explanation} it
 * @returns {HTMLElement[]}
 */
export function explanation(it) {
  const steps = it.steps.flatMap((step, index) => {
    const options = (step.options ?? []).map(({ text, hourlyCost, chosen }) =>
      el(
        "li",
        chosen ? "chosen" : "",
        el("span", "", chosen ? "chosen" : "or"),
        el("span", "", text),
        el("b", "", `$${hourlyCost}/h`),
      ),
    );
    const words = el(
      "span",
      "",
      el("span", "faint", step.service),
      step.text,
      options.length > 0 && el("ul", "options", ...options),
    );
    const line = el("li", `entry${step.warning ? " warning" : ""}`, el("time", "", clock(step.now)), words);
    const before = it.steps[index - 1];
    return before && day(before.now) === day(step.now) ? [line] : [el("li", "day", day(step.now)), line];
  });
  const advice = it.advice ? [el("p", "advice", el("b", "", "To unblock it: "), it.advice)] : [];
  return [
    el("p", "outcome", it.outcome),
    ...advice,
    el("div", "pods", ...(it.pods ?? []).map((pod) => asking(`pod/${pod}`, "action", pod))),
    el("ol", "", ...steps),
    ...it.notes.map((note) => el("p", "faint", note)),
  ];
}
