import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";
import { route } from "../api/client";
import { useStream } from "../api/hooks";
import type { Overview } from "../api/types";
import { Gone, Loaded, Stale } from "../components/Notices";
import { queryPath, useQuery, useTitle } from "../navigation";
import "../styles/application.css";
import { Activity } from "./Activity";
import { Changes } from "./Changes";
import { Findings } from "./Findings";
import { Header } from "./Header";
import { Logs } from "./Logs";
import { Manifests } from "./Manifests";
import { ObjectPanel } from "./ObjectPanel";
import { Topology } from "./Topology";
import { itemsOf } from "./objects";

const TABS = Object.entries({ Topology, Changes, Activity, Logs, Manifests });

export default function ApplicationPage({ namespace, name }: { namespace: string; name: string }): ReactNode {
  const remote = useStream<Overview>(route(["stream", "applications", name, "overview"], { appNamespace: namespace }));
  useTitle(name);
  if (remote.error?.status === 403 || remote.error?.status === 404) {
    return (
      <Gone
        title={
          remote.error.status === 404 ? `${name} has been deleted` : `${name} does not exist, or you may not see it`
        }
      />
    );
  }
  return (
    <div className="page application">
      <Stale of={remote} />
      <Loaded remote={remote} what={name}>
        {(overview) => <Content overview={overview} />}
      </Loaded>
    </div>
  );
}

function Content({ overview }: { overview: Overview }): ReactNode {
  const [query, change] = useQuery();
  const items = useMemo(() => itemsOf(overview), [overview]);
  const [current, Tab] = TABS.find(([title]) => title.toLowerCase() === query.get("tab")) ?? ["Topology", Topology];
  const opened = items.find((item) => item.id === query.get("object"));
  const differing = items.filter((item) => item.sync === "OutOfSync").length;
  return (
    <>
      <Header overview={overview} items={items} />
      <Findings overview={overview} items={items} />
      <nav className="tabs" aria-label="Views">
        {TABS.map(([title]) => (
          <Link
            key={title}
            href={queryPath({ tab: title.toLowerCase() })}
            aria-current={title === current ? "page" : undefined}
          >
            {title} {title === "Changes" && differing > 0 && <span className="count">{differing}</span>}
          </Link>
        ))}
      </nav>
      <Tab overview={overview} items={items} />
      {opened && (
        <ObjectPanel key={opened.id} overview={overview} item={opened} onClose={() => change({ object: null })} />
      )}
    </>
  );
}
