/** The sync dialog's options and retry settings. They start as the spec has them, and hold for one sync. */

import type { ReactNode } from "react";
import type { RetryStrategy } from "../api/types";
import { Check, Select } from "../components/Controls";

const SWITCHES = Object.entries({
  "CreateNamespace=true": "Create the namespace",
  "PruneLast=true": "Prune last",
  "ApplyOutOfSyncOnly=true": "Only what is out of sync",
  "RespectIgnoreDifferences=true": "Keep ignored fields",
  "Replace=true": "Replace objects",
  "ServerSideApply=true": "Server-side apply",
  "Validate=false": "Skip schema validation",
  "SkipDryRunOnMissingResource=true": "Allow unknown kinds",
  "FailOnSharedResource=true": "Fail on shared objects",
});
const PROPAGATION = "PrunePropagationPolicy=";

export function SyncOptions({
  options,
  onChange,
}: {
  options: string[];
  onChange: (options: string[]) => void;
}): ReactNode {
  function set(option: string, isOn: boolean): void {
    const others = options.filter((other) => other.split("=")[0] !== option.split("=")[0]);
    onChange(isOn ? [...others, option] : others);
  }
  return (
    <fieldset className="pairs">
      <legend className="caption">Options</legend>
      {SWITCHES.map(([option, label]) => (
        <Check key={option} checked={options.includes(option)} onChange={(isOn) => set(option, isOn)}>
          <span title={option}>{label}</span>
        </Check>
      ))}
      <Select
        label="Prune propagation"
        any="Prune in the foreground"
        value={options.find((option) => option.startsWith(PROPAGATION))?.slice(PROPAGATION.length) ?? ""}
        options={["background", "orphan"]}
        onChange={(policy) => set(PROPAGATION + policy, policy !== "")}
      />
    </fieldset>
  );
}

export function RetryFields({
  retry,
  onChange,
}: {
  retry?: RetryStrategy;
  onChange: (retry?: RetryStrategy) => void;
}): ReactNode {
  const { duration = "5s", factor = 2, maxDuration = "3m" } = retry?.backoff ?? {};
  const backoff = (change: RetryStrategy["backoff"]): void =>
    onChange({ ...retry, backoff: { duration, factor, maxDuration, ...change } });
  return (
    <fieldset>
      <Check checked={!!retry} onChange={(isOn) => onChange(isOn ? { limit: 2 } : undefined)}>
        Retry if it fails
      </Check>
      {retry && (
        <div className="retry">
          <label className="field">
            Retries
            <input
              type="number"
              min={-1}
              value={retry.limit ?? 0}
              onChange={(event) => onChange({ ...retry, limit: Number(event.target.value) })}
            />
          </label>
          <label className="field">
            Pause
            <input value={duration} onChange={(event) => backoff({ duration: event.target.value })} />
          </label>
          <label className="field">
            Factor
            <input
              type="number"
              min={1}
              value={factor}
              onChange={(event) => backoff({ factor: Number(event.target.value) })}
            />
          </label>
          <label className="field">
            Longest
            <input value={maxDuration} onChange={(event) => backoff({ maxDuration: event.target.value })} />
          </label>
        </div>
      )}
    </fieldset>
  );
}
