import { useEffect, useState, useSyncExternalStore } from "react";
import { ApiError, call, follow } from "./client";

/** With both, the data is old and the error says why. With neither, it is loading. */
export interface Remote<Data> {
  data?: Data;
  error?: ApiError;
}

const RECONNECT_MS = 2000;

/** Reads again when `version` changes, and shows the old answer meanwhile. */
export function useFetch<Data>(url: string | null, version = ""): Remote<Data> {
  const [state, setState] = useState<Remote<Data> & { url?: string }>({});
  useEffect(() => {
    if (url === null) return;
    const abort = new AbortController();
    call<Data>("GET", url, undefined, abort.signal).then(
      (data) => setState({ url, data }),
      (thrown: unknown) => abort.signal.aborted || setState({ url, error: ApiError.of(thrown) }),
    );
    return () => abort.abort();
  }, [url, version]);
  return state.url === url ? state : {};
}

function onVisibilityChange(notify: () => void): () => void {
  document.addEventListener("visibilitychange", notify);
  return () => document.removeEventListener("visibilitychange", notify);
}

/** The latest result of a stream, kept while another URL loads. A hidden tab gives its connection back. */
export function useStream<Data>(url: string): Remote<Data> {
  const [state, setState] = useState<Remote<Data>>({});
  const isHidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);
  useEffect(() => {
    if (isHidden) return;
    const abort = new AbortController();
    async function keepFollowing(): Promise<void> {
      while (!abort.signal.aborted) {
        let error = ApiError.of(null);
        try {
          for await (const batch of follow<Data>(url, abort.signal)) {
            if (batch.length > 0) setState({ data: batch.at(-1) });
          }
        } catch (thrown) {
          error = ApiError.of(thrown);
        }
        if (abort.signal.aborted) return;
        if (error.status >= 400 && error.status < 500) return setState({ error });
        setState(({ data }) => ({ data, error }));
        await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
      }
    }
    void keepFollowing();
    return () => abort.abort();
  }, [url, isHidden]);
  return state;
}

export interface Task {
  busy: boolean;
  error?: string;
  run: (work: () => Promise<unknown>) => void;
}

/** Something that the user asked for, and how it went. */
export function useTask(): Task {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  function run(work: () => Promise<unknown>): void {
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (thrown: unknown) => setState({ busy: false, error: ApiError.of(thrown).message }),
    );
  }
  return { ...state, run };
}
