import { Fragment, type ReactNode } from "react";
import { Link } from "wouter";
import { route } from "../api/client";
import { useFetch } from "../api/hooks";
import type { Overview } from "../api/types";
import { BASE } from "../base";
import { Badge } from "../components/Badge";
import { useDeepLinks } from "../components/DeepLinks";
import { ExternalLink } from "../components/ExternalLink";
import { Facts } from "../components/Facts";
import { Time } from "../components/Time";
import { repositoryText, revisionText } from "../format";
import { fleetPath, fluxPath } from "../navigation";
import { Actions } from "./Actions";
import type { TabProps } from "./objects";

const LINK = "link.argocd.argoproj.io/";

interface BadgeSettings {
  url: string;
  statusBadgeEnabled?: boolean;
  statusBadgeRootUrl?: string;
}

/** The Application's deep links, and the address of its badge if badges are on. */
function useConfiguredLinks({ metadata: { name, namespace }, status }: Overview["application"]): ReactNode[] {
  const version = `${revisionText(status?.sync)} ${status?.sync?.status} ${status?.health?.status}`;
  const links = useDeepLinks(route(["applications", name, "links"], { namespace }), version);
  const settings = useFetch<BadgeSettings>(route(["settings"])).data;
  if (!settings?.statusBadgeEnabled) return links;
  const root = (settings.statusBadgeRootUrl || settings.url || window.location.origin + BASE).replace(/\/$/, "");
  const query = new URLSearchParams({ name, namespace: namespace ?? "", revision: "true" });
  return [
    ...links,
    <ExternalLink key="badge" url={`${root}/api/badge?${query}`}>
      Status badge
    </ExternalLink>,
  ];
}

export function Header({ overview, items }: TabProps): ReactNode {
  const {
    application: { metadata, status },
    parent,
    state,
  } = overview;
  const set = metadata.ownerReferences?.find(({ kind }) => kind === "ApplicationSet")?.name;
  const operation = status?.operationState;
  const configured = useConfiguredLinks(overview.application);
  return (
    <header className="app-header">
      <nav className="crumbs" aria-label="Lineage">
        <Link href="/applications">Applications</Link>
        {set && <Link href={fleetPath({ set })}>Set {set}</Link>}
        {parent && <Link href={`/applications/${parent}`}>{parent.split("/")[1]}</Link>}
      </nav>
      <div className="toolbar">
        <h1>{metadata.name}</h1>
        {["Terminating", "Failed"].includes(state) && <Badge state={state} />}
        {state !== "Terminating" && (
          <>
            <Badge state={status?.sync?.status ?? "Unknown"} />
            {status?.health?.status && status.health.status !== status.sync?.status && (
              <Badge state={status.health.status} />
            )}
            {operation?.phase === "Running" && !operation.finishedAt && <Badge state="Syncing" />}
          </>
        )}
        <span className="grow" />
        <Actions overview={overview} items={items} />
      </div>
      <Facts facts={factsOf(overview, configured)} />
    </header>
  );
}

function factsOf({ application, automation, compiledFrom }: Overview, configured: ReactNode[]): [string, ReactNode][] {
  const { metadata, spec, status } = application;
  // With a hydrator, the source that is synced follows from the spec, and only the status spells it out.
  const only = spec.sourceHydrator ? status?.sync?.comparedTo?.source : spec.source;
  const sources = spec.sources?.length && !spec.sourceHydrator ? spec.sources : only ? [only] : [];
  const { prune, selfHeal } = spec.syncPolicy?.automated ?? {};
  const annotated = Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith(LINK));
  const links = [
    ...configured,
    ...annotated.map(([key, url]) => (
      <ExternalLink key={key} url={url}>
        {key.slice(LINK.length)}
      </ExternalLink>
    )),
    ...(status?.summary?.externalURLs ?? []).slice(0, 5).map((url) => <ExternalLink key={url} url={url} />),
  ];
  const project = spec.project || "default";
  const facts: [string, ReactNode][] = [
    [
      "Project",
      <Link key="" href={fleetPath({ project })}>
        {project}
      </Link>,
    ],
    [
      "Destination",
      `${spec.destination?.name || spec.destination?.server || "–"} / ${spec.destination?.namespace ?? ""}`,
    ],
    [
      "Source",
      sources.map(({ repoURL, path, chart, targetRevision }, index) => (
        <Fragment key={index}>
          {index > 0 && <br />}
          {repositoryText(repoURL ?? "")} · {chart ?? path} @ {targetRevision || "HEAD"}
        </Fragment>
      )),
    ],
  ];
  if (metadata.deletionTimestamp) {
    facts.push(
      ["Deleted", <Time key="" at={metadata.deletionTimestamp} />],
      ["Finalizers", metadata.finalizers?.join(", ")],
    );
  } else {
    facts.push(
      ["Revision", <code key="">{revisionText(status?.sync) || "–"}</code>],
      ["Sync policy", [automation, prune && "prune", selfHeal && "self-heal"].filter(Boolean).join(", ")],
    );
  }
  if (compiledFrom)
    facts.push([
      "Runs",
      <Link key="" href={fluxPath(compiledFrom)}>
        {compiledFrom.kind} {compiledFrom.name}
      </Link>,
    ]);
  if (links.length > 0) facts.push(["Links", links]);
  return facts;
}
