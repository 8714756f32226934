import { type ReactNode, useEffect, useRef, useState } from "react";
import { ApiError, appRoute, follow } from "../api/client";
import { Check, SearchBox, Select } from "../components/Controls";
import { Alert, Empty, Loading } from "../components/Notices";
import { useQuery } from "../navigation";
import { type TabProps, byUrgency } from "./objects";

const MAX_LINES = 2000;

interface Line {
  content: string;
  timeStampStr: string;
  last: boolean;
}

export function Logs({ overview, items }: TabProps): ReactNode {
  const [query, change] = useQuery();
  const pods = items
    .filter((item) => item.kind === "Pod" && !item.group && item.node && item.role !== "orphaned")
    .sort(byUrgency);
  const pod = pods.find(({ id }) => id === query.get("pod")) ?? pods[0];
  if (!overview.allowed.logs) return <Empty title="You may not read this Application's logs" />;
  if (!pod)
    return overview.tree ? (
      <Empty title={overview.gap ? "Its Pods are not known" : "It has no Pods"}>{overview.gap}</Empty>
    ) : (
      <Loading what="its Pods" />
    );

  const containers = pod.node?.containers ?? [];
  const container = containers.find((name) => name === query.get("container")) ?? containers[0] ?? "";
  const previous = query.has("previous");
  const url = appRoute(overview.application, ["pods", pod.name, "logs"], {
    namespace: pod.namespace,
    container,
    previous,
    follow: !previous,
    tailLines: MAX_LINES,
  });
  return (
    <>
      <div className="toolbar">
        <Select
          label="Pod"
          value={pod.name}
          options={pods.map(({ name }) => name)}
          onChange={(name) => change({ pod: pods.find((pod) => pod.name === name)?.id ?? null })}
        />
        <Select
          label="Container"
          value={container}
          options={containers}
          onChange={(container) => change({ container })}
        />
        <Check checked={previous} onChange={(isOn) => change({ previous: isOn ? "true" : null })}>
          Previous run
        </Check>
        <span className="grow" />
        <SearchBox label="Filter lines" />
      </div>
      <Lines key={url} url={url} search={query.get("search")?.toLowerCase() ?? ""} />
    </>
  );
}

function Lines({ url, search }: { url: string; search: string }): ReactNode {
  const [log, setLog] = useState<{ lines: Line[]; error?: string }>({ lines: [] });
  useEffect(() => {
    const abort = new AbortController();
    async function read(): Promise<void> {
      for await (const batch of follow<Line>(url, abort.signal))
        setLog(({ lines }) => ({ lines: [...lines, ...batch].slice(-MAX_LINES) }));
    }
    read().catch(
      (thrown: unknown) =>
        abort.signal.aborted || setLog(({ lines }) => ({ lines, error: ApiError.of(thrown).message })),
    );
    return () => abort.abort();
  }, [url]);

  // It follows the end, unless the reader has scrolled away from it.
  const frame = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useEffect(() => {
    if (isAtEnd.current) frame.current?.scrollTo({ top: frame.current.scrollHeight });
  }, [log]);

  const shown = log.lines.filter((line) => !line.last && line.content.toLowerCase().includes(search));
  const end = log.lines.at(-1)?.last ? "The log has ended." : log.error ? "" : "Waiting for more…";
  return (
    <>
      <Alert>{log.error}</Alert>
      <pre
        ref={frame}
        className="code log"
        role="log"
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) =>
          (isAtEnd.current = scrollHeight - scrollTop - clientHeight < 30)
        }
      >
        {shown.map((line, index) => (
          <div key={index}>
            <span className="muted">{line.timeStampStr.slice(0, 19).replace("T", " ")}</span> {line.content}
          </div>
        ))}
        <div className="muted">{end}</div>
      </pre>
    </>
  );
}
