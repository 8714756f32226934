import { action, expect, findings, header, open, screenshot, shell, test } from "./demo";

test("findings name the Pod, the rival and the finalizer", async ({ page }) => {
  await open(page, "analytics");
  await expect(findings(page)).toContainText("Wave 0 waits for StatefulSet database: a container keeps crashing.");
  await expect(findings(page)).toContainText("Pod analytics/database-0");
  await screenshot(page, "blocked-wave");
  await findings(page).getByRole("button", { name: "StatefulSet database" }).click();
  await expect(page.getByRole("complementary", { name: "StatefulSet database" })).toContainText(
    "serviceName: database",
  );
  await screenshot(page, "object");
  await page.keyboard.press("Escape");
  await expect(page.getByRole("complementary")).toHaveCount(0);

  await open(page, "queue-worker");
  await expect(findings(page)).toContainText("queue-autoscaler changes spec.replicas back after every sync.");

  await open(page, "old-portal");
  await expect(findings(page)).toContainText("finalizer backup.example.com/snapshot");
  await expect(header(page)).not.toContainText(/Synced|OutOfSync|Progressing/);
  for (const name of ["Sync", "Suspend", "Delete"]) await expect(action(page, name)).toBeDisabled();
  await expect(action(page, "Refresh")).toBeEnabled();
  await expect(page.locator(".node")).toHaveText([/Application/, /ConfigMap/]);
  await screenshot(page, "terminating");

  await open(page, "docs");
  await expect(findings(page)).toContainText("no folder documentation");
  await screenshot(page, "render-error");
});

test("the topology groups Pods, filters, and turns into a table", async ({ page }) => {
  await open(page, "payments");
  const graph = page.getByRole("region", { name: "Graph" });
  await expect(graph.getByRole("button", { name: "8 Pods" })).toBeVisible();
  await screenshot(page, "topology");
  await graph.getByRole("button", { name: "8 Pods" }).click();
  await expect(graph.getByRole("button", { name: /^Pod payments-/ })).toHaveCount(8);
  await page.getByLabel("kind").selectOption("StatefulSet");
  await expect(graph.locator(".node")).toHaveText([/payments/, /database/]);

  await page.getByLabel("kind").selectOption("");
  await page.getByRole("button", { name: "Table" }).click();
  await screenshot(page, "objects");
  await page.getByLabel("role", { exact: true }).selectOption("managed");
  await page.getByRole("button", { name: "Kind" }).click();
  await expect(page.locator("tbody td:first-child")).toHaveText(["ConfigMap", "Deployment", "Service", "StatefulSet"]);
});

test("changes show each field and who set it, with recent events", async ({ page }) => {
  await open(page, "search", "?tab=changes");
  await expect(page.getByRole("row", { name: "spec.replicas 3 2 kubectl-edit" })).toBeVisible();
  await expect(page.getByRole("table", { name: "Fields" }).locator("tbody tr")).toHaveCount(3);
  await expect(page.getByRole("list", { name: "Events" })).toContainText("ScalingReplicaSet");
  await screenshot(page, "changes");
  await page.getByText("As YAML").click();
  await expect(page.locator(".diff .removed", { hasText: "memory: 1Gi" })).toBeVisible();

  await open(page, "reports", "?tab=changes");
  await expect(page.locator(".diff .added", { hasText: "LOG_LEVEL: info" })).toBeVisible();
  await screenshot(page, "missing");
});

test("activity shows waves and hooks, and links to the trace", async ({ page }) => {
  await open(page, "payments", "?tab=activity");
  const steps = page.getByRole("list", { name: "Timeline" }).getByRole("listitem");
  await expect(steps).toHaveText([
    /PreSync.*Job migrate \(hook\).*\d s$/,
    /Wave 0.*StatefulSet database/,
    /Wave 1.*Deployment payments/,
  ]);
  await expect(page.getByRole("table", { name: "History" })).toContainText("automatic sync");
  const id = await page.getByText("Trace").locator("code").innerText();
  shell(
    `kubectl -n argocd patch configmap argocd-cm --patch '{"data":{"swell.ui.traceURL":"https://traces.example.com/t/{traceId}"}}'`,
  );
  await expect(page.getByRole("link", { name: "Trace" })).toHaveAttribute("href", `https://traces.example.com/t/${id}`);
  expect(id).toMatch(/^[0-9a-f]{32}$/);
});

test("logs and manifests", async ({ page }) => {
  await open(page, "shop");
  await page.getByRole("button", { name: /^Pod database-0/ }).click();
  await page.getByRole("complementary").getByRole("link", { name: "Logs" }).click();
  await expect(page.getByRole("log")).toContainText("Starting database in shop/database-0");
  await screenshot(page, "logs");
  await page.getByLabel("Filter lines").fill("simulated");
  await expect(page.getByRole("log")).not.toContainText("Starting");

  await page.getByRole("link", { name: "Manifests" }).click();
  await expect(page.locator(".code")).toContainText("PruneLast=true");
  await page.getByRole("button", { name: "Deployment api" }).click();
  await expect(page.locator(".code")).toContainText("image: shop/api:1.0");
  await screenshot(page, "manifests");
});

test("parents, children and sets are linked", async ({ page }) => {
  await open(page, "platform");
  await expect(page.getByRole("region", { name: "Graph" })).toHaveAttribute("aria-busy", "false");
  await screenshot(page, "parent");
  await page.getByRole("link", { name: "Open dns" }).click();
  await page.getByRole("navigation", { name: "Lineage" }).getByRole("link", { name: "platform" }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("platform");

  await open(page, "storefront-us");
  await page.getByRole("link", { name: "Set storefronts" }).click();
  await expect(page.locator("a.name")).toHaveCount(3);
  await page.goto("/applications/argocd/absent");
  await expect(page.getByText("absent does not exist, or you may not see it")).toBeVisible();
});

test("text stays text, and only http and https are links", async ({ page }) => {
  const markup = "<img src=x onerror=alert(1)>";
  const annotations = {
    "link.argocd.argoproj.io/script": "javascript:alert(1)",
    "link.argocd.argoproj.io/wiki": "https://wiki.example.com/",
  };
  shell(
    'kubectl -n argocd patch application docs --type merge --patch "$(cat)"',
    JSON.stringify({ metadata: { annotations }, spec: { source: { path: markup } } }),
  );
  const response = await page.goto("/applications/argocd/docs");
  expect(response.headers()["content-security-policy"]).toMatch(
    /^default-src 'none'; script-src 'self'; style-src 'self';/,
  );
  await expect(findings(page)).toContainText(markup);
  await expect(page.locator("main img")).toHaveCount(0);
  await expect(header(page).locator("a.external")).toHaveText(["wiki"]);
});
