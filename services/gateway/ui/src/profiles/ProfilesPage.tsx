/** Clusters down, profiles across. */

import { X } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useStream } from "../api/hooks";
import type { Grid, GridCell, GridRow } from "../api/types";
import { Badge, StateIcon, toneOf } from "../components/Badge";
import { Pager, SearchBox } from "../components/Controls";
import { Alert, Empty, Loaded, Stale } from "../components/Notices";
import { StateFilter } from "../fleet/Filters";
import { plural, tally } from "../format";
import { useKeys, useQuery, useTitle } from "../navigation";
import "../styles/application.css";
import "../styles/profiles.css";

/** With more columns, a cell has room only for its icon. */
const MAX_WORDED = 8;

const rowId = ({ type, namespace, name }: GridRow): string => `${type}/${namespace}/${name}`;

export default function ProfilesPage(): ReactNode {
  const [query, change] = useQuery();
  const asked = new URLSearchParams(
    [...query].filter(([name]) => ["search", "profile", "state", "offset"].includes(name)),
  );
  const remote = useStream<Grid>(`/api/v1/stream/profiles?${asked}`);
  useTitle("Profiles");
  return (
    <div className="page profiles">
      <div className="toolbar">
        <h1>Profiles</h1>
        <span className="muted grow">{remote.data && `Clusters: ${tally(remote.data)}`}</span>
        {query.has("profile") && (
          <button className="chip" title="Remove this filter" onClick={() => change({ profile: null, offset: null })}>
            profile: {query.getAll("profile").join(", ")} <X aria-hidden />
          </button>
        )}
        <SearchBox label="Search clusters" />
      </div>
      <Stale of={remote} />
      <Loaded remote={remote} what="the profiles">
        {(grid) => <Content grid={grid} />}
      </Loaded>
    </div>
  );
}

function Content({ grid }: { grid: Grid }): ReactNode {
  const [query, change] = useQuery();
  const row = grid.items.find((row) => rowId(row) === query.get("cluster"));
  const profile = query.get("cell") ?? "";
  const cell = row && Object.hasOwn(row.cells, profile) && row.cells[profile];
  const troubled = grid.profiles.filter(({ problem }) => problem);
  return (
    <>
      <Alert tone="warn">{grid.gap}</Alert>
      <StateFilter counts={grid.states} />
      {troubled.length > 0 && (
        <ul className="causes card" aria-label="Problems">
          {troubled.map(({ id, problem }) => (
            <li key={id}>
              <StateIcon state="critical" />
              <span>
                <strong>{id}</strong> {problem}
              </span>
            </li>
          ))}
        </ul>
      )}
      {grid.profiles.length === 0 ? (
        <Empty title="There are no profiles that you may see">
          A ClusterProfile or a Profile installs add-ons on the clusters that have certain labels.
        </Empty>
      ) : (
        <Table grid={grid} />
      )}
      {grid.profiles.length > 0 && grid.items.length === 0 && <Empty title="No cluster matches" />}
      <Pager page={grid} />
      {cell && (
        <Details
          title={`${profile} on ${row.name}`}
          cell={cell}
          onClose={() => change({ cluster: null, cell: null })}
        />
      )}
    </>
  );
}

function Table({ grid: { profiles, items } }: { grid: Grid }): ReactNode {
  const [, change] = useQuery();
  const isWorded = profiles.length <= MAX_WORDED;
  return (
    <div className={`grid card ${isWorded ? "" : "dense"}`}>
      <table aria-label="Profiles by clusters">
        <thead>
          <tr>
            <th>Cluster</th>
            {profiles.map(({ id, kind, syncMode, dependsOn, states }) => {
              const all = states.reduce((sum, { count }) => sum + count, 0);
              const done = states.find(({ value }) => value === "Provisioned")?.count ?? 0;
              const after = dependsOn.length > 0 ? `, after ${dependsOn.join(", ")}` : "";
              return (
                <th key={id} title={`${kind} ${id}: ${syncMode ?? "deleted"}${after}`}>
                  <button className="link clip" onClick={() => change({ profile: id, offset: null })}>
                    {id}
                  </button>
                  <small title={`Provisioned on ${done} of ${plural(all, "cluster")}`}>
                    {done}/{all}
                  </small>
                </th>
              );
            })}
          </tr>
        </thead>
        <tbody>
          {items.map((row) => (
            <tr key={rowId(row)}>
              <th scope="row">
                <span className="name">{row.name}</span>{" "}
                <small>{[row.namespace, row.type].filter(Boolean).join(" · ")}</small>
              </th>
              {profiles.map(({ id }) => {
                const cell = Object.hasOwn(row.cells, id) && row.cells[id];
                return (
                  <td key={id} className={cell ? toneOf(cell.state) : undefined}>
                    {cell && (
                      <button
                        className="bare"
                        aria-label={`${id} on ${row.name}: ${cell.state}`}
                        title={[`${id}: ${cell.state}`, cell.message].filter(Boolean).join("\n")}
                        onClick={() => change({ cluster: rowId(row), cell: id })}
                      >
                        {isWorded ? <Badge state={cell.state} quiet /> : <StateIcon state={cell.state} />}
                        {profiles.length === 1 && <span className="clip muted">{cell.message}</span>}
                      </button>
                    )}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Details({ title, cell, onClose }: { title: string; cell: GridCell; onClose: () => void }): ReactNode {
  useKeys({ Escape: onClose });
  const isRepeated = cell.features.some(({ failureMessage }) => failureMessage === cell.message);
  return (
    <aside className="panel stack" aria-label={title}>
      <div className="line">
        <h2 className="grow">{title}</h2>
        <button className="icon" aria-label="Close" onClick={onClose} autoFocus>
          <X />
        </button>
      </div>
      <div className="line wrap">
        <Badge state={cell.state} /> {!isRepeated && cell.message}
      </div>
      {cell.features.length > 0 && <h3 className="caption">Features</h3>}
      {cell.features.map(({ featureID, status, failureReason, failureMessage }) => (
        <div key={featureID} className="stack">
          <div className="line">
            <strong>{featureID}</strong> <Badge state={status} quiet /> <span className="muted">{failureReason}</span>
          </div>
          {failureMessage && <pre className="evidence">{failureMessage}</pre>}
        </div>
      ))}
      {cell.applications.length > 0 && <h3 className="caption">Applications</h3>}
      {cell.applications.map((application) => (
        <Link key={application} href={`/applications/${application}`}>
          {application.split("/")[1]}
        </Link>
      ))}
    </aside>
  );
}
