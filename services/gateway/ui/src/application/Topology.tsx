import { Network, Rows3 } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import { Badge } from "../components/Badge";
import { LayoutSwitch, SearchBox, Select } from "../components/Controls";
import { type Column, DataTable } from "../components/DataTable";
import { Alert, Empty, Loading } from "../components/Notices";
import { Time } from "../components/Time";
import { plural } from "../format";
import { useQuery } from "../navigation";
import { Graph } from "./Graph";
import { type Item, type TabProps, byUrgency, childPath } from "./objects";

const FILTERS = [
  ["kind", "All kinds"],
  ["sync", "Any sync"],
  ["health", "Any health"],
  ["role", "Any role"],
  ["namespace", "All namespaces"],
] as const;

export function ObjectLink({ item }: { item: Item }): ReactNode {
  const [, change] = useQuery();
  return (
    <button className="link clip" onClick={() => change({ object: item.id })}>
      {item.name}
    </button>
  );
}

const COLUMNS: Column<Item>[] = [
  { title: "Kind", width: "14%", cell: (item) => item.kind, sortBy: (item) => item.kind },
  { title: "Name", width: "22%", cell: (item) => <ObjectLink item={item} />, sortBy: (item) => item.name },
  { title: "Namespace", width: "12%", cell: (item) => item.namespace, sortBy: (item) => item.namespace ?? "" },
  {
    title: "Sync",
    width: "116px",
    cell: (item) => <Badge state={item.sync} quiet />,
    sortBy: (item) => item.sync ?? "",
  },
  {
    title: "Health",
    width: "124px",
    cell: (item) => <Badge state={item.health} quiet />,
    sortBy: (item) => item.health ?? "",
  },
  {
    title: "Reason",
    cell: (item) => (
      <div className="clip muted" title={item.message}>
        {item.message}
      </div>
    ),
  },
  {
    title: "Created",
    width: "96px",
    cell: (item) => <Time at={item.node?.createdAt} />,
    sortBy: (item) => item.node?.createdAt ?? "",
  },
];

export function Topology({ overview, items }: TabProps): ReactNode {
  const [query, change] = useQuery();
  const filter = JSON.stringify([query.get("search"), ...FILTERS.map(([field]) => query.get(field))]);
  const matching = useMemo(() => {
    const [search, ...values] = JSON.parse(filter) as (string | null)[];
    const matches = (item: Item): boolean =>
      item.name.includes(search?.trim().toLowerCase() ?? "") &&
      FILTERS.every(([field], index) => !values[index] || item[field] === values[index]);
    return items.filter(matches).sort(byUrgency);
  }, [items, filter]);
  const { application, state } = overview;
  const graph = useMemo(
    () => ({
      root: { kind: "Application", name: application.metadata.name, state },
      pathOf: (item: Item) => childPath(application, item),
      onOpen: (item: Item) => change({ object: item.id }),
    }),
    [application, state, change],
  );
  if (items.length === 0) {
    return overview.tree ? <Empty title="No objects are known">{overview.gap}</Empty> : <Loading what="its objects" />;
  }
  return (
    <>
      <div className="toolbar">
        <SearchBox label="Search objects" />
        {FILTERS.map(([field, any]) => {
          const options = [...new Set(items.map((item) => item[field] ?? ""))].sort();
          return (
            <Select
              key={field}
              label={field}
              any={any}
              options={options}
              value={query.get(field) ?? ""}
              onChange={(value) => change({ [field]: value })}
            />
          );
        })}
        <span className="muted grow">
          {matching.length < items.length && `${matching.length} of `}
          {plural(items.length, "object")}
        </span>
        <LayoutSwitch
          layouts={[
            ["Graph", Network],
            ["Table", Rows3],
          ]}
        />
      </div>
      <Alert tone="warn">{overview.gap && `Only what its status lists is shown. ${overview.gap}.`}</Alert>
      {matching.length === 0 ? (
        <Empty title="No object matches" />
      ) : query.get("layout") === "table" ? (
        <DataTable label="Objects" columns={COLUMNS} rows={matching} rowId={(item) => item.id} />
      ) : (
        <Graph
          key={`${filter} ${!overview.tree} ${overview.findings.length > 0}`}
          {...graph}
          isBusy={!overview.tree}
          items={items}
          matching={matching}
        />
      )}
    </>
  );
}
