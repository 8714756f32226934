import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Fleet } from "../api/types";
import { StateIcon } from "../components/Badge";
import { Prose } from "../components/Prose";
import { plural } from "../format";
import { fleetPath } from "../navigation";

const MAX_SHOWN = 5;

/** The causes that several Applications share. One that stands alone is in its Application's row. */
export function Causes({ causes, hasFlux }: { causes: Fleet["causes"]; hasFlux?: boolean }): ReactNode {
  const shared = causes.filter(({ count }) => count > 1).slice(0, MAX_SHOWN);
  if (shared.length === 0) return null;
  return (
    <ul className="causes card" aria-label="Shared causes">
      {shared.map(({ id, severity, cause, nextStep, count }) => (
        <li key={id}>
          <StateIcon state={severity} />
          <span className="grow">
            <strong>{cause}</strong>{" "}
            <span className="muted">
              <Prose text={nextStep} />
            </span>
          </span>
          <Link href={fleetPath({ cause: id })}>
            {hasFlux ? `${count.toLocaleString("en")} affected` : plural(count, "Application")}
          </Link>
        </li>
      ))}
    </ul>
  );
}
