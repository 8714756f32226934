import type { Initiator, ObjectKey } from "./api/types";

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function tally({ matching, total }: { matching: number; total: number }): string {
  const all = total.toLocaleString("en");
  return matching < total ? `${matching.toLocaleString("en")} of ${all}` : `${all} in all`;
}

/** Commits and digests are abbreviated; tags and chart versions are not. */
export function revisionText(holder?: { revision?: string; revisions?: string[] }): string {
  const all = holder?.revisions ?? [holder?.revision ?? ""];
  return all.map((revision) => revision.replace(/(?:^|sha\d+:)([0-9a-f]{7})[0-9a-f]{33,}$/, "$1")).join(", ");
}

export function repositoryText(url: string): string {
  return url.replace(/^\w+:\/\/([^/]*@)?/, "").replace(/\.git$/, "");
}

export function durationText(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (milliseconds < 120_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return milliseconds < 7_200_000
    ? `${Math.round(milliseconds / 60_000)} min`
    : `${Math.round(milliseconds / 3_600_000)} h`;
}

export function initiatorText(initiator?: Initiator): string {
  return initiator?.automated ? "automatic sync" : initiator?.username || "an unknown user";
}

/** Only the fields that name the object. */
export function keyOf({ group, kind, namespace, name }: ObjectKey): ObjectKey {
  return { group, kind, namespace, name };
}

export function objectId({ group, kind, namespace, name }: ObjectKey): string {
  return [group ?? "", kind, namespace ?? "", name].join("/");
}
