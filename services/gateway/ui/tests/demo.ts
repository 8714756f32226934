/** A browser that is logged in to the demo, and the demo's own shell. */

import { execFileSync } from "node:child_process";
import { type Page, test as base, expect } from "@playwright/test";

export { expect };

export function shell(script: string, input = "") {
  return execFileSync("sh", ["-ec", `. "$SWELL_TEST_ENV"; ${script}`], { input, encoding: "utf8" }).trim();
}

export async function useToken(page: Page, value: string) {
  await page.context().addCookies([{ name: "argocd.token", value, url: process.env.SWELL_TEST_URL }]);
}

/** Any script error, or anything that the content security policy blocks, fails the test. */
export const test = base.extend({
  page: async ({ page }, use) => {
    const problems: string[] = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on(
      "console",
      (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && problems.push(message.text()),
    );
    await useToken(page, shell('echo "$ARGOCD_AUTH_TOKEN"'));
    await use(page);
    expect(problems).toEqual([]);
  },
});

export async function open(page: Page, name: string, query = "") {
  await page.goto(`/applications/argocd/${name}${query}`);
  await expect(page.getByRole("heading", { level: 1, name })).toBeVisible();
}

export const header = (page: Page) => page.locator(".app-header");
export const findings = (page: Page) => page.getByRole("region", { name: "Findings" });
export const action = (page: Page, name: string) =>
  page.getByRole("toolbar").getByRole("button", { name, exact: true });
export const confirm = (page: Page, name: string) =>
  page.locator("dialog footer").getByRole("button", { name, exact: true });

/** A dialog stays until its request is answered, which may be after the page has shown the effect. */
export async function submit(page: Page, name: string) {
  await confirm(page, name).click();
  await expect(page.locator("dialog")).toHaveCount(0);
}

/** With SWELL_SCREENSHOTS set to a folder, saves the screen there in both themes. */
export async function screenshot(page: Page, name: string) {
  for (const colorScheme of process.env.SWELL_SCREENSHOTS ? (["dark", "light"] as const) : []) {
    await expect(page.getByRole("status")).toHaveCount(0);
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.SWELL_SCREENSHOTS}/${name}-${colorScheme}.png` });
  }
}
