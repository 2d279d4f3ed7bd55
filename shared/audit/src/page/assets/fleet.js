// Each node as a bar filled by its pods, by pool.

import { asking, byId, counted, el, fill, money } from "./dom.js";

/** @import { Bar, Fleet, Pool } from "./types.d.ts" */

const [OTHERS, DAEMONS] = [8, 9];
// With more nodes than this, a bar has no label.
const LABELLED = 120;
// The browser lays out only the blocks that are in view.
const BLOCK = 240;
// The statuses that people read under another name than the JSON has.
const STATUS_NAMES = new Map([
  ["sick", "unhealthy"],
  ["would buy", "would add"],
]);

/** @type {(node: Bar) => string} */
const statusOf = (node) => STATUS_NAMES.get(node.standing) ?? node.standing;

/** @type {Map<string | null, {section: HTMLElement, title: HTMLElement, blocks: HTMLElement[]}>} */
const sections = new Map();

/**
 * One gradient, and not one element for each pod.
 * @param {Bar} node
 * @returns {string}
 */
function paint(node) {
  let end = 0;
  const stops = node.fill.map(([colour, share]) => {
    const start = end;
    end += share / 10;
    return `var(--c${colour}) ${start}% calc(${end}% - var(--gap)), transparent 0 ${end}%`;
  });
  return stops.length ? `linear-gradient(90deg, ${stops.join(", ")})` : "none";
}

/**
 * @param {[Bar, boolean]} item
 * @returns {HTMLElement}
 */
function bar([node, labelled]) {
  const element = asking(node.subject, `node ${node.standing.replace(" ", "-")}`);
  const track = labelled ? el("span", "track") : element;
  track.style.backgroundImage = paint(node);
  const price = node.price ? `, $${node.price} an hour` : "";
  const load = `CPU ${node.cpu}%, memory ${node.memory}%`;
  element.title = `${node.name} (${statusOf(node)})\n${node.size}${price}\n${counted(node.pods, "pod")}: ${load}`;
  if (labelled) {
    const fuller = node.memory > node.cpu ? `mem ${node.memory}%` : `CPU ${node.cpu}%`;
    const note = node.standing === "running" ? el("span", "faint", fuller) : el("span", "tag", statusOf(node));
    const name = el("span", "name faint", el("bdi", "", node.name));
    element.append(el("span", "line", el("b", "", node.size), note), track, name);
  }
  return element;
}

/**
 * The count and the cost are those of the bars below it.
 * @param {string | null} name
 * @param {Pool | undefined} pool
 * @param {Bar[]} shown
 * @param {boolean} filtered
 * @returns {HTMLElement[]}
 */
function heading(name, pool, shown, filtered) {
  const real = shown.filter((node) => node.standing !== "would buy");
  const cost = real.reduce((sum, node) => sum + Number(node.price), 0);
  const limit = pool?.maxNodes == null ? "" : ` of at most ${pool.maxNodes.toLocaleString("en")}`;
  const text = `${counted(real.length, "node")}${filtered ? " found" : limit} · ${money(cost)} an hour`;
  return [el("span", "", name ?? "Not managed"), el("span", "faint", text)];
}

/**
 * @param {Fleet} fleet
 * @param {Pool[]} pools
 * @param {string} filter In lower case.
 * @param {string[]} hosts The nodes that have a pod that it names.
 */
export function drawFleet(fleet, pools, filter, hosts) {
  /** @type {[number, string][]} */
  const keys = [...fleet.workloads.entries(), [OTHERS, "others"], [DAEMONS, "DaemonSets"]];
  const used = new Set(fleet.nodes.flatMap((node) => node.fill.map(([colour]) => colour)));
  fill(
    byId("workloads"),
    keys.filter(([colour]) => used.has(colour)),
    ([colour, name]) => {
      const key = el("span", "key", name);
      key.style.setProperty("--key", `var(--c${colour})`);
      return key;
    },
  );

  const found = new Set(hosts);
  const nodes = fleet.nodes.filter(
    (node) => found.has(node.name) || `${node.name} ${node.size} ${node.pool ?? ""} ${statusOf(node)}`.includes(filter),
  );
  const labelled = nodes.length <= LABELLED;
  const groups = [...Map.groupBy(nodes, (node) => node.pool)];
  groups.sort(([one], [other]) => (one === null ? 1 : other === null ? -1 : one.localeCompare(other)));
  for (const [name, members] of groups) {
    const title = el("h3", "");
    const parts = sections.get(name) ?? { section: el("div", "pool", title), title, blocks: [] };
    sections.set(name, parts);
    const pool = pools.find((candidate) => candidate.managed && candidate.name === name);
    parts.title.replaceChildren(...heading(name, pool, members, filter !== ""));
    const count = Math.ceil(members.length / BLOCK);
    for (const block of parts.blocks.splice(count)) block.remove();
    for (let index = 0; index < count; index++) {
      const block = (parts.blocks[index] ??= parts.section.appendChild(el("div", "")));
      block.className = labelled ? "bars" : "bars dense";
      const items = members.slice(index * BLOCK, (index + 1) * BLOCK);
      fill(
        block,
        items.map((node) => /** @type {[Bar, boolean]} */ ([node, labelled])),
        bar,
      );
    }
  }
  fill(
    byId("pools"),
    groups.map(([name]) => name),
    (name) => sections.get(name)?.section ?? el("div", ""),
  );
}
