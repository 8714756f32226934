import { action, expect, open, screenshot, shell, test, useToken } from "./demo";

test("logging in leads back to the page that was asked for", async ({ page, context }) => {
  await context.clearCookies();
  await page.goto("/applications/argocd/shop?tab=activity");
  await page.getByLabel("User name").fill("admin");
  await page.getByLabel("Password").fill("wrong");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText(/password/i);
  await screenshot(page, "login");
  await page.getByLabel("Password").fill(process.env.SWELL_TEST_PASSWORD);
  await page.keyboard.press("Enter");
  await expect(page.getByRole("region", { name: "Last sync" })).toBeVisible();

  await page.getByRole("button", { name: "Log out" }).click();
  await expect(page.getByLabel("Password")).toBeVisible();
});

test("a viewer sees one project, can change nothing, and is out when its token is", async ({ page }) => {
  shell(
    "swell proj role create finance viewer; swell proj role add-policy finance viewer --action get --object '*' --permission allow",
  );
  await useToken(page, shell("swell proj role create-token finance viewer --token-only"));
  await page.goto("/applications");
  await expect(page.locator("a.name")).toHaveCount(2);
  await page.goto("/sets");
  await expect(page.getByText("There are no sets that you may see")).toBeVisible();
  await page.goto("/applications/argocd/shop");
  await expect(page.getByText("shop does not exist, or you may not see it")).toBeVisible();

  await open(page, "payments", "?tab=logs");
  await expect(page.getByText("You may not read this Application's logs")).toBeVisible();
  for (const name of ["Sync", "Suspend", "Delete"]) await expect(action(page, name)).toBeDisabled();
  await page.keyboard.press("s");
  await expect(page.getByRole("dialog")).toHaveCount(0);

  shell("swell proj role delete finance viewer");
  await expect(page.getByLabel("Password")).toBeVisible();
});
