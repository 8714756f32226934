/** Sources, projects, sets and clusters: one page, with other columns for each. */

import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";
import { route } from "../api/client";
import { useStream } from "../api/hooks";
import type { Group, Groups } from "../api/types";
import { Badge } from "../components/Badge";
import { Pager, SearchBox } from "../components/Controls";
import { type Column, DataTable } from "../components/DataTable";
import { DeepLinks } from "../components/DeepLinks";
import { Empty, Loaded, Stale } from "../components/Notices";
import { tally } from "../format";
import { fleetPath, useQuery, useTitle } from "../navigation";

interface View {
  title: string;
  noun: string;
  /** The fleet's filter that shows one's Applications. */
  filter: string;
  columns: Column<Group>[];
}

function text(title: string, read: (details: NonNullable<Group["details"]>) => string | undefined): Column<Group> {
  return { title, cell: ({ details }) => read(details ?? {}) || <span className="muted">–</span> };
}

export const VIEWS: View[] = [
  {
    title: "Sources",
    noun: "source",
    filter: "repo",
    columns: [
      text("Revisions", ({ targets }) => targets?.join(", ")),
      text("Secret", ({ registered }) => (registered ? "registered" : "")),
    ],
  },
  {
    title: "Projects",
    noun: "project",
    filter: "project",
    columns: [
      text("Repositories", ({ sourceRepos }) => sourceRepos?.join("\n")),
      text("Destinations", ({ destinations }) =>
        destinations?.map((to) => `${to.name || to.server} / ${to.namespace ?? ""}`).join("\n"),
      ),
      { ...text("Sync windows", ({ windows }) => (windows ? String(windows) : "")), width: "120px" },
    ],
  },
  {
    title: "Sets",
    noun: "set",
    filter: "set",
    columns: [
      text("Generators", ({ generators }) => generators?.join(", ")),
      text("Strategy", ({ strategy, generators }) => generators && (strategy ?? "AllAtOnce")),
    ],
  },
  {
    title: "Clusters",
    noun: "cluster",
    filter: "cluster",
    columns: [
      text("Server", ({ server }) => server),
      text("Shard", ({ server, shard, spoke }) => server && `${shard ?? "none"}${spoke ? " (spoke)" : ""}`),
    ],
  },
];

function columnsOf(view: View): Column<Group>[] {
  const link = (group: Group, state?: string): string =>
    fleetPath({ [view.filter]: group.name, ...(state && { state }) });
  const name = (group: Group): ReactNode => (
    <>
      <Link className="name" href={link(group)}>
        {group.name}
      </Link>
      <div className="muted small">{group.details?.description}</div>
      {view.filter === "project" && group.details?.destinations && (
        <div className="line wrap small">
          <DeepLinks route={route(["projects", group.name, "links"])} />
        </div>
      )}
      <div className="problem small">{group.details?.problem}</div>
    </>
  );
  const states = (group: Group): ReactNode => (
    <div className="line wrap">
      {group.applications === 0 && <span className="muted">none</span>}
      {group.states.map(({ value, count }) => (
        <Link key={value} href={link(group, value)}>
          <Badge state={value}>
            {count} {value}
          </Badge>
        </Link>
      ))}
    </div>
  );
  return [
    { title: "Name", width: "24%", cell: name },
    ...view.columns,
    { title: "Applications", width: "34%", cell: states },
  ];
}

export function GroupsPage({ view }: { view: View }): ReactNode {
  const [query] = useQuery();
  const [search, offset] = [query.get("search") ?? "", query.get("offset") ?? ""];
  const remote = useStream<Groups>(route(["stream", "fleet"], { view: view.title.toLowerCase(), search, offset }));
  const columns = useMemo(() => columnsOf(view), [view]);
  useTitle(view.title);
  return (
    <div className="page">
      <div className="toolbar">
        <h1>{view.title}</h1>
        <span className="muted grow">{remote.data && tally(remote.data)}</span>
        <SearchBox label={`Search ${view.noun}s`} />
      </div>
      <Stale of={remote} />
      <Loaded remote={remote} what={`the ${view.noun}s`}>
        {(page) => (
          <>
            {page.items.length > 0 ? (
              <DataTable label={view.title} columns={columns} rows={page.items} rowId={(group) => group.name} />
            ) : (
              <Empty
                title={page.total > 0 ? `No ${view.noun} matches` : `There are no ${view.noun}s that you may see`}
              />
            )}
            <Pager page={page} />
          </>
        )}
      </Loaded>
    </div>
  );
}
