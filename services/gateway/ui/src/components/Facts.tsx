import type { ReactNode } from "react";

/** One without a value is not shown. */
export function Facts({ facts }: { facts: [string, ReactNode][] }): ReactNode {
  return (
    <dl className="facts">
      {facts
        .filter(([, value]) => value)
        .map(([term, value]) => (
          <div key={term}>
            <dt className="caption">{term}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
