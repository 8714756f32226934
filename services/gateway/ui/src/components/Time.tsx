import { type ReactNode, useEffect, useState } from "react";

const WORDS = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const UNITS: [Intl.RelativeTimeFormatUnit, number][] = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

export function useNow(everyMilliseconds: number): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), everyMilliseconds);
    return () => clearInterval(timer);
  }, [everyMilliseconds]);
  return now;
}

export function Time({ at }: { at?: string | null }): ReactNode {
  const age = useNow(15_000) - Date.parse(at ?? "");
  if (!at || Number.isNaN(age)) return <span className="muted">–</span>;
  const unit = UNITS.find(([, length]) => age >= length);
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {unit ? WORDS.format(-Math.floor(age / unit[1]), unit[0]) : "just now"}
    </time>
  );
}
