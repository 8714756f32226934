/** What a page shows when it has nothing else: it is loading, is empty, or has failed. */

import { CircleAlert, Inbox, LoaderCircle } from "lucide-react";
import { Component, type ReactNode } from "react";
import { Link } from "wouter";
import type { Remote } from "../api/hooks";

export function Loading({ what }: { what: string }): ReactNode {
  return (
    <div className="notice loading" role="status">
      <LoaderCircle className="spin" aria-hidden /> Loading {what}…
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="notice">
      <Inbox aria-hidden />
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Gone({ title }: { title: string }): ReactNode {
  return (
    <Empty title={title}>
      <Link href="/applications">Go to the Applications</Link>
    </Empty>
  );
}

export function Failure({ error, retry }: { error: Error; retry?: () => void }): ReactNode {
  return (
    <div className="notice bad" role="alert">
      <CircleAlert aria-hidden />
      <p>{error.message}</p>
      {retry && <button onClick={retry}>Try again</button>}
    </div>
  );
}

export function Alert({ tone = "bad", children }: { tone?: "bad" | "warn"; children?: ReactNode }): ReactNode {
  return children ? (
    <p className={`alert ${tone}`} role="alert">
      {children}
    </p>
  ) : null;
}

export function Stale({ of }: { of: Remote<unknown> }): ReactNode {
  return (
    <Alert tone="warn">
      {of.data !== undefined && of.error && `${of.error.message} This may be out of date. Reconnecting…`}
    </Alert>
  );
}

interface LoadedProps<Data> {
  remote: Remote<Data>;
  what: string;
  children: (data: Data) => ReactNode;
}

export function Loaded<Data>({ remote, what, children }: LoadedProps<Data>): ReactNode {
  if (remote.data !== undefined) return children(remote.data);
  return remote.error ? <Failure error={remote.error} /> : <Loading what={what} />;
}

/** Keeps a page that cannot be drawn, or whose code an upgrade has replaced, from leaving the window blank. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error): { error: Error } {
    return { error };
  }

  override render(): ReactNode {
    return this.state.error ? (
      <Failure error={this.state.error} retry={() => window.location.reload()} />
    ) : (
      this.props.children
    );
  }
}
