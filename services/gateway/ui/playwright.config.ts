import { defineConfig } from "@playwright/test";

// The specs share one `swell demo`, which `tests/demo.rs` starts, and change it as they go.
export default defineConfig({
  testDir: "tests",
  workers: 1,
  reporter: "list",
  timeout: 240_000,
  expect: { timeout: Number(process.env.SWELL_TESTBED_PATIENCE ?? 60) * 1000 },
  use: {
    baseURL: process.env.SWELL_TEST_URL,
    viewport: { width: 1440, height: 900 },
    actionTimeout: Number(process.env.SWELL_TESTBED_PATIENCE ?? 60) * 1000,
    launchOptions: { executablePath: process.env.SWELL_TEST_CHROMIUM },
  },
});
