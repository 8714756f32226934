import { type ReactNode, useState } from "react";
import { appRoute, call } from "../api/client";
import type { Overview } from "../api/types";
import { Dialog } from "../components/Dialog";
import { obstacle } from "./Actions";
import { Prunes, prunesOf } from "./SyncDialog";

export function ConfirmPrune({ overview }: { overview: Overview }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const [app, why] = [overview.application, obstacle(overview, "update")];
  // With the sync's own start, it holds for that sync alone, whatever this browser's clock says.
  const annotations = { "argocd.argoproj.io/deletion-approved": app.status?.operationState?.startedAt };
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
            <Prunes keys={prunesOf(app)} isOn />
          </div>
        </Dialog>
      )}
    </>
  );
}
