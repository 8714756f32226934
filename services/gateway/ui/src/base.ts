/** The path at which the browser sees the gateway, such as `/swell`; empty at the top of a host. */
export const BASE = (document.querySelector<HTMLMetaElement>("meta[name=swell-base]")?.content ?? "")
  .replace(/^\./, "")
  .replace(/\/$/, "");
