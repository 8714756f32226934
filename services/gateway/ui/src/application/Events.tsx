import type { ReactNode } from "react";
import { appRoute } from "../api/client";
import { useFetch } from "../api/hooks";
import type { Application, Events as EventList, KubernetesEvent, TreeNode } from "../api/types";
import { StateIcon } from "../components/Badge";
import { Loaded } from "../components/Notices";
import { Time, useNow } from "../components/Time";

const timeOf = (event: KubernetesEvent): string => event.lastTimestamp ?? event.metadata.creationTimestamp;

/** Of a live object, or else of the Application itself. */
export function Events({ app, node, most }: { app: Application; node?: TreeNode; most: number }): ReactNode {
  // An event need not change its object.
  const version = `${node?.resourceVersion ?? app.status?.operationState?.phase} ${useNow(20_000)}`;
  const remote = useFetch<EventList>(appRoute(app, ["events"], { resourceUID: node?.uid }), version);
  return (
    <Loaded remote={remote} what="events">
      {({ items }) =>
        items.length === 0 ? (
          <p className="muted">No recent events.</p>
        ) : (
          <ul className="events" aria-label="Events">
            {items
              .toSorted((one, other) => timeOf(other).localeCompare(timeOf(one)))
              .slice(0, most)
              .map((event) => (
                <li key={event.metadata.uid}>
                  <StateIcon state={event.type === "Warning" ? "warning" : "info"} />
                  <span className="grow">
                    <strong>{event.reason}</strong> {event.message}{" "}
                    {(event.count ?? 1) > 1 && <span className="muted">×{event.count}</span>}
                  </span>
                  <span className="muted">
                    <Time at={timeOf(event)} />
                  </span>
                </li>
              ))}
          </ul>
        )
      }
    </Loaded>
  );
}
