/** The fleet's rows, as a table or as tiles. */

import type { ReactNode } from "react";
import { Link } from "wouter";
import type { FleetRow } from "../api/types";
import { Badge, toneOf } from "../components/Badge";
import { type Column, DataTable } from "../components/DataTable";
import { Time } from "../components/Time";
import { repositoryText, revisionText } from "../format";
import { applicationPath, fluxPath } from "../navigation";

const pathOf = (row: FleetRow): string =>
  row.kind === "Application"
    ? applicationPath(row.appNamespace, row.name)
    : fluxPath({ ...row, namespace: row.appNamespace });

function Kind({ row: { kind } }: { row: FleetRow }): ReactNode {
  return kind !== "Application" && <span className="kind">{kind}</span>;
}

function sourceText({ sources }: FleetRow): string {
  return sources
    .map(({ repo, path }) =>
      [repositoryText(repo).split("/").findLast(Boolean), path.replace(/^\.\//, "")].filter(Boolean).join("/"),
    )
    .join(", ");
}

/** Flux's revisions repeat the branch or the version. */
function revisionOf(row: FleetRow): string {
  const [target, revision] = [row.sources[0]?.target ?? "", revisionText(row)];
  return revision.split("@")[0] === target ? revision : `${target} ${revision}`;
}

function LastSync({ row }: { row: FleetRow }): ReactNode {
  if (row.deletedAt)
    return (
      <span>
        deleted <Time at={row.deletedAt} />
      </span>
    );
  if (row.syncing) return <Badge state="Syncing" quiet />;
  return row.syncedAt ? (
    <Time at={row.syncedAt} />
  ) : (
    <span className="muted">
      {row.kind !== "Application" && (row.revision || row.state === "Synced") ? "–" : "never"}
    </span>
  );
}

function lines(first: ReactNode, second: string | undefined, hint = second): ReactNode {
  return (
    <>
      <div className="clip">{first}</div>
      <div className="clip muted small" title={hint}>
        {second}
      </div>
    </>
  );
}

const COLUMNS: Column<FleetRow>[] = [
  { title: "State", width: "128px", cell: (row) => <Badge state={row.state} /> },
  {
    title: "Name",
    cell: (row) =>
      lines(
        <>
          <Link className="name" href={pathOf(row)}>
            {row.name}
          </Link>{" "}
          <Kind row={row} />
        </>,
        row.cause?.cause,
      ),
  },
  { title: "Sync", width: "112px", cell: (row) => <Badge state={row.sync} quiet /> },
  { title: "Health", width: "118px", cell: (row) => <Badge state={row.health} quiet /> },
  { title: "Destination", width: "13%", cell: (row) => lines(row.namespace, `${row.cluster} · ${row.project}`) },
  {
    title: "Source",
    width: "13%",
    cell: (row) => lines(sourceText(row), revisionOf(row), row.sources.map(({ repo }) => repo).join("\n")),
  },
  { title: "Last sync", width: "148px", cell: (row) => lines(<LastSync row={row} />, row.automation) },
];

export function FleetTable({ rows }: { rows: FleetRow[] }): ReactNode {
  return <DataTable label="Applications" columns={COLUMNS} rows={rows} rowId={pathOf} />;
}

export function Tiles({ rows }: { rows: FleetRow[] }): ReactNode {
  return (
    <ul className="tiles" aria-label="Applications">
      {rows.map((row) => (
        <li key={pathOf(row)} className={`card striped ${toneOf(row.state)}`}>
          <div className="line">
            <Link className="name clip grow" href={pathOf(row)}>
              {row.name}
            </Link>
            <Kind row={row} />
            <Badge state={row.state} />
          </div>
          <p className="grow">{row.cause?.cause}</p>
          <div className="clip muted small">
            {row.cluster} / {row.namespace} · {sourceText(row)}
          </div>
          <div className="line small">
            {!row.deletedAt && (
              <>
                <Badge state={row.sync} quiet /> <Badge state={row.health} quiet />
              </>
            )}
            <span className="grow" />
            <span className="muted">
              <LastSync row={row} />
            </span>
          </div>
        </li>
      ))}
    </ul>
  );
}
