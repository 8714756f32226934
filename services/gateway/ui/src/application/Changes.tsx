import { type ReactNode, useState } from "react";
import { appRoute } from "../api/client";
import { useFetch } from "../api/hooks";
import type { Application, Diffs } from "../api/types";
import { Badge } from "../components/Badge";
import { Alert, Empty, Loaded } from "../components/Notices";
import { plural, revisionText } from "../format";
import { Events } from "./Events";
import { YamlDiff } from "./Yaml";
import { type Item, type TabProps, byUrgency } from "./objects";

/** Each open row costs the cluster a dry run. */
const OPEN_AT_FIRST = 5;
const STEP = 100;

export function Changes({ overview, items }: TabProps): ReactNode {
  const [shown, setShown] = useState(STEP);
  const differs = (item: Item): number => Number(item.sync === "OutOfSync");
  const managed = items
    .filter((item) => item.role === "managed")
    .sort((one, other) => differs(other) - differs(one) || byUrgency(one, other));
  if (managed.length === 0) return <Empty title="There is nothing to compare">No manifests have been rendered.</Empty>;
  return (
    <div className="stack">
      {overview.application.status?.sync?.status === "Synced" && <p className="muted">The cluster is as Git says.</p>}
      {managed.slice(0, shown).map((item, index) => (
        <Row
          key={item.id}
          app={overview.application}
          item={item}
          opensItself={item.sync === "OutOfSync" && index < OPEN_AT_FIRST}
        />
      ))}
      {managed.length > shown && (
        <button onClick={() => setShown(shown + STEP)}>Show more of {plural(managed.length, "object")}</button>
      )}
    </div>
  );
}

function Row({ app, item, opensItself }: { app: Application; item: Item; opensItself: boolean }): ReactNode {
  const [choice, setChoice] = useState<boolean>();
  const isOpen = choice ?? opensItself;
  return (
    <details
      className="change card"
      open={isOpen}
      onToggle={({ currentTarget: { open } }) => open !== isOpen && setChoice(open)}
    >
      <summary>
        <span className="grow clip">
          <span className="muted">{item.kind}</span> <strong>{item.name}</strong>
        </span>
        <span className="muted">
          {item.resource?.requiresPruning ? "no longer in Git" : `wave ${item.resource?.syncWave ?? 0}`}
        </span>
        <Badge state={item.sync} />
        {item.health && <Badge state={item.health} />}
      </summary>
      {isOpen && (
        <div className="stack">
          <Difference app={app} item={item} />
          {item.node && <Events app={app} node={item.node} most={5} />}
        </div>
      )}
    </details>
  );
}

function valueText(value: unknown): ReactNode {
  return value === null || value === undefined ? (
    <span className="muted">absent</span>
  ) : (
    <code>{JSON.stringify(value)}</code>
  );
}

export function Difference({ app, item }: { app: Application; item: Item }): ReactNode {
  const { group, kind, namespace, name } = item;
  const version = `${item.node?.resourceVersion} ${item.sync} ${revisionText(app.status?.sync)}`;
  const remote = useFetch<Diffs>(appRoute(app, ["managed-resources"], { group, kind, namespace, name }), version);
  return (
    <Loaded remote={remote} what="the difference">
      {({ items: [diff] }) => {
        if (!diff) return <p className="muted">It cannot be compared.</p>;
        const isForeseen =
          diff.refusal === `namespaces "${app.spec.destination?.namespace}" not found` &&
          !!app.spec.syncPolicy?.syncOptions?.includes("CreateNamespace=true");
        const refusal = (
          <Alert>{diff.refusal && !isForeseen && `The API server would refuse it: ${diff.refusal}`}</Alert>
        );
        if (diff.liveState === "null" || diff.targetState === "null") {
          const after = diff.liveState === "null" ? diff.targetState : "null";
          return (
            <>
              {refusal}
              <YamlDiff before={diff.liveState} after={after} />
            </>
          );
        }
        if (diff.changes.length === 0)
          return diff.refusal ? refusal : <p className="muted">No field differs from Git.</p>;
        return (
          <>
            {refusal}
            <table className="fields" aria-label="Fields">
              <thead>
                <tr>
                  <th>Field</th>
                  <th>In the cluster</th>
                  <th>In Git</th>
                  <th>Set by</th>
                </tr>
              </thead>
              <tbody>
                {diff.changes.map(({ path, live, desired, managers }) => (
                  <tr key={path}>
                    <td>
                      <code>{path}</code>
                    </td>
                    <td className="removed">{valueText(live)}</td>
                    <td className="added">{valueText(desired)}</td>
                    <td>{managers.join(", ")}</td>
                  </tr>
                ))}
              </tbody>
            </table>
            <details>
              <summary className="muted">As YAML</summary>
              <YamlDiff before={diff.normalizedLiveState} after={diff.predictedLiveState} />
            </details>
          </>
        );
      }}
    </Loaded>
  );
}
