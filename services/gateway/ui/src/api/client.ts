/** Calls the gateway with the session's cookie. */

import { BASE } from "../base";
import type { Application, ObjectKey } from "./types";

export const SESSION_ENDED = "swell:session-ended";

export class ApiError extends Error {
  /** 0 if the gateway did not answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }

  static of(thrown: unknown): ApiError {
    return thrown instanceof ApiError ? thrown : new ApiError(0, "Swell cannot be reached.");
  }
}

type Query = Record<string, string | number | boolean | undefined>;

export function route(parts: string[], query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `/api/v1/${parts.map(encodeURIComponent).join("/")}?${search}`;
}

export function appRoute({ metadata }: Application, parts: string[] = [], query: Query = {}): string {
  return route(["applications", metadata.name, ...parts], { appNamespace: metadata.namespace, ...query });
}

/** How the routes of live objects name one. */
export function objectQuery({ group, kind, namespace, name }: ObjectKey): Query {
  return { group, kind, namespace, resourceName: name };
}

function refusal(url: string, status: number, message: string): ApiError {
  // A stream whose token is revoked may notice first that its rights are gone.
  if ([401, 403].includes(status) && !url.startsWith("/api/v1/session")) window.dispatchEvent(new Event(SESSION_ENDED));
  return new ApiError(status, message);
}

async function open(url: string, init: RequestInit): Promise<Response> {
  const response = await fetch(BASE + url, init);
  if (response.ok) return response;
  const body = (await response.json().catch(() => ({}))) as { message?: string };
  throw refusal(url, response.status, body.message ?? `The gateway answered ${response.status}.`);
}

export async function call<Answer>(method: string, url: string, body?: unknown, signal?: AbortSignal): Promise<Answer> {
  const init = { method, signal, headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await (await open(url, init)).json()) as Answer;
}

/** Yields a stream's results, those that arrive together as one batch. `EventSource` would hide the status code. */
export async function* follow<Result>(url: string, signal: AbortSignal): AsyncGenerator<Result[]> {
  const response = await open(url, { signal, headers: { accept: "text/event-stream" } });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = pending + (lines[0] ?? "");
    pending = lines.pop() ?? "";
    const messages = lines
      .filter((line) => line.startsWith("data:"))
      .map((line) => JSON.parse(line.slice(5)) as { result?: Result; error?: { http_code: number; message: string } });
    yield messages.flatMap(({ result }) => (result ? [result] : []));
    const error = messages.find((message) => message.error)?.error;
    if (error) throw refusal(url, error.http_code, error.message);
  }
}
