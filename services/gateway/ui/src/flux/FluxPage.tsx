import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";
import { route } from "../api/client";
import { useStream } from "../api/hooks";
import type { FluxCondition, FluxOverview, FluxSummary } from "../api/types";
import { FindingCard } from "../application/Findings";
import { Graph } from "../application/Graph";
import { Yaml } from "../application/Yaml";
import type { Item } from "../application/objects";
import { Badge } from "../components/Badge";
import { type Column, DataTable } from "../components/DataTable";
import { Empty, Gone, Loaded, Stale } from "../components/Notices";
import { Time } from "../components/Time";
import { keyOf, objectId, revisionText } from "../format";
import { fluxPath, queryPath, useQuery, useTitle } from "../navigation";
import "../styles/application.css";
import { Header } from "./Header";

export default function FluxPage(place: { kind: string; namespace: string; name: string }): ReactNode {
  const remote = useStream<FluxOverview>(route(["stream", "flux", place.kind, place.namespace, place.name]));
  useTitle(place.name);
  if (remote.error?.status === 403 || remote.error?.status === 404)
    return <Gone title={`${place.name} does not exist, or you may not see it`} />;
  return (
    <div className="page application">
      <Stale of={remote} />
      <Loaded remote={remote} what={place.name}>
        {(page) => <Content page={page} />}
      </Loaded>
    </div>
  );
}

function Content({ page }: { page: FluxOverview }): ReactNode {
  const [query] = useQuery();
  const isSource = page.group === "source.toolkit.fluxcd.io";
  const tabs = isSource ? ["Consumed by", "Conditions", "Manifest"] : ["Topology", "Conditions", "Manifest"];
  if (isSource && page.tree.length > 0) tabs.splice(1, 0, "Topology");
  const slug = (title: string): string => title.toLowerCase().replace(" ", "-");
  const current = tabs.find((title) => slug(title) === query.get("tab")) ?? tabs[0];
  return (
    <>
      <Header page={page} />
      <Findings page={page} />
      <nav className="tabs" aria-label="Views">
        {tabs.map((title) => (
          <Link
            key={title}
            href={queryPath({ tab: slug(title) })}
            aria-current={title === current ? "page" : undefined}
          >
            {title}
          </Link>
        ))}
      </nav>
      {current === "Topology" && <Tree page={page} />}
      {current === "Consumed by" && <Consumers consumers={page.consumedBy} />}
      {current === "Conditions" && <Conditions conditions={page.object.status?.conditions ?? []} />}
      {current === "Manifest" && <Yaml json={JSON.stringify(page.object)} />}
    </>
  );
}

function Findings({ page }: { page: FluxOverview }): ReactNode {
  if (page.findings.length === 0) return null;
  return (
    <section className="findings" aria-label="Findings" aria-live="polite">
      {page.findings.map((finding) => {
        const { object } = finding;
        const other = object && page.tree.find((node) => node.hasPage && objectId(node) === objectId(object));
        return (
          <FindingCard key={finding.code + finding.cause} finding={finding}>
            {other && (
              <Link className="button" href={fluxPath(other)}>
                Open {other.name}
              </Link>
            )}
          </FindingCard>
        );
      })}
    </section>
  );
}

function Tree({ page }: { page: FluxOverview }): ReactNode {
  const { items, root, pathOf } = useMemo(() => {
    const items = page.tree.map((node, index): Item => ({
      ...keyOf(node),
      id: String(index),
      parent: node.parent?.toString(),
      role: node.relation === "inventory" ? "managed" : node.relation,
      health: node.state,
      message: node.message,
    }));
    const pathOf = (item: Item): string | undefined =>
      page.tree[Number(item.id)]?.hasPage ? fluxPath(item) : undefined;
    return { items, pathOf, root: { kind: page.kind, name: page.name, state: page.state } };
  }, [page]);
  if (items.length === 0) return <Empty title="It names no other object" />;
  return <Graph key={page.findings.length} root={root} items={items} matching={items} pathOf={pathOf} />;
}

const CONSUMERS: Column<FluxSummary>[] = [
  { title: "State", width: "140px", cell: (row) => <Badge state={row.state} /> },
  { title: "Kind", width: "140px", cell: (row) => row.kind, sortBy: (row) => row.kind },
  {
    title: "Name",
    width: "20%",
    cell: (row) => (
      <Link className="name" href={fluxPath(row)}>
        {row.name}
      </Link>
    ),
    sortBy: (row) => row.name,
  },
  { title: "Namespace", width: "13%", cell: (row) => row.namespace, sortBy: (row) => row.namespace ?? "" },
  { title: "Revision", width: "15%", cell: (row) => <code>{revisionText({ revision: row.revision ?? "" })}</code> },
  { title: "Message", cell: (row) => row.message },
];

function Consumers({ consumers }: { consumers: FluxSummary[] }): ReactNode {
  if (consumers.length === 0) return <Empty title="Nothing that you may see reads it" />;
  return <DataTable label="Consumed by" columns={CONSUMERS} rows={consumers} rowId={objectId} />;
}

const CONDITIONS: Column<FluxCondition>[] = [
  { title: "Type", width: "170px", cell: (row) => row.type },
  { title: "Status", width: "100px", cell: (row) => row.status },
  { title: "Reason", width: "220px", cell: (row) => row.reason },
  { title: "Message", cell: (row) => row.message },
  { title: "Since", width: "110px", cell: (row) => <Time at={row.lastTransitionTime} /> },
];

function Conditions({ conditions }: { conditions: FluxCondition[] }): ReactNode {
  if (conditions.length === 0) return <Empty title="It has no conditions" />;
  return <DataTable label="Conditions" columns={CONDITIONS} rows={conditions} rowId={(row) => row.type} />;
}
