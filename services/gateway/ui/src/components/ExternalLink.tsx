import { ExternalLink as Icon } from "lucide-react";
import type { ReactNode } from "react";

/** Anyone who can commit can write a link, so only http and https become one. */
export function ExternalLink({ url, children }: { url: string; children?: ReactNode }): ReactNode {
  const parsed = URL.parse(url);
  if (!parsed || !["http:", "https:"].includes(parsed.protocol)) return null;
  return (
    <a className="external" href={parsed.href} title={parsed.href} target="_blank" rel="noopener noreferrer">
      {children ?? parsed.host}
      <Icon aria-hidden />
    </a>
  );
}
