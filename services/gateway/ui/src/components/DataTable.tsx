import {
  createColumnHelper,
  createSortedRowModel,
  rowSortingFeature,
  sortFn_alphanumeric,
  tableFeatures,
  useTable,
} from "@tanstack/react-table";
import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown, ArrowUp } from "lucide-react";
import { type ReactNode, useMemo, useRef } from "react";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ReactNode;
  /** Makes the column sortable. */
  sortBy?: (row: Row) => string;
  width?: string;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  rowId: (row: Row) => string;
}

const features = tableFeatures({ rowSortingFeature, sortedRowModel: createSortedRowModel() });
/** A longer table scrolls by itself, and draws only the rows in view. */
const MAX_DRAWN = 100;

export function DataTable<Row extends object>({ label, columns, rows, rowId }: Props<Row>): ReactNode {
  const definitions = useMemo(() => {
    const helper = createColumnHelper<typeof features, Row>();
    const define = ({ title, sortBy }: Column<Row>) =>
      helper.accessor((row): unknown => sortBy?.(row), {
        id: title,
        enableSorting: !!sortBy,
        sortFn: sortFn_alphanumeric,
      });
    return columns.map(define);
  }, [columns]);
  const table = useTable({ features, columns: definitions, data: rows, getRowId: rowId });
  const sorted = table.getRowModel().rows;

  const frame = useRef<HTMLDivElement>(null);
  const isLong = sorted.length > MAX_DRAWN;
  const window = useVirtualizer({
    count: sorted.length,
    enabled: isLong,
    getScrollElement: () => frame.current,
    estimateSize: () => 38,
    overscan: 10,
  });
  const inView = window.getVirtualItems();
  const drawn = isLong ? inView.map(({ index }) => index) : [...sorted.keys()];
  const spacer = (height: number): ReactNode => height > 0 && <tr aria-hidden style={{ height }} />;

  return (
    <div ref={frame} className={`table card ${isLong ? "long" : ""}`}>
      <table aria-label={label} aria-rowcount={sorted.length + 1}>
        <thead>
          <tr>
            {table.getAllColumns().map((column, index) => {
              const order = column.getIsSorted();
              return (
                <th
                  key={column.id}
                  style={{ width: columns[index]?.width }}
                  aria-sort={order ? `${order}ending` : undefined}
                >
                  {column.getCanSort() ? (
                    <button className="bare" onClick={column.getToggleSortingHandler()}>
                      {column.id} {order && (order === "asc" ? <ArrowUp /> : <ArrowDown />)}
                    </button>
                  ) : (
                    column.id
                  )}
                </th>
              );
            })}
          </tr>
        </thead>
        <tbody>
          {spacer(inView[0]?.start ?? 0)}
          {drawn.map((index) => {
            const row = sorted[index];
            return (
              row && (
                <tr
                  key={row.id}
                  data-index={index}
                  aria-rowindex={index + 2}
                  ref={isLong ? window.measureElement : undefined}
                >
                  {columns.map((column) => (
                    <td key={column.title}>{column.cell(row.original)}</td>
                  ))}
                </tr>
              )
            );
          })}
          {spacer(isLong ? window.getTotalSize() - (inView.at(-1)?.end ?? 0) : 0)}
        </tbody>
      </table>
    </div>
  );
}
