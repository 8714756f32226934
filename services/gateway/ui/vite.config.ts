import { defineConfig } from "vite";

const gateway = process.env.SWELL_URL ?? "http://127.0.0.1:8080";

export default defineConfig({
  // The gateway puts its own path in place of each `./` in the page.
  base: "./",
  // The content security policy allows no data: URLs.
  build: { assetsInlineLimit: 0, modulePreload: { polyfill: false }, reportCompressedSize: false },
  server: { proxy: { "/api": gateway, "/auth": gateway } },
});
