import { ArrowRight, Wrench } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { appRoute, call } from "../api/client";
import { useTask } from "../api/hooks";
import type { Finding } from "../api/types";
import { StateIcon, toneOf } from "../components/Badge";
import { Alert } from "../components/Notices";
import { Prose } from "../components/Prose";
import { objectId, plural } from "../format";
import { useQuery } from "../navigation";
import { obstacle } from "./Actions";
import { ConfirmPrune } from "./ConfirmPrune";
import type { TabProps } from "./objects";

const SHOWN_AT_FIRST = 2;

export function Findings({ overview, items }: TabProps): ReactNode {
  const [showsAll, setShowsAll] = useState(false);
  const { findings } = overview;
  if (findings.length === 0) return null;
  return (
    <section className="findings" aria-label="Findings" aria-live="polite">
      {findings.slice(0, showsAll ? undefined : SHOWN_AT_FIRST).map((finding) => (
        <Card key={finding.code + finding.cause} finding={finding} overview={overview} items={items} />
      ))}
      {findings.length > SHOWN_AT_FIRST && (
        <button className="link" onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Show fewer" : `Show ${plural(findings.length - SHOWN_AT_FIRST, "more finding")}`}
        </button>
      )}
    </section>
  );
}

function Card({ finding, overview, items }: TabProps & { finding: Finding }): ReactNode {
  const [[, change], task] = [useQuery(), useTask()];
  const { object, fix } = finding;
  const item = object && items.find(({ id }) => id === objectId(object));
  const noSync = obstacle(overview, "sync");
  const chip = object && (
    <button className="chip" disabled={!item} onClick={() => change({ object: objectId(object) })}>
      {object.kind} {object.name}
    </button>
  );
  return (
    <FindingCard finding={finding} chip={chip} error={task.error}>
      {finding.application && (
        <Link className="button" href={`/applications/${finding.application}`}>
          Open {finding.application.split("/")[1]}
        </Link>
      )}
      {finding.code === "prune-unconfirmed" && <ConfirmPrune overview={overview} />}
      {fix && (
        <button
          className="primary"
          disabled={!!noSync || task.busy}
          title={noSync}
          onClick={() => task.run(() => call("POST", appRoute(overview.application, ["sync"]), fix.sync))}
        >
          <Wrench aria-hidden /> {fix.label}
        </button>
      )}
    </FindingCard>
  );
}

interface CardProps {
  finding: Finding;
  /** Stands beside the cause. */
  chip?: ReactNode;
  error?: string;
  /** What can be done about it. */
  children: ReactNode;
}

export function FindingCard({ finding, chip, error, children }: CardProps): ReactNode {
  const { symptoms, moreSymptoms } = finding;
  return (
    <article className={`finding card striped ${toneOf(finding.severity)}`}>
      <StateIcon state={finding.severity} />
      <div className="stack grow">
        <div className="line wrap">
          <h2>{finding.cause}</h2>
          {chip}
          {finding.field && <code className="muted">{finding.field}</code>}
        </div>
        {finding.evidence.length > 0 && <pre className="evidence">{finding.evidence.join("\n")}</pre>}
        <p className="line">
          <ArrowRight className="muted" aria-label="Next step" /> <Prose text={finding.nextStep} />
        </p>
        {symptoms.length > 0 && (
          <details>
            <summary className="muted">{plural(symptoms.length + moreSymptoms, "symptom")}</summary>
            <ul>
              {symptoms.map((symptom) => (
                <li key={symptom}>{symptom}</li>
              ))}
              {moreSymptoms > 0 && <li>and {moreSymptoms} more</li>}
            </ul>
          </details>
        )}
        <Alert>{error}</Alert>
      </div>
      {children}
    </article>
  );
}
