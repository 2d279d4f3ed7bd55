// The page in headless Chromium: live on the demo's sandbox, and on exports. `run` starts it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Page } from "playwright-core" */

const { BUILT = "target/debug", CHROMIUM, SCREENSHOT } = process.env;
const PATIENCE = 180_000;
const URL_PRINTED = /(http:\/\/127\.0\.0\.1:\d+\/)/;

const folder = mkdtempSync(join(tmpdir(), "loadline-browser-"));
const browser = await chromium.launch({
  executablePath: CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"],
});
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/**
 * Runs loadline until the test ends. What it gives waits for a pattern in the output, and gives its first group.
 * @param {TestContext} t
 * @param {...string} args
 * @returns {((pattern: RegExp) => Promise<string>) & {pid: number}}
 */
function loadline(t, ...args) {
  const child = spawn(join(BUILT, "loadline"), args, { stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(child, "exit");
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  t.after(async () => {
    child.kill("SIGCONT");
    child.kill();
    await ended;
  });
  /** @type {(pattern: RegExp) => Promise<string>} */
  const printed = async (pattern) => {
    while (!pattern.test(output)) {
      assert.equal(child.exitCode, null, output);
      await Promise.race([ended, once(child.stdout, "data", { signal: AbortSignal.timeout(PATIENCE) })]);
    }
    return pattern.exec(output)?.[1] ?? "";
  };
  return Object.assign(printed, { pid: child.pid ?? NaN });
}

/**
 * What it gives beside the page lists every script error, alert and request to anywhere else.
 * @param {TestContext} t
 * @param {string} url
 * @returns {Promise<[Page, string[]]>}
 */
async function open(t, url) {
  const page = await browser.newPage({
    viewport: { width: 1400, height: 940 },
    locale: "en-GB",
    timezoneId: "UTC",
    deviceScaleFactor: SCREENSHOT ? 1.5 : 1,
  });
  t.after(() => page.close());
  page.setDefaultTimeout(PATIENCE);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script said ${dialog.message()}`));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  await page.goto(url);
  return [page, faults];
}

/**
 * @param {string} kind
 * @returns {string}
 */
function sample(kind) {
  const file = join(folder, `${kind}.jsonl`);
  execFileSync(join(BUILT, "examples/sample"), [kind, file]);
  return file;
}

/**
 * Through the sandbox's API server.
 * @param {string} kubeconfig
 * @param {string} method
 * @param {string} path
 * @param {object} body
 */
async function write(kubeconfig, method, path, body) {
  /** @type {(key: string) => string} */
  const field = (key) => new RegExp(`\\b${key}"?: *"?([^"\\s,}]+)`).exec(kubeconfig)?.[1] ?? "";
  const format = method === "PATCH" ? "application/merge-patch+json" : "application/json";
  const call = request(field("server") + path, {
    method,
    ca: readFileSync(field("certificate-authority")),
    headers: { Authorization: `Bearer ${field("token")}`, "Content-Type": format },
  });
  const [reply] = await once(call.end(JSON.stringify(body)), "response");
  assert.equal(reply.resume().statusCode, method === "POST" ? 201 : 200);
}

test("it updates live, opens an entry, and goes back in time", async (t) => {
  const printed = loadline(t, "demo", "--keep");
  const [page, faults] = await open(t, await printed(URL_PRINTED));
  const kubeconfig = readFileSync(await printed(/KUBECONFIG="([^"]*)"/), "utf8");
  await page.getByText("none pending").waitFor();
  await page.locator("#moment.live").waitFor();
  const nodes = await page.locator(".node").count();

  const colours = () => page.locator("#workloads .key").evaluateAll((keys) => keys.map((key) => key.outerHTML));
  const before = await colours();
  await page.locator("button.node").first().focus();
  const focused = () => page.evaluate(() => document.activeElement?.getAttribute("data-subject"));
  const subject = await focused();
  await write(kubeconfig, "PATCH", "/apis/apps/v1/namespaces/shop/deployments/web/scale", { spec: { replicas: 40 } });
  await page.locator(".node").nth(nodes).waitFor();
  assert.equal(await focused(), subject);
  const later = await colours();
  assert.deepEqual(
    before.filter((key) => !later.includes(key)),
    [],
  );

  await page.locator("#timeline").getByText("purchase #1: one").click();
  await page.locator("dialog .chosen").waitFor();
  assert.match(await page.locator("dialog").innerText(), /no room for \d+ pods.*approved purchase.*is ready/s);
  await page.getByRole("button", { name: "Close" }).click();

  await page.getByRole("slider").fill("0");
  await page.locator("#moment.past").waitFor();
  await page
    .locator(".node")
    .nth(nodes - 1)
    .waitFor({ state: "detached" });
  await page.getByRole("button", { name: "Now", exact: true }).click();
  await page
    .locator(".node")
    .nth(nodes - 1)
    .waitFor();

  const held = await page.locator(".pool").first().locator("button.node").first().getAttribute("data-subject");
  const annotations = { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" };
  await write(kubeconfig, "PATCH", `/api/v1/${held?.replace("node/", "nodes/")}`, { metadata: { annotations } });
  await page.locator("#blockers").getByText(/^\$[\d.]+ a month, in 1 node$/).first().waitFor();
  const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
  await write(kubeconfig, "POST", "/apis/loadline.dev/v1alpha1/namespaces/shop/workloadautoscalers", {
    apiVersion: "loadline.dev/v1alpha1",
    kind: "WorkloadAutoscaler",
    metadata: { name: "web" },
    spec: { scaleTargetRef, maxReplicas: 50, providers: [{ name: "fixed", static: { replicas: 41 } }] },
  });
  await page.locator("#autoscalers").getByText("wants 41").waitFor();

  // Both are this test's own processes: the demo, and the NATS server that it has started.
  const nats = Number(execFileSync("pgrep", ["-P", String(printed.pid), "nats-server"]));
  for (const pid of [nats, printed.pid]) {
    await page.locator("#moment.live").waitFor();
    process.kill(pid, "SIGSTOP");
    try {
      await page.locator("#moment.cut").getByText("Not live since").waitFor();
      assert.doesNotMatch(await page.locator("#figures").innerText(), /\$0\.00/);
    } finally {
      process.kill(pid, "SIGCONT");
    }
  }
  await page.locator("#moment.live").waitFor();
  assert.deepEqual(faults, []);
});

test("a past moment shows its own figures or none, and the address keeps it with the explanation", async (t) => {
  const url = await loadline(t, "ui", "--listen", "127.0.0.1:0", "--from-file", sample("hour"))(URL_PRINTED);
  const [page, faults] = await open(t, url);
  await page.getByText("Export, to").waitFor();
  await page.route(/api\/view.*at=/, (route) => route.abort());
  await page.getByRole("slider").fill("500");
  await page.getByText("Cannot load").waitFor();
  assert.equal(await page.locator("#figures").isVisible(), false);
  await page.unrouteAll();
  await page.locator("#moment.past").waitFor();

  const at = () => Number(new URLSearchParams(new URL(page.url()).hash.slice(1)).get("at"));
  const middle = at();
  await page.getByRole("slider").press("ArrowLeft");
  await page.waitForURL(() => at() < middle);
  await page.locator("#moment.past").waitFor();
  const moment = await page.locator("#moment").innerText();
  await page.locator("button.node").first().click();
  await page.locator("dialog .pods button").first().click();
  await page.locator("dialog .outcome").getByText("Pod ").waitFor();
  await page.reload();
  await page.locator("dialog .outcome").getByText("Pod ").waitFor();
  await page.locator("#moment.past").getByText(moment).waitFor();
  assert.deepEqual(faults, []);
});

test("a dry run says what it would add, a search finds every pod, and a phone has pending pods first", async (t) => {
  const url = await loadline(t, "ui", "--listen", "127.0.0.1:0", "--from-file", sample("dry"))(URL_PRINTED);
  const [page, faults] = await open(t, url);
  await page.getByText("Export, to").waitFor();
  assert.equal(await page.locator(".node .tag").getByText("would add").count(), 2);
  assert.match(await page.locator("#figures").innerText(), /Nodes\n1\nnone arriving.*Would spend more\n\$96\.00/s);

  await page.getByLabel("Search").fill("toolarge");
  await page.locator("#hits button").nth(1).waitFor();
  await page.setViewportSize({ width: 390, height: 800 });
  const top = async (/** @type {string} */ part) => (await page.locator(part).boundingBox())?.y ?? NaN;
  assert.ok((await top("#pending")) < (await top("#history")));
  assert.deepEqual(faults, []);
});

test("a search by workload leaves sums that add up, and the timeline goes on when asked", async (t) => {
  const url = await loadline(t, "ui", "--listen", "127.0.0.1:0", "--from-file", sample("days"))(URL_PRINTED);
  const [page, faults] = await open(t, `${url}#search=research/train`);
  await page.locator("#hits").getByText("workload/research/train").waitFor();
  const pool = page.locator(".pool").first();
  const titles = await pool.locator(".node").evaluateAll((bars) => bars.map((bar) => bar.getAttribute("title") ?? ""));
  const cost = titles.reduce((sum, title) => sum + Number(/\$([\d.]+) an hour/.exec(title)?.[1]), 0);
  assert.match(await pool.locator("h3").innerText(), new RegExp(`\\n${titles.length} nodes? found · .${cost.toFixed(2)} `));

  assert.ok((await page.locator("#chart .evictions").count()) > 0);
  // The forecast begins after the first of the 34 hours' days.
  const width = async (/** @type {string} */ line) => (await page.locator(`#load-chart .${line}`).boundingBox())?.width ?? NaN;
  assert.ok(Math.abs((await width("forecast")) / (await width("requested")) - 10 / 34) < 0.03);
  assert.equal(await page.locator("#timeline .entry").count(), 200);
  await page.getByRole("button", { name: "Show earlier" }).click();
  await page.locator("#timeline .entry").nth(200).waitFor({ state: "attached" });
  assert.deepEqual(faults, []);
});

test("a demand named <script> shows as text", async (t) => {
  const url = await loadline(t, "ui", "--listen", "127.0.0.1:0", "--from-file", sample("hour"))(URL_PRINTED);
  const [page, faults] = await open(t, url);
  const name = "shop/<script>alert(1)</script>";
  await page.locator("#demands").getByText(name).waitFor();
  await page.locator("#timeline").getByText(`demand ${name} asks`).click();
  await page.locator("dialog li").getByText(`demand ${name} asks`).waitFor();
  assert.equal(await page.locator("body script").count(), 0);
  assert.deepEqual(faults, []);
});

test("with a token it shows nothing until that is given, and it follows light and dark", async (t) => {
  const [token, file] = ["correct-horse-battery-staple", join(folder, "token")];
  writeFileSync(file, `${token}\n`);
  const url = await loadline(
    t,
    "ui",
    "--listen",
    "127.0.0.1:0",
    "--token-file",
    file,
    "--from-file",
    sample(SCREENSHOT ? "days" : "hour"),
  )(URL_PRINTED);
  assert.equal((await fetch(`${url}api/view`)).status, 401);
  const [page, faults] = await open(t, url);
  await page.getByLabel("This page needs its token.").waitFor();
  assert.equal(await page.locator(".node").count(), 0);
  await page.getByLabel("This page needs its token.").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByText("That token is not right.").waitFor();
  await page.getByLabel("This page needs its token.").fill(token);
  await page.keyboard.press("Enter");
  await page.getByText("Export, to").waitFor();
  await page.locator("#tenants .meter").first().waitFor();

  const backgrounds = new Set();
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    const path = colorScheme === "light" ? SCREENSHOT : SCREENSHOT?.replace(".png", "-dark.png");
    if (path) await page.screenshot({ path, fullPage: true });
  }
  assert.equal(backgrounds.size, 2);
  assert.deepEqual(faults, []);
});

test("it shows 5,000 nodes, and redraws only those that have changed", async (t) => {
  const url = await loadline(t, "ui", "--listen", "127.0.0.1:0", "--from-file", sample("large"))(URL_PRINTED);
  const [page, faults] = await open(t, url);
  await page.getByText("Export, to").waitFor();
  assert.equal(await page.locator(".node").count(), 5001, "with the system node");

  const [first, again, kept] = await page.evaluate(async (module) => {
    const [{ drawFleet }, view] = await Promise.all([import(module), fetch("api/view").then((reply) => reply.json())]);
    /** @type {(filter: string) => Promise<number>} */
    const painted = async (filter) => {
      const began = performance.now();
      drawFleet(view.fleet, view.overview.pools, filter, []);
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      return Math.round(performance.now() - began);
    };
    await painted("no such node");
    const first = await painted("");
    const before = new Set(document.querySelectorAll(".node"));
    for (const node of view.fleet.nodes.slice(0, 50)) node.pods += 1;
    return [first, await painted(""), [...document.querySelectorAll(".node")].filter((bar) => before.has(bar)).length];
  }, `${url}fleet.js`);
  t.diagnostic(`5,000 bars are painted in ${first} ms, and with 50 changed, in ${again} ms`);
  assert.equal(kept, 4951);

  await page.getByLabel("Search").fill("node-4321");
  await page.locator(".node .track").click();
  await page.locator("dialog").getByText("Node node-4321 is one").waitFor();
  assert.deepEqual(faults, []);
});
