import { type ReactNode, useState } from "react";
import { appRoute, call } from "../api/client";
import type { Application } from "../api/types";
import { Dialog } from "../components/Dialog";
import { Alert } from "../components/Notices";
import { plural } from "../format";

export function DeleteDialog({ app, onClose }: { app: Application; onClose: () => void }): ReactNode {
  const [policy, setPolicy] = useState("foreground");
  const [typed, setTyped] = useState("");
  const { name, ownerReferences } = app.metadata;
  const objects = plural(app.status?.resources?.length ?? 0, "object");
  const choices = Object.entries({
    foreground: `Delete its ${objects}, and wait until their Pods are gone`,
    background: `Delete its ${objects}, without waiting for their Pods`,
    keep: "Keep its objects in the cluster",
  });
  const how = policy === "keep" ? { cascade: false } : { propagationPolicy: policy };
  return (
    <Dialog
      title={`Delete ${name}?`}
      verb="Delete"
      dangerous
      disabled={typed !== name}
      onClose={onClose}
      onSubmit={() => call("DELETE", appRoute(app, [], how))}
    >
      <fieldset>
        {choices.map(([value, label]) => (
          <label key={value} className="check">
            <input type="radio" name="policy" checked={policy === value} onChange={() => setPolicy(value)} /> {label}
          </label>
        ))}
      </fieldset>
      <Alert tone="warn">
        {ownerReferences?.some(({ kind }) => kind === "ApplicationSet") &&
          "Its set will create it again, for as long as it generates it."}
      </Alert>
      <label className="field">
        Type its name to confirm
        <input value={typed} autoComplete="off" onChange={(event) => setTyped(event.target.value)} />
      </label>
    </Dialog>
  );
}
