/** What is kept in the URL, and the keys that act on a page. */

import { useCallback, useEffect, useEffectEvent, useLayoutEffect } from "react";
import { useSearchParams } from "wouter";
import type { ObjectKey } from "./api/types";

export type Changes = Record<string, string | string[] | null>;

export function applicationPath(namespace: string, name: string): string {
  return `/applications/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;
}

export function fluxPath({ kind, namespace = "", name }: ObjectKey): string {
  return `/flux/${[kind, namespace, name].map(encodeURIComponent).join("/")}`;
}

export function fleetPath(filter: Record<string, string>): string {
  return `/applications?${new URLSearchParams(filter)}`;
}

/** This page, with another query. The `~` keeps the router from putting its base in front. */
export function queryPath(query: Record<string, string>): string {
  return `~?${new URLSearchParams(query)}`;
}

/** An empty value takes a parameter out. Typing replaces the history's entry, and does not add one for each letter. */
export function useQuery(): [URLSearchParams, (changes: Changes, isTyping?: boolean) => void] {
  const [query, setQuery] = useSearchParams();
  const change = useCallback(
    (changes: Changes, isTyping = false): void => {
      const next = new URLSearchParams(window.location.search);
      for (const [name, values] of Object.entries(changes)) {
        next.delete(name);
        for (const value of [values].flat()) if (value) next.append(name, value);
      }
      setQuery(next, { replace: isTyping });
    },
    [setQuery],
  );
  return [query, change];
}

export function toggled(values: string[], value: string): string[] {
  return values.includes(value) ? values.filter((other) => other !== value) : [...values, value];
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Swell`;
  }, [title]);
}

/** By `KeyboardEvent.key`. They rest while the user types, or a dialog is open. */
export function useKeys(actions: Record<string, (() => void) | undefined>): void {
  const press = useEffectEvent((event: KeyboardEvent) => {
    const isTyping =
      event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select, textarea");
    const isPlain = !event.ctrlKey && !event.metaKey && !event.altKey && !event.repeat;
    const action = actions[event.key];
    if (action && isPlain && !isTyping && !document.querySelector("dialog[open]")) {
      event.preventDefault();
      action();
    }
  });
  // A plain effect may run after the page is shown, and a key pressed in between would be lost.
  useLayoutEffect(() => {
    const listen = (event: KeyboardEvent): void => press(event);
    window.addEventListener("keydown", listen);
    return () => window.removeEventListener("keydown", listen);
  }, []);
}
