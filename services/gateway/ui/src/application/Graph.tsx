import {
  Background,
  Controls,
  type Edge,
  Handle,
  MiniMap,
  type Node,
  type NodeProps,
  Position,
  ReactFlow,
} from "@xyflow/react";
import "@xyflow/react/dist/style.css";
import { ChevronRight, Layers } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { Link } from "wouter";
import { StateIcon, toneOf } from "../components/Badge";
import { plural } from "../format";
import { CARD, type Card, layOut } from "./layout";
import { type Item, troubleOf } from "./objects";

type CardNode = Node<Card & { title: string; rootKind: string; state?: string; path?: string; open?: () => void }>;

interface Props {
  root: { kind: string; name: string; state: string };
  items: Item[];
  matching: Item[];
  isBusy?: boolean;
  /** The page of an item that has one. */
  pathOf: (item: Item) => string | undefined;
  onOpen?: (item: Item) => void;
}

const NODE_TYPES = { card: CardView };
const FIT = { minZoom: 0.6, maxZoom: 1 };
/** Below this a map adds nothing, and above it draws too much. */
const MAPPED = { least: 25, most: 400 };

// With these given, an edge can be drawn, or left out, before its cards have been measured.
const HANDLES = [
  { type: "target" as const, position: Position.Left, x: 0, y: CARD.height / 2 },
  { type: "source" as const, position: Position.Right, x: CARD.width, y: CARD.height / 2 },
];

export function Graph({ root, items, matching, isBusy = false, pathOf, onOpen }: Props): ReactNode {
  const [unfolded, setUnfolded] = useState<string[]>([]);
  const [nodes, edges] = useMemo(() => {
    const placed = layOut(items, matching, unfolded);
    const nodes = placed.map(({ card, x, y }): CardNode => {
      const { item } = card;
      const subject = card.item ?? card.folded?.[0];
      const data = {
        ...card,
        title: card.item?.name ?? (card.folded ? plural(card.folded.length, subject?.kind ?? "") : root.name),
        state: subject ? troubleOf(subject) : root.state,
        rootKind: root.kind,
        path: card.item && pathOf(card.item),
        open: card.folded
          ? () => setUnfolded((others) => [...others, card.id])
          : item && onOpen && (() => onOpen(item)),
      };
      return { id: card.id, type: "card", position: { x, y }, ...CARD, handles: HANDLES, data };
    });
    const edges = placed.flatMap(({ card, parent }): Edge[] =>
      parent ? [{ id: card.id, source: parent, target: card.id, type: "smoothstep" }] : [],
    );
    // Every edge of a large family passes through the view, and together they would cost more than the cards.
    const sizes = Map.groupBy(edges, (edge) => edge.source);
    const isEnd = (edge: Edge, family: Edge[] = []): boolean =>
      family.length <= MAPPED.most || edge === family[0] || edge === family.at(-1);
    return [nodes, edges.filter((edge) => isEnd(edge, sizes.get(edge.source)))];
  }, [root, items, matching, unfolded, pathOf, onOpen]);

  return (
    <div className="graph card" role="region" aria-label="Graph" aria-busy={isBusy}>
      <ReactFlow
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_TYPES}
        fitView
        fitViewOptions={FIT}
        minZoom={0.25}
        onlyRenderVisibleElements={nodes.length > MAPPED.most}
        nodesDraggable={false}
        nodesConnectable={false}
        nodesFocusable={false}
        edgesFocusable={false}
        zoomOnScroll={false}
        preventScrolling={false}
      >
        <Background />
        <Controls showInteractive={false} fitViewOptions={FIT} />
        {nodes.length >= MAPPED.least && nodes.length <= MAPPED.most && <MiniMap pannable />}
      </ReactFlow>
    </div>
  );
}

function CardView({ data: { item, folded, title, rootKind, state, path, open } }: NodeProps<CardNode>): ReactNode {
  const role = item && !["managed", "generated"].includes(item.role) ? ` · ${item.role}` : "";
  const caption = item
    ? item.role === "dependency"
      ? "Dependency"
      : item.kind + role
    : folded
      ? state
        ? `Some are ${state}: show all`
        : "Show all"
      : rootKind;
  const states = item ? [item.sync, item.health] : folded ? [] : [state];
  const content = (
    <>
      {folded && <Layers className="muted" aria-hidden />}
      <span className="grow clip">
        <small className="clip">{caption}</small> <strong className="clip">{title}</strong>
      </span>
      {states.map((state, index) => state && <StateIcon key={index} state={state} />)}
    </>
  );
  return (
    <div className={`node striped ${state ? toneOf(state) : "calm"} ${folded ? "folded" : ""}`} title={item?.message}>
      <Handle type="target" position={Position.Left} />
      {open ? (
        <button className="bare nopan" onClick={open}>
          {content}
        </button>
      ) : (
        <div className="bare">{content}</div>
      )}
      {path && (
        <Link className="nopan" href={path} aria-label={`Open ${title}`}>
          <ChevronRight />
        </Link>
      )}
      <Handle type="source" position={Position.Right} />
    </div>
  );
}
