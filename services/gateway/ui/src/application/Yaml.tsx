/** Manifests as YAML, alone or as a diff. */

import { structuredPatch } from "diff";
import { type ReactNode, useMemo } from "react";
import { stringify } from "yaml";

/** Quoted as Kubernetes needs it, so that it can be copied into a file. */
function toYaml(json: string): string {
  const object = JSON.parse(json || "null") as { metadata?: { managedFields?: unknown } } | null;
  delete object?.metadata?.managedFields;
  return object ? stringify(object, { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false }) : "";
}

export function Yaml({ json }: { json: string }): ReactNode {
  const text = useMemo(() => toYaml(json), [json]);
  return (
    <pre className="code" tabIndex={0}>
      {text}
    </pre>
  );
}

const LINES: Record<string, string> = { "+": "added", "-": "removed" };

export function YamlDiff({ before, after }: { before: string; after: string }): ReactNode {
  const patch = useMemo(
    () => structuredPatch("", "", toYaml(before), toYaml(after), "", "", { context: 3, timeout: 1000 }),
    [before, after],
  );
  if (!patch) return <p className="muted">The difference is too large to show line by line.</p>;
  return (
    <pre className="code diff" tabIndex={0}>
      {patch.hunks.map((hunk) => (
        <div key={hunk.oldStart} className="hunk">
          {hunk.lines.map((line, index) => (
            <div key={index} className={LINES[line.charAt(0)]}>
              {line}
            </div>
          ))}
        </div>
      ))}
    </pre>
  );
}
