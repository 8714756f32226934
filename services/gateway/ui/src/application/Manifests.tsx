import { type ReactNode, useMemo, useState } from "react";
import { appRoute } from "../api/client";
import { useFetch } from "../api/hooks";
import { SearchBox } from "../components/Controls";
import { Failure, Loading } from "../components/Notices";
import { useQuery } from "../navigation";
import { Yaml } from "./Yaml";
import type { TabProps } from "./objects";

const MAX_LISTED = 300;

interface Manifest {
  kind: string;
  metadata?: { name?: string; generateName?: string };
}

/** The Application itself, then what its sources render to. */
export function Manifests({ overview: { application: app, gap } }: TabProps): ReactNode {
  const version = JSON.stringify([app.status?.sync, app.spec]);
  const { data, error } = useFetch<{ manifests: string[] }>(appRoute(app, ["manifests"]), version);
  const [[query], [chosen, setChosen]] = [useQuery(), useState<number>()];
  const rendered = useMemo(
    () => data?.manifests.map((json) => ({ json, manifest: JSON.parse(json) as Manifest })) ?? [],
    [data],
  );
  const own: Manifest = { ...app, kind: "Application" };
  const all = [{ json: JSON.stringify({ ...own, status: undefined }), manifest: own }, ...rendered].map(
    ({ json, manifest }, index) => ({
      index,
      json,
      kind: manifest.kind,
      name: manifest.metadata?.name ?? manifest.metadata?.generateName ?? "",
    }),
  );
  const search = query.get("search")?.toLowerCase() ?? "";
  const listed = all.filter(({ kind, name }) => `${kind} ${name}`.toLowerCase().includes(search));
  const current = all[chosen ?? 0] ?? all[0];
  return (
    <div className="manifests">
      <div className="stack">
        <SearchBox label="Search manifests" />
        <ul className="card" aria-label="Manifests">
          {listed.slice(0, MAX_LISTED).map(({ index, kind, name }) => (
            <li key={index}>
              <button className="bare clip" aria-pressed={index === current?.index} onClick={() => setChosen(index)}>
                <span className="muted">{kind}</span> {name}
              </button>
            </li>
          ))}
          {listed.length > MAX_LISTED && (
            <li className="muted">Search to find the other {listed.length - MAX_LISTED}.</li>
          )}
        </ul>
        {error ? <Failure error={error} /> : !data && !gap && <Loading what="the manifests" />}
      </div>
      {current && <Yaml json={current.json} />}
    </div>
  );
}
