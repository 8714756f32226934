import { type ReactNode, useState } from "react";
import { appRoute, call } from "../api/client";
import type { Application, ObjectKey, Overview } from "../api/types";
import { Dialog } from "../components/Dialog";
import { Alert } from "../components/Notices";
import { obstacle } from "./Actions";
import { Prunes, prunesOf } from "./SyncDialog";

/** The status lists no more. */
const MAX_LISTED = 500;

function info(app: Application, name: string): string | undefined {
  return app.status?.operationState?.operation.info?.find((entry) => entry.name === name)?.value;
}

/** The earliest time that approves the list shown, and so approves no later list, whatever this browser's clock says. */
function approvalTime(app: Application): string | undefined {
  const approvals = JSON.parse(info(app, "swell.cd/approvals") ?? "{}") as { since?: string };
  return approvals.since ?? app.status?.operationState?.startedAt;
}

/** What this operation would prune, which for a rollback is not what has left the target revision. */
function unconfirmed(app: Application): ObjectKey[] {
  const entry = info(app, "swell.cd/unconfirmed-prunes");
  // An operation that Argo CD started has no such entry.
  if (!entry) return prunesOf(app);
  return (JSON.parse(entry) as string[]).map((id) => {
    const [group, kind = "", namespace, name = ""] = id.split("/");
    return { group, kind, namespace, name };
  });
}

export function ConfirmPrune({ overview }: { overview: Overview }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const [app, why] = [overview.application, obstacle(overview, "update")];
  const keys = unconfirmed(app);
  const annotations = { "argocd.argoproj.io/deletion-approved": approvalTime(app) };
  const approve = (): Promise<unknown> =>
    call("PATCH", appRoute(app), { patchType: "merge", patch: JSON.stringify({ metadata: { annotations } }) });
  return (
    <>
      <button disabled={!!why} title={why} onClick={() => setOpen(true)}>
        Review the prune
      </button>
      {isOpen && (
        <Dialog
          title="Let the prune go ahead?"
          verb="Prune"
          dangerous
          onSubmit={approve}
          onClose={() => setOpen(false)}
        >
          <div className="prunes bad">
            <Prunes keys={keys} isOn />
          </div>
          <Alert tone="warn">
            {keys.length === MAX_LISTED && "The list ends here, and more objects may be deleted."}
          </Alert>
        </Dialog>
      )}
    </>
  );
}
