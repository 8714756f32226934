import type { ReactNode } from "react";
import type { Count } from "../api/types";
import { Badge } from "../components/Badge";
import { toggled, useQuery } from "../navigation";

export const FACETS = ["kind", "sync", "health", "project", "cluster", "namespace", "automation", "lifecycle"];
export const STATES = [
  "Failed",
  "Terminating",
  "Degraded",
  "Missing",
  "Unknown",
  "OutOfSync",
  "Suspended",
  "Progressing",
  "Synced",
];

export function Filters({ facets }: { facets: Record<string, Count[]> }): ReactNode {
  const [query, change] = useQuery();
  const selector = query.get("selector") ?? "";
  const hasFlux = query.has("kind") || facets.kind?.some(({ value }) => value !== "Application");
  return (
    <aside className="filters" aria-label="Filters">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          change({ selector: String(new FormData(event.currentTarget).get("selector")), offset: null });
        }}
      >
        <label className="field">
          <span className="caption">Labels</span>
          <input key={selector} name="selector" defaultValue={selector} placeholder="team=data, then Enter" />
        </label>
      </form>
      {FACETS.filter((facet) => facet !== "kind" || hasFlux).map((facet) => (
        <details key={facet} open={facet !== "namespace" || query.has(facet)}>
          <summary className="caption">{facet}</summary>
          <div className="facet" role="group" aria-label={facet}>
            {facets[facet]?.map(({ value, count }) => (
              <label key={value} title={value}>
                <input
                  type="checkbox"
                  checked={query.getAll(facet).includes(value)}
                  onChange={() => change({ [facet]: toggled(query.getAll(facet), value), offset: null })}
                />
                <span className="clip grow">{value}</span>
                <span className="muted">{count.toLocaleString("en")}</span>
              </label>
            ))}
          </div>
        </details>
      ))}
    </aside>
  );
}

export function byState(one: Count, other: Count): number {
  return STATES.indexOf(one.value) - STATES.indexOf(other.value);
}

export function StateFilter({ counts }: { counts: Count[] }): ReactNode {
  const [query, change] = useQuery();
  const chosen = query.getAll("state");
  // One that is chosen keeps its button, or it could not be taken off.
  const absent = chosen.filter((state) => !counts.some(({ value }) => value === state));
  const all = [...counts, ...absent.map((value) => ({ value, count: 0 }))];
  return (
    <div className="states" role="group" aria-label="States">
      {all.map(({ value, count }) => (
        <button
          key={value}
          aria-pressed={chosen.includes(value)}
          onClick={() => change({ state: toggled(chosen, value), offset: null })}
        >
          <strong>{count.toLocaleString("en")}</strong> <Badge state={value} quiet />
        </button>
      ))}
    </div>
  );
}
