import { action, confirm, expect, findings, header, open, screenshot, shell, submit, test } from "./demo";

const read = (what, path) => shell(`kubectl get ${what} --ignore-not-found -o jsonpath='{${path}}'`);
const operation = (name) => JSON.parse(read(`-n argocd application ${name}`, ".status.operationState") || "{}");
const lastSync = (page) => page.getByRole("region", { name: "Last sync" });

/** Its prune waits for approval only once Swell has seen the annotation. */
async function guardDatabase(page, name) {
  shell(`kubectl -n ${name} annotate statefulset database argocd.argoproj.io/sync-options=Prune=confirm`);
  const version = Number(read(`-n ${name} statefulset database`, ".metadata.resourceVersion"));
  const seen = async () => {
    const { nodes = [] } = await (await page.request.get(`/api/v1/applications/${name}/resource-tree`)).json();
    return Number(nodes.find(({ kind }) => kind === "StatefulSet")?.resourceVersion);
  };
  await expect.poll(seen).toBeGreaterThanOrEqual(version);
}

test("one click creates the missing namespace, and the fleet hears of it", async ({ page, context }) => {
  const fleet = await context.newPage();
  await fleet.goto("/applications?search=billing");
  await expect(fleet.locator("tbody")).toContainText("Failed");
  await open(page, "billing");
  await expect(findings(page)).toContainText("The namespace billing does not exist.");
  await screenshot(page, "fix");
  await page.getByRole("button", { name: "Create the namespace and sync" }).click();
  await expect(header(page)).toContainText("Healthy");
  await expect(findings(page)).toHaveCount(0);
  await expect(fleet.locator("tbody")).toContainText("Healthy");
});

test("the sync dialog sends its options, and syncs a selection", async ({ page }) => {
  await open(page, "reports", "?tab=activity");
  await expect(page.getByText("It has never been synced")).toBeVisible();
  await expect(action(page, "Sync")).toBeEnabled();
  await page.keyboard.press("s");
  const dialog = page.getByRole("dialog", { name: "Sync reports" });
  await expect(dialog.getByLabel("ConfigMap reports")).toBeChecked();
  await dialog.getByRole("button", { name: "None" }).click();
  await expect(confirm(page, "Sync")).toBeDisabled();
  for (const label of ["ConfigMap reports", "Apply only", "Force", "Prune last", "Retry if it fails"])
    await dialog.getByLabel(label).check();
  await dialog.getByLabel("Prune propagation").selectOption("background");
  await dialog.getByLabel("Retries").fill("4");
  await submit(page, "Sync");
  await expect(lastSync(page)).toContainText(/Succeeded.*by admin/);
  expect(operation("reports").operation).toMatchObject({
    retry: { limit: 4 },
    sync: {
      syncStrategy: { apply: { force: true } },
      syncOptions: ["CreateNamespace=true", "PruneLast=true", "PrunePropagationPolicy=background"],
    },
  });
  expect([read("-n reports configmap reports", ".kind"), read("-n reports service reports", ".kind")]).toEqual([
    "ConfigMap",
    "",
  ]);

  await action(page, "Sync").click();
  await dialog.getByLabel("Dry run").check();
  await dialog.getByLabel("Revision").fill("main");
  await submit(page, "Dry run");
  await expect(lastSync(page)).toContainText(/Succeeded.*Dry run of/);
  expect([operation("reports").operation.sync.revision, read("-n reports service reports", ".kind")]).toEqual([
    "main",
    "",
  ]);
});

