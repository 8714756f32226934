import { CloudDownload, type LucideIcon, Pause, Play, RefreshCw } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { call, route } from "../api/client";
import { useTask } from "../api/hooks";
import type { FluxOverview, FluxVerb } from "../api/types";
import { Badge } from "../components/Badge";
import { Facts } from "../components/Facts";
import { Alert } from "../components/Notices";
import { Time } from "../components/Time";
import { revisionText } from "../format";
import { fleetPath, fluxPath, useKeys } from "../navigation";

export function Header({ page }: { page: FluxOverview }): ReactNode {
  const { metadata, spec = {} } = page.object;
  const chart = typeof spec.chart === "string" ? spec : spec.chart?.spec;
  const source = page.tree.find(({ relation }) => relation === "source");
  const sourceName = source && `${source.kind} ${source.name}`;
  const facts: [string, ReactNode][] = [
    [
      "Namespace",
      <Link key="" href={fleetPath({ project: `flux.${page.namespace}` })}>
        {page.namespace}
      </Link>,
    ],
    ["Source", source?.hasPage ? <Link href={fluxPath(source)}>{sourceName}</Link> : (sourceName ?? spec.url)],
    ["Path", spec.path],
    ["Chart", typeof chart?.chart === "string" && `${chart.chart} ${chart.version ?? ""}`],
    ["Target namespace", spec.targetNamespace],
    ["Revision", page.revision && <code>{revisionText({ revision: page.revision })}</code>],
    ["Interval", spec.interval],
    ["Deleted", metadata.deletionTimestamp && <Time at={metadata.deletionTimestamp} />],
    [
      "Run by Swell as",
      page.application && <Link href={`/applications/${page.application}`}>{page.application.split("/")[1]}</Link>,
    ],
  ];
  return (
    <header className="app-header">
      <nav className="crumbs" aria-label="Lineage">
        <Link href="/applications">Applications</Link>
        {page.parent && <Link href={fluxPath(page.parent)}>{page.parent.name}</Link>}
        <Link href={fleetPath({ kind: page.kind })}>{page.kind}</Link>
      </nav>
      <div className="toolbar">
        <h1>{page.name}</h1>
        <Badge state={page.state} />
        {page.progress === "pending" && page.state === "Synced" && <Badge state="Syncing">Requested</Badge>}
        <span className="grow" />
        <Actions page={page} />
      </div>
      <Facts facts={facts} />
    </header>
  );
}

const BUTTONS: Record<FluxVerb, [label: string, icon: LucideIcon, hint: string]> = {
  reconcile: ["Reconcile", RefreshCw, "Do not wait for its interval. Key: r"],
  reconcileWithSource: ["Sync with source", CloudDownload, "Fetch its source, then reconcile"],
  suspend: ["Suspend", Pause, "Stop reconciling it"],
  resume: ["Resume", Play, "Reconcile it again"],
};

function Actions({ page }: { page: FluxOverview }): ReactNode {
  const task = useTask();
  const verbs = page.verbs.filter((verb) => verb !== (page.object.spec?.suspend ? "suspend" : "resume"));
  const canDo = (verb: FluxVerb): boolean => verbs.includes(verb) && !page.obstacles[verb] && !task.busy;
  function run(verb: FluxVerb): void {
    const [last, body] = verb === "reconcileWithSource" ? ["reconcile", { withSource: true }] : [verb, {}];
    task.run(() => call("POST", route(["flux", page.kind, page.namespace ?? "", page.name, last]), body));
  }
  useKeys({ r: canDo("reconcile") ? () => run("reconcile") : undefined });
  return (
    <>
      <div className="line wrap" role="toolbar" aria-label="Actions" aria-busy={task.busy}>
        {verbs.map((verb) => {
          const [label, Icon, hint] = BUTTONS[verb];
          return (
            <button
              key={verb}
              className={verb === "reconcile" ? "primary" : ""}
              disabled={!canDo(verb)}
              title={page.obstacles[verb] ?? hint}
              onClick={() => run(verb)}
            >
              <Icon className={task.busy && verb === "reconcile" ? "spin" : ""} aria-hidden /> {label}
            </button>
          );
        })}
      </div>
      <Alert>{task.error}</Alert>
    </>
  );
}
