/** Joins what Git wants with what is live, into the one tree that every tab shows. */

import type { Application, ObjectKey, Overview, ResourceStatus, TreeNode } from "../api/types";
import { keyOf, objectId } from "../format";
import { applicationPath } from "../navigation";

export interface Item extends ObjectKey {
  id: string;
  /** Its entry in the status, if the Application deploys it itself. */
  resource?: ResourceStatus;
  node?: TreeNode;
  parent?: string;
  sync?: string;
  health?: string;
  message?: string;
  role: "managed" | "generated" | "hook" | "orphaned" | "source" | "dependency" | "watched";
}

/** Parents come before their children. */
export function itemsOf({ application, state, tree }: Overview): Item[] {
  // During a deletion the status is what it was before, and only what is still there counts.
  const resources = state === "Terminating" ? [] : (application.status?.resources ?? []);
  const items = new Map<string, Item>();
  for (const resource of resources) {
    const { status: sync, health } = resource;
    const [id, role] = [objectId(resource), resource.hook ? ("hook" as const) : ("managed" as const)];
    items.set(id, { id, ...keyOf(resource), resource, sync, role, health: health?.status, message: health?.message });
  }
  const ids = new Map<string, string>();
  for (const [nodes, role] of [
    [tree?.nodes, "generated"],
    [tree?.orphanedNodes, "orphaned"],
  ] as const) {
    for (const node of nodes ?? []) {
      const id = objectId(node);
      const known = items.get(id);
      const parent = known ? undefined : node.parentRefs.map(({ uid }) => ids.get(uid)).find(Boolean);
      const health = node.deletedAt ? "Terminating" : (known?.health ?? node.health?.status);
      items.set(id, {
        id,
        ...keyOf(node),
        role,
        ...known,
        node,
        parent,
        health,
        message: known?.message ?? node.health?.message,
      });
      ids.set(node.uid, id);
    }
  }
  return [...items.values()];
}

const TROUBLE = ["Progressing", "OutOfSync", "Unknown", "Missing", "Terminating", "Degraded", "Failed"];

/** The worse of its health and its sync status, if either is bad. */
export function troubleOf(item: Item): string | undefined {
  return TROUBLE.findLast((state) => state === item.health || state === item.sync);
}

export function byUrgency(one: Item, other: Item): number {
  const rank = (item: Item): number => TROUBLE.indexOf(troubleOf(item) ?? "");
  return rank(other) - rank(one);
}

/** The page of an object that is itself an Application on the hub. */
export function childPath(app: Application, key: ObjectKey): string | undefined {
  const { server, name } = app.spec.destination ?? {};
  const isOnHub = server === "https://kubernetes.default.svc" || name === "in-cluster";
  const isApplication = key.group === "argoproj.io" && key.kind === "Application";
  return isOnHub && isApplication ? applicationPath(key.namespace ?? "", key.name) : undefined;
}

export interface TabProps {
  overview: Overview;
  items: Item[];
}
