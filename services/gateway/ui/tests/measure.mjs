// For `swell-loadtest ui`: times pages in Chromium, and prints the median seconds as JSON.

import { chromium } from "@playwright/test";

const [what, count] = [process.argv[2], Number(process.argv[3])];
const { SWELL_TEST_URL: url, SWELL_TEST_CHROMIUM: executablePath, ARGOCD_AUTH_TOKEN: token } = process.env;
const browser = await chromium.launch({ executablePath });

/** From the start of `act` until the frame after `isDone` first holds in the page. */
async function time(page, act, isDone, argument) {
  const start = performance.now();
  await act();
  await page.waitForFunction(isDone, argument, { polling: "raf", timeout: 120_000 });
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(resolve)));
  return (performance.now() - start) / 1000;
}

const shows = (text) => document.querySelector("main")?.textContent.includes(text);
const has = (selector) => document.querySelector(selector) !== null;

async function fleet(page) {
  const total = `${count.toLocaleString("en")} in all`;
  return { paint: await time(page, () => page.goto(`${url}/applications`, { waitUntil: "commit" }), shows, total) };
}

async function topology(page) {
  const press = (name) => () => page.locator("button", { hasText: name }).first().dispatchEvent("click");
  const search = page.getByLabel("Search objects");
  const open = await time(
    page,
    () => page.goto(`${url}/applications/large`, { waitUntil: "commit" }),
    has,
    ".node.folded",
  );
  // The live objects arrive after the status, and draw the graph anew.
  await page.locator(".graph[aria-busy=false] .node.folded").waitFor();
  const unfold = await time(page, press("Show all"), shows, "item-");
  const zoom = await time(
    page,
    () => page.locator(".react-flow__controls-zoomout").dispatchEvent("click"),
    has,
    ".node",
  );
  const table = await time(page, press("Table"), has, "tbody tr[data-index]");
  const toEnd = () => page.locator(".table.long").evaluate((frame) => frame.scrollTo(0, frame.scrollHeight));
  const scroll = await time(page, toEnd, has, `tr[data-index="${count - 1}"]`);
  const filter = await time(page, () => search.fill(`item-${count - 1}`), shows, "1 of ");
  return { open, unfold, zoom, table, scroll, filter };
}

// Each run has an empty cache. The first also waits for the gateway to catch up, and is not counted.
const runs = [];
for (let run = 0; run < 10; run++) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
  await context.addCookies([{ name: "argocd.token", value: token, url }]);
  runs.push(await { fleet, topology }[what](await context.newPage()));
  await context.close();
}
await browser.close();
const counted = runs.slice(1);
const median = (step) => counted.map((run) => run[step]).sort((one, other) => one - other)[counted.length >> 1];
console.log(JSON.stringify(Object.fromEntries(Object.keys(runs[0]).map((step) => [step, median(step)]))));
