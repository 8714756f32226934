/** The links that an administrator has set up in `argocd-cm`. */

import type { ReactNode } from "react";
import { useFetch } from "../api/hooks";
import { ExternalLink } from "./ExternalLink";

interface DeepLink {
  title: string;
  url: string;
  description?: string;
}

/** They are an extra, so a failure to get them shows nothing. */
export function useDeepLinks(route: string | null, version?: string): ReactNode[] {
  const links = useFetch<{ items: DeepLink[] }>(route, version).data?.items ?? [];
  return links.map(({ title, url, description }, index) => (
    <ExternalLink key={index} url={url}>
      <span title={description}>{title}</span>
    </ExternalLink>
  ));
}

export function DeepLinks({ route, version }: { route: string; version?: string }): ReactNode {
  return useDeepLinks(route, version);
}
