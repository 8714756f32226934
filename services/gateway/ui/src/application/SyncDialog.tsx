import { type ReactNode, useState } from "react";
import { ApiError, appRoute, call } from "../api/client";
import { useFetch } from "../api/hooks";
import type { Application, Diff, ObjectKey } from "../api/types";
import { Badge } from "../components/Badge";
import { Check } from "../components/Controls";
import { Dialog } from "../components/Dialog";
import { Alert, Loaded } from "../components/Notices";
import { keyOf, objectId, plural } from "../format";
import { toggled } from "../navigation";
import { RetryFields, SyncOptions } from "./SyncOptions";
import { type Item, byUrgency } from "./objects";

const MAX_LISTED = 200;

export const prunesOf = (app: Application): ObjectKey[] =>
  app.status?.resources?.filter((resource) => resource.requiresPruning) ?? [];

/** The annotation that says why each condition holds. */
const REASONS = "reasons.conditions.swell.cd";

function reasonsOf(app: Application): { index: number; reason: string }[] {
  try {
    const reasons: unknown = JSON.parse(app.metadata.annotations?.[REASONS] ?? "[]");
    return Array.isArray(reasons) ? reasons : [];
  } catch {
    return [];
  }
}

/** Why Swell will not prune some of them now, in the words of the status. */
const heldPrunes = (app: Application): string[] =>
  (app.status?.conditions ?? [])
    .filter((_, at) => reasonsOf(app).some(({ index, reason }) => index === at && reason === "PruneHeld"))
    .map(({ message }) => `Kept for now, ${message}.`);

export function SyncDialog({
  app,
  items,
  onClose,
}: {
  app: Application;
  items: Item[];
  onClose: () => void;
}): ReactNode {
  const [flags, setFlags] = useState({ prune: false, dryRun: false, applyOnly: false, force: false });
  const [revision, setRevision] = useState("");
  const [options, setOptions] = useState(app.spec.syncPolicy?.syncOptions ?? []);
  const [retry, setRetry] = useState(app.spec.syncPolicy?.retry);
  // Undefined for a whole sync, which also runs the hooks.
  const [chosen, setChosen] = useState<string[]>();

  const managed = items.filter((item) => item.role === "managed").toSorted(byUrgency);
  const other = useFetch<{ items: Diff[] }>(
    revision && flags.prune ? appRoute(app, ["managed-resources"], { revision }) : null,
  );
  const extras = revision ? other.data?.items.filter((diff) => diff.targetState === "null") : prunesOf(app);
  const doomed = extras?.filter((key) => !chosen || chosen.includes(objectId(key)));

  async function submit(): Promise<void> {
    // A sync takes the newest commit, which may prune what the preview did not show.
    if (flags.prune && !flags.dryRun && !revision && !chosen) {
      const shown = new Set(doomed?.map(objectId));
      const fresh = await call<Application>("GET", appRoute(app, [], { refresh: "normal" }));
      if (prunesOf(fresh).some((key) => !shown.has(objectId(key)))) {
        throw new ApiError(409, "A new commit prunes more. Look at the list again.");
      }
    }
    const selected = chosen && managed.filter((item) => chosen.includes(item.id));
    await call("POST", appRoute(app, ["sync"]), {
      revision,
      prune: flags.prune,
      dryRun: flags.dryRun,
      strategy:
        flags.applyOnly || flags.force ? { [flags.applyOnly ? "apply" : "hook"]: { force: flags.force } } : undefined,
      syncOptions: { items: options },
      retryStrategy: retry ?? { limit: 0 },
      resources: selected?.map(keyOf),
    });
  }

  const flag = (name: keyof typeof flags, label: string, hint: string): ReactNode => (
    <Check checked={flags[name]} onChange={(checked) => setFlags({ ...flags, [name]: checked })} hint={hint}>
      {label}
    </Check>
  );
  const isDestructive = !flags.dryRun && (flags.force || (flags.prune && !!doomed?.length));
  // An empty selection would mean everything.
  const isEmpty = chosen !== undefined && !managed.some((item) => chosen.includes(item.id));
  return (
    <Dialog
      wide
      title={`Sync ${app.metadata.name}`}
      verb={flags.dryRun ? "Dry run" : flags.prune ? "Sync and prune" : "Sync"}
      dangerous={isDestructive}
      disabled={isEmpty || (flags.prune && !doomed)}
      onSubmit={submit}
      onClose={onClose}
    >
      <div className="stack">
        <fieldset className="pairs">
          {flag("prune", "Prune", "Delete what has left Git")}
          {flag("dryRun", "Dry run", "Write nothing")}
          {flag("applyOnly", "Apply only", "Run no hooks")}
          {flag("force", "Force", "Recreate what cannot change")}
        </fieldset>
        {!app.spec.sources?.length && (
          <label className="field">
            Revision
            <input
              placeholder={app.spec.source?.targetRevision || "HEAD"}
              onBlur={(event) => setRevision(event.target.value.trim())}
              onKeyDown={(event) => {
                if (event.key !== "Enter") return;
                event.preventDefault();
                setRevision(event.currentTarget.value.trim());
              }}
            />
          </label>
        )}
        <SyncOptions options={options} onChange={setOptions} />
        <RetryFields retry={retry} onChange={setRetry} />
      </div>
      <div className="stack">
        <Selection items={managed} chosen={chosen} onChange={setChosen} />
        {(flags.prune || !!doomed?.length) && (
          <section aria-label="Prunes" className={`prunes ${flags.prune && doomed?.length ? "bad" : "plain"}`}>
            <Loaded remote={{ data: doomed, error: other.error }} what="what would be pruned">
              {(keys) => <Prunes keys={keys} isOn={flags.prune} />}
            </Loaded>
            <Alert tone="warn">{!revision && heldPrunes(app).join(" ")}</Alert>
          </section>
        )}
      </div>
    </Dialog>
  );
}

