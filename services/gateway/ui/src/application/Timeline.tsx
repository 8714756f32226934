import type { ReactNode } from "react";
import type { OperationState, Overview, ResourceResult, WaveTime } from "../api/types";
import { useNow } from "../components/Time";
import { durationText, objectId } from "../format";

const MAX_NAMED = 3;

export function Timeline({
  overview: { waves, application },
  operation,
}: {
  overview: Overview;
  operation: OperationState;
}): ReactNode {
  const now = useNow(1000);
  const [first] = waves;
  if (!first) return null;
  const isRunning = (wave: WaveTime): boolean => wave.end === null && !operation.finishedAt;
  const endOf = (wave: WaveTime): number =>
    Math.max(wave.start, wave.end ?? (operation.finishedAt ? Date.parse(operation.finishedAt) : now));
  const span = Math.max(1, ...waves.map((wave) => endOf(wave) - first.start));
  const percent = (milliseconds: number): string => `${(100 * milliseconds) / span}%`;

  // The status has no wave for what is gone, as a pruned object or a deleted hook, unless its phase had only one.
  const numbers = new Map(
    application.status?.resources?.map((resource) => [objectId(resource), resource.syncWave ?? 0]),
  );
  const membersOf = ({ phase, wave }: WaveTime): ResourceResult[] => {
    const isOnly = waves.filter((other) => other.phase === phase).length === 1;
    const results = operation.syncResult?.resources ?? [];
    return results.filter((result) => result.syncPhase === phase && (isOnly || numbers.get(objectId(result)) === wave));
  };
  return (
    <ol className="timeline" aria-label="Timeline">
      {waves.map((wave) => {
        const members = membersOf(wave);
        const names = members.map(({ kind, name, hookType }) => `${kind} ${name}${hookType ? " (hook)" : ""}`);
        const hasFailed = members.some(({ hookPhase }) => hookPhase === "Failed" || hookPhase === "Error");
        return (
          <li key={`${wave.phase} ${wave.wave}`}>
            <strong>{wave.phase === "Sync" ? `Wave ${wave.wave}` : `${wave.phase} ${wave.wave || ""}`}</strong>
            <span className="clip muted" title={names.join("\n")}>
              {names.slice(0, MAX_NAMED).join(", ")}{" "}
              {names.length > MAX_NAMED && `and ${names.length - MAX_NAMED} more`}
            </span>
            <span className="track">
              <span
                className={hasFailed ? "bad" : isRunning(wave) ? "busy" : "good"}
                style={{ marginLeft: percent(wave.start - first.start), width: percent(endOf(wave) - wave.start) }}
              />
            </span>
            <span className="muted">{durationText(endOf(wave) - wave.start)}</span>
          </li>
        );
      })}
    </ol>
  );
}
