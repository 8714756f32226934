// These only look, and so come before the specs that mend the fleet.

import { expect, screenshot, test } from "./demo";

/** 22 Applications, and 14 objects of Flux's. */
const ALL = 36;

const names = (page) => page.locator("main a.name");

test("the fleet shows every state, the most urgent first", async ({ page }) => {
  await page.goto("/");
  const row = (name) => page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) });
  for (const [name, ...texts] of [
    ["billing", "Failed", "The namespace billing does not exist", "finance"],
    ["docs", "Failed", "no folder documentation"],
    ["edge-cache", "Failed", "No cluster is registered as edge-west"],
    ["old-portal", "Terminating"],
    ["checkout", "Degraded"],
    ["legacy-crm", "Degraded", "does not say which"],
    ["analytics", "Wave 0 waits for StatefulSet database"],
    ["reports", "Missing", "manual"],
    ["search", "OutOfSync", "self-heal is off"],
    ["queue-worker", "OutOfSync", "undoes every self-heal"],
    ["newsletter", "Suspended"],
    ["payments", "Synced", "Healthy"],
  ]) {
    for (const text of texts) await expect(row(name)).toContainText(text);
  }
  await expect(row("old-portal")).not.toContainText("Synced");
  const states = async () => [...new Set(await page.locator("tbody td:first-child").allInnerTexts())];
  await expect
    .poll(states)
    .toEqual(["Failed", "Terminating", "Degraded", "Missing", "OutOfSync", "Suspended", "Progressing", "Synced"]);
  await screenshot(page, "fleet");

  const causes = page.getByRole("list", { name: "Shared causes" }).getByRole("listitem");
  await causes.filter({ hasText: "edge-west" }).getByRole("link", { name: "2 affected" }).click();
  await expect(names(page)).toHaveText(["edge-cache", "edge-proxy"]);
});

test("filters, search and the layout are kept in the URL", async ({ page }) => {
  await page.goto("/applications?kind=Application");
  for (const [facet, value, expected] of [
    ["sync", "Unknown", ["docs", "edge-cache", "edge-proxy"]],
    ["health", "Degraded", ["checkout", "legacy-crm"]],
    ["project", "finance", ["billing", "payments"]],
    ["cluster", "edge-west", ["edge-cache", "edge-proxy"]],
    ["automation", "suspended", ["newsletter"]],
    ["lifecycle", "terminating", ["old-portal"]],
    ["namespace", "search", ["search"]],
  ]) {
    if (facet === "namespace") await page.locator("summary", { hasText: facet }).click();
    const box = page.getByRole("group", { name: facet }).getByLabel(value);
    await box.check();
    await expect(names(page)).toHaveText(expected);
    // The namespaces fold away when none is chosen.
    await box.click();
    await expect(names(page)).toHaveCount(22);
  }
  await page.getByRole("link", { name: "Clear filters" }).click();
  await page.getByRole("button", { name: "Tiles" }).click();
  await expect(page.locator(".tiles li")).toHaveCount(ALL);
  await screenshot(page, "tiles");

  await page.getByLabel("Labels").fill("team=data");
  await page.keyboard.press("Enter");
  await expect(page.locator(".tiles li")).toHaveCount(3);
  await page.getByRole("group", { name: "States" }).getByRole("button", { name: "Missing" }).click();
  await page.keyboard.press("/");
  await expect(page.getByRole("searchbox")).toBeFocused();
  await page.keyboard.type("REP");
  await expect(page).toHaveURL("/applications?layout=tiles&selector=team%3Ddata&state=Missing&search=REP");
  await page.reload();
  await expect(page.locator(".tiles a.name")).toHaveText(["reports"]);

  await page.getByRole("searchbox").fill("nothing like it");
  await expect(page.getByText("No Application matches")).toBeVisible();
  await screenshot(page, "empty");
  await page.goto("/applications?selector=a+in+b");
  await expect(page.getByRole("alert")).toContainText("selector");
  await page.goto(`/applications?offset=${ALL - 2}`);
  await expect(names(page)).toHaveCount(2);
  await page.getByRole("button", { name: "Previous page" }).click();
  await expect(names(page)).toHaveCount(ALL);
});

test("sources, projects, sets and clusters lead to their Applications", async ({ page }) => {
  await page.goto("/applications");
  for (const [section, name, detail, count] of [
    ["Sources", "shop.git", "main", 1],
    ["Projects", "finance", "Whatever touches money", 2],
    ["Sets", "storefronts", "list", 3],
    ["Clusters", "in-cluster", "shard-", ALL - 2],
  ]) {
    await page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name: section }).click();
    const row = page
      .getByRole("table", { name: section })
      .getByRole("row")
      .filter({ has: page.locator("a.name", { hasText: name }) });
    await expect(row).toContainText(detail);
    await screenshot(page, section.toLowerCase());
    await row.locator("a.name").click();
    await expect(page.getByText(`${count} of ${ALL}`)).toBeVisible();
  }
});

test("the theme is remembered", async ({ page }) => {
  await page.goto("/applications");
  await page.getByRole("button", { name: "Use the dark theme" }).click();
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");
  await page.reload();
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(13, 17, 23)");
});

test("it says when it loads, and when it has lost the gateway", async ({ page, context }) => {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route("**/stream/fleet*", (route) => released.then(() => route.continue()));
  await page.goto("/applications");
  await expect(page.getByRole("status")).toContainText("Loading the Applications");
  release();
  await expect(names(page)).toHaveCount(ALL);

  await page.unroute("**/stream/fleet*");
  await context.setOffline(true);
  await page.getByRole("searchbox").fill("shop");
  await expect(page.getByRole("alert")).toContainText("may be out of date");
  await screenshot(page, "offline");
  await context.setOffline(false);
  await expect(names(page)).toHaveText(["shop"]);
  await expect(page.getByRole("alert")).toHaveCount(0);
});