export function Prunes({ keys, isOn }: { keys: ObjectKey[]; isOn: boolean }): ReactNode {
  if (keys.length === 0) return "Nothing will be pruned.";
  return (
    <>
      <strong>
        {plural(keys.length, "object")} {isOn ? "will be deleted" : "left Git, and will stay unless you prune"}
      </strong>
      <ul>
        {keys.map((key) => (
          <li key={objectId(key)}>
            {key.kind} {key.name}
          </li>
        ))}
      </ul>
    </>
  );
}

interface SelectionProps {
  items: Item[];
  chosen?: string[];
  onChange: (chosen?: string[]) => void;
}

function Selection({ items, chosen, onChange }: SelectionProps): ReactNode {
  const ids = chosen ?? items.map((item) => item.id);
  return (
    <fieldset>
      <legend className="line">
        <span className="caption grow">Objects</span>
        <button type="button" className="link" onClick={() => onChange(undefined)}>
          All
        </button>
        <button
          type="button"
          className="link"
          onClick={() => onChange(items.filter((item) => item.sync === "OutOfSync").map((item) => item.id))}
        >
          Out of sync
        </button>
        <button type="button" className="link" onClick={() => onChange([])}>
          None
        </button>
      </legend>
      <div className="selection card">
        {items.length === 0 && <span className="muted">No objects are known yet.</span>}
        {items.slice(0, MAX_LISTED).map((item) => (
          <Check key={item.id} checked={ids.includes(item.id)} onChange={() => onChange(toggled(ids, item.id))}>
            <span className="clip grow">
              <span className="muted">{item.kind}</span> {item.name}
            </span>
            <Badge state={item.sync} quiet />
          </Check>
        ))}
        {items.length > MAX_LISTED && <span className="muted">and {items.length - MAX_LISTED} more</span>}
      </div>
      <small>
        {chosen &&
          `${plural(chosen.length, "object")} chosen. A partial sync runs no hooks, and is not kept in the history.`}
      </small>
    </fieldset>
  );
}
