import { Undo2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { appRoute, call } from "../api/client";
import type { HistoryEntry, OperationState, Overview, ResourceResult } from "../api/types";
import { Badge } from "../components/Badge";
import { Check } from "../components/Controls";
import { type Column, DataTable } from "../components/DataTable";
import { Dialog } from "../components/Dialog";
import { ExternalLink } from "../components/ExternalLink";
import { Empty } from "../components/Notices";
import { Time } from "../components/Time";
import { durationText, initiatorText, objectId, plural, revisionText } from "../format";
import { obstacle } from "./Actions";
import { Events } from "./Events";
import { Timeline } from "./Timeline";
import type { TabProps } from "./objects";

const RESULTS: Column<ResourceResult>[] = [
  {
    title: "Result",
    width: "130px",
    cell: (result) => <Badge state={result.hookType ? result.hookPhase : result.status} quiet />,
  },
  { title: "Phase", width: "100px", cell: (result) => result.syncPhase },
  {
    title: "Object",
    width: "30%",
    cell: (result) => (
      <>
        <span className="muted">{result.kind}</span> {result.name}
      </>
    ),
  },
  { title: "Message", cell: (result) => result.message },
];

export function Activity({ overview }: TabProps): ReactNode {
  const { operationState: operation, history = [] } = overview.application.status ?? {};
  if (!operation && history.length === 0) return <Empty title="It has never been synced" />;
  return (
    <div className="stack">
      {operation && <LastSync overview={overview} operation={operation} />}
      <h2>History</h2>
      {history.length > 0 ? (
        <History overview={overview} history={history} />
      ) : (
        <p className="muted">No whole sync has succeeded yet.</p>
      )}
      <h2>Events</h2>
      <Events app={overview.application} most={10} />
    </div>
  );
}

function LastSync({ overview, operation }: { overview: Overview; operation: OperationState }): ReactNode {
  const { initiatedBy, sync } = operation.operation;
  const [results, { trace }] = [operation.syncResult?.resources ?? [], overview];
  const kind = sync?.dryRun ? "Dry run" : sync?.autoHealAttemptsCount ? "Self-heal" : "Sync";
  return (
    <section className="operation card stack" aria-label="Last sync">
      <div className="line wrap">
        <Badge state={operation.phase} />
        <h2>
          {kind} of <code>{revisionText(operation.syncResult) || "its target"}</code>
        </h2>
        <span className="muted grow">
          started <Time at={operation.startedAt} /> by {initiatorText(initiatedBy)}
          {!!operation.retryCount && `, retried ${plural(operation.retryCount, "time")}`}
        </span>
        {trace.url ? (
          <ExternalLink url={trace.url}>Trace</ExternalLink>
        ) : (
          trace.id && (
            <span className="muted" title="swell.ui.traceURL in argocd-cm makes this a link">
              Trace <code>{trace.id}</code>
            </span>
          )
        )}
      </div>
      <p>{operation.message}</p>
      <Timeline overview={overview} operation={operation} />
      {results.length > 0 && (
        <details>
          <summary className="muted">{plural(results.length, "result")}</summary>
          <DataTable
            label="Results"
            columns={RESULTS}
            rows={results}
            rowId={(result) => objectId(result) + result.syncPhase}
          />
        </details>
      )}
    </section>
  );
}

function History({ overview, history }: { overview: Overview; history: HistoryEntry[] }): ReactNode {
  const [target, setTarget] = useState<HistoryEntry>();
  const [flags, setFlags] = useState({ prune: false, dryRun: false });
  const wouldBeUndone =
    overview.automation === "automatic" ? "Automatic sync would undo it: suspend that first" : undefined;
  const why = obstacle(overview, "rollback") ?? wouldBeUndone;
  const took = ({ deployedAt, deployStartedAt = deployedAt }: HistoryEntry): number =>
    Date.parse(deployedAt) - Date.parse(deployStartedAt);
  const columns: Column<HistoryEntry>[] = [
    { title: "Sync", width: "70px", cell: (entry) => `#${entry.id}` },
    { title: "Revision", cell: (entry) => <code>{revisionText(entry)}</code> },
    { title: "Deployed", cell: (entry) => <Time at={entry.deployedAt} /> },
    {
      title: "Took",
      cell: (entry) => (took(entry) < 1000 ? "under 1 s" : durationText(took(entry)).replace(".0", "")),
    },
    { title: "Started by", cell: (entry) => initiatorText(entry.initiatedBy) },
    {
      title: "Rollback",
      width: "140px",
      cell: (entry) =>
        entry === history.at(-1) ? (
          <span className="muted">latest</span>
        ) : (
          <button
            disabled={!!why}
            title={why}
            aria-label={`Roll back to #${entry.id}`}
            onClick={() => setTarget(entry)}
          >
            <Undo2 aria-hidden /> Roll back
          </button>
        ),
    },
  ];
  return (
    <>
      <DataTable label="History" columns={columns} rows={history.toReversed()} rowId={(entry) => String(entry.id)} />
      {target && (
        <Dialog
          title={`Roll back to #${target.id}?`}
          verb="Roll back"
          dangerous={flags.prune}
          onClose={() => setTarget(undefined)}
          onSubmit={() => call("POST", appRoute(overview.application, ["rollback"]), { id: target.id, ...flags })}
        >
          <p>
            This applies <code>{revisionText(target)}</code> with the parameters that it had, and runs no hooks.
          </p>
          <Check
            checked={flags.prune}
            onChange={(prune) => setFlags({ ...flags, prune })}
            hint="Delete what has been added since"
          >
            Prune
          </Check>
          <Check checked={flags.dryRun} onChange={(dryRun) => setFlags({ ...flags, dryRun })} hint="Write nothing">
            Dry run
          </Check>
        </Dialog>
      )}
    </>
  );
}
