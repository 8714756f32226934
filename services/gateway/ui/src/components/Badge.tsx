import {
  CircleAlert,
  CircleCheck,
  CircleDashed,
  CircleHelp,
  CirclePause,
  CircleX,
  GitCompareArrows,
  Heart,
  Hourglass,
  HeartCrack,
  Info,
  LoaderCircle,
  type LucideIcon,
  Trash2,
  TriangleAlert,
} from "lucide-react";
import type { ReactNode } from "react";

type Tone = "good" | "bad" | "warn" | "busy" | "ending" | "plain";

/** Each state has a shape as well as a colour. */
const LOOKS = new Map<string, [Tone, LucideIcon]>([
  ["Synced", ["good", CircleCheck]],
  ["Healthy", ["good", Heart]],
  ["Succeeded", ["good", CircleCheck]],
  ["Failed", ["bad", CircleX]],
  ["Error", ["bad", CircleX]],
  ["SyncFailed", ["bad", CircleX]],
  ["Degraded", ["bad", HeartCrack]],
  ["Missing", ["warn", CircleDashed]],
  ["OutOfSync", ["warn", GitCompareArrows]],
  ["Progressing", ["busy", LoaderCircle]],
  ["Running", ["busy", LoaderCircle]],
  ["Syncing", ["busy", LoaderCircle]],
  ["Suspended", ["plain", CirclePause]],
  ["Terminating", ["ending", Trash2]],
  ["Pruned", ["ending", Trash2]],
  ["Provisioned", ["good", CircleCheck]],
  ["Provisioning", ["busy", LoaderCircle]],
  ["FailedNonRetriable", ["bad", CircleX]],
  ["Waiting", ["warn", Hourglass]],
  ["Pending", ["plain", CircleDashed]],
  ["Removing", ["ending", Trash2]],
  ["Removed", ["plain", Trash2]],
  ["critical", ["bad", CircleAlert]],
  ["warning", ["warn", TriangleAlert]],
  ["info", ["busy", Info]],
]);

export function toneOf(state = ""): Tone {
  return LOOKS.get(state)?.[0] ?? "plain";
}

export function StateIcon({ state }: { state: string }): ReactNode {
  const Icon = LOOKS.get(state)?.[1] ?? CircleHelp;
  return <Icon className={`state-icon ${toneOf(state)}`} role="img" aria-label={state} />;
}

/** A quiet one has no background, for where many stand together. */
export function Badge({
  state,
  quiet,
  children,
}: {
  state?: string;
  quiet?: boolean;
  children?: ReactNode;
}): ReactNode {
  if (!state) return <span className="muted">–</span>;
  const Icon = LOOKS.get(state)?.[1] ?? CircleHelp;
  return (
    <span className={`badge ${toneOf(state)} ${quiet ? "quiet" : ""}`}>
      <Icon aria-hidden />
      {children ?? state}
    </span>
  );
}