test("suspend keeps the policy, prunes are previewed, and resume restores", async ({ page }) => {
  await open(page, "payments");
  await guardDatabase(page, "payments");
  await action(page, "Suspend").click();
  await expect(findings(page)).toContainText("Suspended by admin");
  shell(
    `kubectl -n argocd patch application payments --type merge --patch '{"spec":{"source":{"helm":{"valuesObject":{"database":""}}}}}'`,
  );
  await expect(header(page)).toContainText("OutOfSync");
  await action(page, "Sync").click();
  await expect(page.getByRole("region", { name: "Prunes" })).toContainText("will stay unless you prune");
  await page.getByLabel("Prune Delete").check();
  await expect(page.getByRole("region", { name: "Prunes" })).toHaveText("1 object will be deletedStatefulSet database");
  await screenshot(page, "sync");
  await submit(page, "Sync and prune");
  await findings(page).getByRole("button", { name: "Review the prune" }).click();
  await expect(page.getByRole("dialog")).toContainText("StatefulSet database");
  expect(read("-n payments statefulset database", ".kind")).toBe("StatefulSet");
  await screenshot(page, "confirm-prune");
  await submit(page, "Prune");
  await expect.poll(() => read("-n payments statefulset database", ".kind")).toBe("");

  await action(page, "Resume").click();
  await expect(header(page)).toContainText("automatic, prune, self-heal");
});

test("rollback applies an earlier release, and lists what it would prune", async ({ page }) => {
  await open(page, "catalog", "?tab=activity");
  await expect(page.getByRole("table", { name: "History" }).locator("tbody tr")).toHaveCount(3);
  await screenshot(page, "activity");
  shell(
    `kubectl -n argocd patch application catalog --type merge --patch '{"spec":{"source":{"helm":{"valuesObject":{"database":"1.0"}}}}}'`,
  );
  shell("swell app sync catalog");
  await guardDatabase(page, "catalog");
  await page.getByRole("button", { name: "Roll back to #0" }).click();
  await page.getByLabel("Prune Delete").check();
  await screenshot(page, "rollback");
  await submit(page, "Roll back");
  // The target revision still has it.
  await findings(page).getByRole("button", { name: "Review the prune" }).click();
  await expect(page.getByRole("dialog")).toContainText("1 object will be deletedStatefulSet database");
  await submit(page, "Prune");
  await expect(page.getByRole("table", { name: "History" }).locator("tbody tr")).toHaveCount(5);
  expect(read("-n catalog deployment catalog", ".spec.template.spec.containers[0].image")).toBe("example/catalog:1.0");
});

test("keys refresh and terminate, but not while typing", async ({ page }) => {
  await open(page, "analytics");
  for (const [key, kind] of [
    ["r", "normal"],
    ["Shift+R", "hard"],
  ]) {
    const answered = page.waitForResponse((response) => response.url().includes(`refresh=${kind}`));
    await page.keyboard.press(key);
    expect((await answered).status()).toBe(200);
  }
  await page.getByLabel("Search objects").pressSequentially("data");
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await page.getByLabel("Search objects").blur();
  await expect(action(page, "Sync")).toBeDisabled();
  await expect(action(page, "Terminate")).toBeEnabled();
  await page.keyboard.press("t");
  await submit(page, "Terminate");
  await expect(findings(page)).toContainText("The last sync was stopped");
});

test("an object can be restarted and deleted", async ({ page }) => {
  await open(page, "newsletter", "?object=apps/Deployment/newsletter/newsletter");
  const panel = page.getByRole("complementary");
  await panel.getByRole("button", { name: "Restart" }).click();
  await submit(page, "Restart");
  await expect(panel).toContainText("kubectl.kubernetes.io/restartedAt");
  await panel.getByRole("button", { name: "Delete" }).click();
  await submit(page, "Delete");
  await expect(panel).toContainText("Missing");
});

test("deleting asks for the name, and may keep the objects", async ({ page }) => {
  for (const [name, choice, left] of [
    ["search", "Keep its objects", "Service"],
    ["checkout", "wait until their Pods", ""],
  ]) {
    await open(page, name);
    await action(page, "Delete").click();
    await page.getByLabel(choice).check();
    await expect(confirm(page, "Delete")).toBeDisabled();
    await page.getByLabel("Type its name").fill(name);
    await screenshot(page, "delete");
    await submit(page, "Delete");
    await expect(page.getByText(new RegExp(`${name} (has been deleted|does not exist)`))).toBeVisible();
    expect(read(`-n ${name} service ${name}`, ".kind")).toBe(left);
  }
});
