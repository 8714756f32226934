/** Places an Application's objects from left to right, with crowds of one kind folded into a card. */

import { hierarchy, tree } from "d3-hierarchy";
import { type Item, byUrgency, troubleOf } from "./objects";

export const CARD = { width: 248, height: 52 };
const GAP = { across: 56, down: 10 };
/** More siblings of one kind than this are folded, but for the first few in trouble. */
const CROWD = 5;
export const ROOT = "application";

export type Card = { id: string; item?: Item; folded?: Item[] };

export interface Placed {
  card: Card;
  parent?: string;
  x: number;
  y: number;
}

/** `matching` is shown with its ancestors. `unfolded` holds the ids of the folds that were opened. */
export function layOut(items: Item[], matching: Item[], unfolded: string[]): Placed[] {
  const byId = new Map(items.map((item) => [item.id, item]));
  const shown = new Set<Item>();
  for (const match of matching) {
    for (let item: Item | undefined = match; item && !shown.has(item); item = byId.get(item.parent ?? ""))
      shown.add(item);
  }
  const families = Map.groupBy([...shown].sort(byUrgency), (item) => item.parent ?? ROOT);

  function children(parent: Card): Card[] {
    return [...Map.groupBy(families.get(parent.id) ?? [], (item) => item.kind)].flatMap(([kind, siblings]) => {
      const id = `${parent.id} ${kind}`;
      const isFolded = siblings.length > CROWD && !unfolded.includes(id);
      const kept = isFolded ? Math.min(siblings.filter(troubleOf).length, CROWD - 2) : siblings.length;
      const cards: Card[] = siblings.slice(0, kept).map((item) => ({ id: item.id, item }));
      return isFolded ? [...cards, { id, folded: siblings.slice(kept) }] : cards;
    });
  }

  const place = tree<Card>()
    .nodeSize([CARD.height + GAP.down, CARD.width + GAP.across])
    .separation(() => 1);
  const nodes = place(hierarchy<Card>({ id: ROOT }, children)).descendants();
  return nodes.map((node) => ({ card: node.data, parent: node.parent?.data.id, x: node.y, y: node.x }));
}
