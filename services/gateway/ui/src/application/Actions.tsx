import { Pause, Play, RefreshCcwDot, RefreshCw, Rocket, Square, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { appRoute, call } from "../api/client";
import { useTask } from "../api/hooks";
import type { Overview } from "../api/types";
import { Dialog } from "../components/Dialog";
import { Alert } from "../components/Notices";
import { useKeys } from "../navigation";
import { DeleteDialog } from "./DeleteDialog";
import { SyncDialog } from "./SyncDialog";
import type { TabProps } from "./objects";

/** Why the caller cannot do this now, if it cannot. */
export function obstacle(
  { allowed, state, application }: Overview,
  right: keyof Overview["allowed"],
): string | undefined {
  if (!allowed[right]) return `You may not ${right} this Application`;
  if (state === "Terminating") return "It is being deleted";
  const operation = application.status?.operationState;
  const awaitsRetry = operation?.finishedAt && operation.operation.initiatedBy?.automated;
  const isBusy = application.operation || (["Running", "Terminating"].includes(operation?.phase ?? "") && !awaitsRetry);
  return isBusy && ["sync", "rollback"].includes(right)
    ? "A sync is under way: wait for it, or terminate it"
    : undefined;
}

export function Actions({ overview, items }: TabProps): ReactNode {
  const { application: app, automation, allowed } = overview;
  const [dialog, setDialog] = useState<"sync" | "terminate" | "delete">();
  const [refreshing, switching] = [useTask(), useTask()];
  const close = (): void => setDialog(undefined);
  const refresh = (kind: string) => (): void => refreshing.run(() => call("GET", appRoute(app, [], { refresh: kind })));
  const isRunning = app.status?.operationState?.phase === "Running" || !!app.operation;
  const [noSync, noUpdate, noDelete] = (["sync", "update", "delete"] as const).map((right) =>
    obstacle(overview, right),
  );
  // A set may start its Applications' syncs itself.
  const isOfSet = app.metadata.ownerReferences?.some(({ kind }) => kind === "ApplicationSet");
  const [switchVerb, SwitchIcon] = automation === "suspended" ? ["Resume", Play] : ["Suspend", Pause];
  useKeys({
    s: noSync ? undefined : () => setDialog("sync"),
    r: refresh("normal"),
    R: refresh("hard"),
    t: isRunning && allowed.sync ? () => setDialog("terminate") : undefined,
  });
  return (
    <>
      <div className="line wrap" role="toolbar" aria-label="Actions">
        <button
          className="primary"
          disabled={!!noSync}
          title={noSync ?? "Key: s"}
          aria-keyshortcuts="s"
          onClick={() => setDialog("sync")}
        >
          <Rocket aria-hidden /> Sync
        </button>
        {isRunning && (
          <button disabled={!allowed.sync} title="Key: t" aria-keyshortcuts="t" onClick={() => setDialog("terminate")}>
            <Square aria-hidden /> Terminate
          </button>
        )}
        <button
          title="Look at Git now. Key: r"
          aria-keyshortcuts="r"
          aria-busy={refreshing.busy}
          onClick={refresh("normal")}
        >
          <RefreshCw className={refreshing.busy ? "spin" : ""} aria-hidden /> Refresh
        </button>
        <button title="Also render again. Key: Shift+R" aria-keyshortcuts="Shift+R" onClick={refresh("hard")}>
          <RefreshCcwDot aria-hidden /> Hard refresh
        </button>
        {(automation !== "manual" || isOfSet) && (
          <button
            disabled={!!noUpdate || switching.busy}
            title={noUpdate ?? `${switchVerb} automatic sync`}
            onClick={() => switching.run(() => call("POST", appRoute(app, [switchVerb.toLowerCase()]), {}))}
          >
            <SwitchIcon aria-hidden /> {switchVerb}
          </button>
        )}
        <button disabled={!!noDelete} title={noDelete} onClick={() => setDialog("delete")}>
          <Trash2 aria-hidden /> Delete
        </button>
      </div>
      <Alert>{refreshing.error ?? switching.error}</Alert>
      {dialog === "sync" && <SyncDialog app={app} items={items} onClose={close} />}
      {dialog === "delete" && <DeleteDialog app={app} onClose={close} />}
      {dialog === "terminate" && (
        <Dialog
          title="Terminate the sync?"
          verb="Terminate"
          dangerous
          onClose={close}
          onSubmit={() => call("DELETE", appRoute(app, ["operation"]))}
        >
          <p>What it has applied stays. Hooks that are running are deleted.</p>
        </Dialog>
      )}
    </>
  );
}
