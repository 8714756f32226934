import { defineConfig } from "@playwright/test";

// As long as the test bed waits.
const TIMEOUT_MS = Number(process.env.SWELL_TESTBED_TIMEOUT ?? 120) * 1000;

// The specs share one `swell demo`, which `tests/demo.rs` starts, and change it as they go.
export default defineConfig({
  testDir: "tests",
  workers: 1,
  reporter: "list",
  timeout: 5 * TIMEOUT_MS,
  expect: { timeout: TIMEOUT_MS },
  use: {
    baseURL: process.env.SWELL_TEST_URL,
    viewport: { width: 1440, height: 900 },
    actionTimeout: TIMEOUT_MS,
    navigationTimeout: TIMEOUT_MS,
    launchOptions: { executablePath: process.env.SWELL_TEST_CHROMIUM },
  },
});
