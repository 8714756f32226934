// Flux's objects, which Swell runs in the demo, and the profiles that the demo stages.

import { action, expect, findings, header, screenshot, shell, test } from "./demo";

const heading = (page) => page.getByRole("heading", { level: 1 });
const read = (what, path) => shell(`kubectl -n flux-system get ${what} -o jsonpath='{${path}}'`);

test("a Flux object leads to the root of its chain, its source and that one's consumers", async ({ page }) => {
  await page.goto("/applications");
  await page.getByRole("group", { name: "kind" }).getByLabel("HelmRelease").check();
  await expect(page.locator("main a.name")).toHaveText(["tracing", "metrics"]);
  await page.getByRole("link", { name: "metrics", exact: true }).click();
  await page.getByRole("link", { name: "Manifest" }).click();
  await expect(page.locator(".code")).toContainText("adminPassword: ++++++++");
  await header(page)
    .getByRole("link", { name: /^flux-system-metrics-/ })
    .click();
  await header(page).getByRole("link", { name: "HelmRelease metrics" }).click();
  await expect(page.locator(".node", { hasText: "Deployment" }).getByRole("img", { name: "Healthy" })).toBeVisible();
  await screenshot(page, "flux-release");

  await page.goto("/flux/Kustomization/flux-system/routes");
  await expect(findings(page)).toContainText("It waits for Kustomization flux-system/certificates, which is Failed.");
  await expect(page.locator(".node strong")).toHaveCount(5);
  await screenshot(page, "flux-chain");
  await findings(page).getByRole("link", { name: "Open certificates" }).click();
  await expect(heading(page)).toHaveText("certificates");
  await expect(findings(page)).toContainText("The namespace pki does not exist.");
  await page.getByRole("link", { name: "Conditions" }).click();
  await expect(page.getByRole("table", { name: "Conditions" })).toContainText("ReconciliationFailed");

  await header(page).getByRole("link", { name: "GitRepository infrastructure" }).click();
  await expect(page.getByRole("table", { name: "Consumed by" }).locator("a.name")).toHaveCount(10);
  await screenshot(page, "flux-source");
  await page.getByRole("link", { name: "retired" }).click();
  await expect(findings(page)).toContainText("finalizer backup.example.com/snapshot");
  for (const name of ["Reconcile", "Suspend"]) await expect(action(page, name)).toBeDisabled();
});

test("a Flux object is resumed, synced with its source and suspended", async ({ page }) => {
  await page.goto("/flux/Kustomization/flux-system/backups");
  await expect(action(page, "Reconcile")).toBeDisabled();
  await action(page, "Resume").click();
  await action(page, "Sync with source").click();
  await expect.poll(() => read("ks backups", ".status.lastHandledReconcileAt")).not.toBe("");
  expect(read("gitrepo infrastructure", ".status.lastHandledReconcileAt")).not.toBe("");
  await expect.poll(() => read("configmap backups-settings --ignore-not-found", ".kind")).toBe("ConfigMap");
  await action(page, "Suspend").click();
  await expect(findings(page)).toContainText("Suspended by admin");

  await page.goto("/flux/Kustomization/flux-system/admission");
  await action(page, "Sync with source").click();
  await expect(page.getByRole("alert")).toContainText("GitRepository flux-system/policies has failed");
  await screenshot(page, "flux-stale");
});

test("the grid of profiles puts trouble first, and says what a cell waits for", async ({ page }) => {
  await page.goto("/profiles");
  const clusters = page.getByRole("table", { name: "Profiles by clusters" }).locator("tbody .name");
  await expect(clusters).toHaveText(["edge-north", "staging", "edge-east", "production-1", "production-2"]);
  await screenshot(page, "profiles");
  await page.getByRole("button", { name: "ingress on edge-north: Waiting" }).click();
  await expect(page.getByRole("complementary")).toContainText("ClusterProfile cni is not fully deployed yet");
  await screenshot(page, "profile-cell");
  await page.keyboard.press("Escape");
  await expect(page.getByRole("complementary")).toHaveCount(0);
  await page.getByRole("button", { name: "storage", exact: true }).click();
  await expect(clusters).toHaveText(["production-1", "production-2"]);
});
