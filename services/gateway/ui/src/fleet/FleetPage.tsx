import { LayoutGrid, Rows3, X } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useStream } from "../api/hooks";
import type { Fleet } from "../api/types";
import { LayoutSwitch, Pager, SearchBox } from "../components/Controls";
import { Empty, Loaded, Stale } from "../components/Notices";
import { tally } from "../format";
import { useQuery, useTitle } from "../navigation";
import { FleetTable, Tiles } from "./Applications";
import { Causes } from "./Causes";
import { FACETS, Filters, StateFilter, byState } from "./Filters";

/** Filters that other pages link to. */
const SCOPES = ["repo", "set", "cause"];
const FILTERS = [...FACETS, ...SCOPES, "state", "search", "selector"];

export function FleetPage(): ReactNode {
  const [query, change] = useQuery();
  const asked = new URLSearchParams([...query].filter(([name]) => [...FILTERS, "offset"].includes(name)));
  const remote = useStream<Fleet>(`/api/v1/stream/fleet?${asked}`);
  const fleet = remote.data;
  const isFiltered = FILTERS.some((name) => query.has(name));
  useTitle("Applications");
  return (
    <div className="fleet">
      <Filters facets={fleet?.facets ?? {}} />
      <div className="page">
        <div className="toolbar">
          <h1>Applications</h1>
          <span className="muted grow">{fleet && tally(fleet)}</span>
          {SCOPES.filter((name) => query.has(name)).map((name) => (
            <button
              key={name}
              className="chip"
              title="Remove this filter"
              onClick={() => change({ [name]: null, offset: null })}
            >
              {name === "cause" ? "One cause" : `${name}: ${query.get(name)}`} <X aria-hidden />
            </button>
          ))}
          {isFiltered && (
            <Link href={query.has("layout") ? "/applications?layout=tiles" : "/applications"}>Clear filters</Link>
          )}
          <SearchBox label="Search names and sources" />
          <LayoutSwitch
            layouts={[
              ["Table", Rows3],
              ["Tiles", LayoutGrid],
            ]}
          />
        </div>
        <Stale of={remote} />
        <Loaded remote={remote} what="the Applications">
          {(fleet) => (
            <>
              <StateFilter counts={fleet.facets.state?.toSorted(byState) ?? []} />
              <Causes causes={fleet.causes} hasFlux={fleet.facets.kind?.some(({ value }) => value !== "Application")} />
              {fleet.items.length === 0 ? (
                <Nothing isFiltered={fleet.total > 0} />
              ) : query.get("layout") === "tiles" ? (
                <Tiles rows={fleet.items} />
              ) : (
                <FleetTable rows={fleet.items} />
              )}
              <Pager page={fleet} />
            </>
          )}
        </Loaded>
      </div>
    </div>
  );
}

function Nothing({ isFiltered }: { isFiltered: boolean }): ReactNode {
  return isFiltered ? (
    <Empty title="No Application matches">Remove a filter, or search for something else.</Empty>
  ) : (
    <Empty title="There are no Applications that you may see">
      Create one with <code>swell app create</code>, or ask for access to a project.
    </Empty>
  );
}
