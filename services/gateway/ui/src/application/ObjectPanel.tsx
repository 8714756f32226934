import { X } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Link } from "wouter";
import { appRoute, call, objectQuery } from "../api/client";
import { useFetch } from "../api/hooks";
import type { Application, Overview, TreeNode } from "../api/types";
import { Badge } from "../components/Badge";
import { DeepLinks } from "../components/DeepLinks";
import { Dialog } from "../components/Dialog";
import { ExternalLink } from "../components/ExternalLink";
import { Loaded } from "../components/Notices";
import { queryPath, useKeys } from "../navigation";
import { Difference } from "./Changes";
import { Events } from "./Events";
import { Yaml } from "./Yaml";
import { type Item, childPath } from "./objects";

interface Action {
  name: string;
  disabled?: boolean;
  params?: { name: string }[];
}

export function ObjectPanel({
  overview,
  item,
  onClose,
}: {
  overview: Overview;
  item: Item;
  onClose: () => void;
}): ReactNode {
  const [app, { node }] = [overview.application, item];
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    const before = document.activeElement;
    panel.current?.focus();
    return () => (before instanceof HTMLElement ? before.focus() : undefined);
  }, []);
  useKeys({ Escape: onClose });
  const child = childPath(app, item);
  return (
    <aside ref={panel} className="panel stack" tabIndex={-1} aria-label={`${item.kind} ${item.name}`}>
      <div className="line">
        <h2 className="grow">
          <small>
            {item.kind} {item.namespace && `in ${item.namespace}`}
          </small>{" "}
          {item.name}
        </h2>
        <button className="icon" aria-label="Close" onClick={onClose}>
          <X />
        </button>
      </div>
      <div className="line wrap">
        {[item.sync, item.health].map((state, index) => state && <Badge key={index} state={state} />)}
        <span>{item.message}</span>
      </div>
      {!!node?.images.length && <code className="muted">{node.images.join(", ")}</code>}
      <div className="line wrap">
        {child && (
          <Link className="button" href={child}>
            Open the Application
          </Link>
        )}
        {item.kind === "Pod" && (
          <Link className="button" href={queryPath({ tab: "logs", pod: item.id })}>
            Logs
          </Link>
        )}
        {node && item.role !== "orphaned" && <ObjectActions app={app} node={node} />}
        {node && item.role !== "orphaned" && (
          <DeepLinks route={appRoute(app, ["resource", "links"], objectQuery(node))} version={node.resourceVersion} />
        )}
        {Object.entries(node?.links ?? {}).map(([name, url]) => (
          <ExternalLink key={name} url={url}>
            {name}
          </ExternalLink>
        ))}
      </div>
      {item.sync === "OutOfSync" && (
        <>
          <h3 className="caption">Difference from Git</h3>
          <Difference app={app} item={item} />
        </>
      )}
      {item.role === "orphaned" && (
        <p className="muted">No Application tracks it, so Swell does not show its content.</p>
      )}
      {node && item.role !== "orphaned" && (
        <>
          <h3 className="caption">Events</h3>
          <Events app={app} node={node} most={10} />
          <h3 className="caption">Live manifest</h3>
          <LiveManifest app={app} node={node} />
        </>
      )}
    </aside>
  );
}

function LiveManifest({ app, node }: { app: Application; node: TreeNode }): ReactNode {
  const remote = useFetch<{ manifest: string }>(appRoute(app, ["resource"], objectQuery(node)), node.resourceVersion);
  return (
    <Loaded remote={remote} what="the manifest">
      {({ manifest }) => <Yaml json={manifest} />}
    </Loaded>
  );
}

function ObjectActions({ app, node }: { app: Application; node: TreeNode }): ReactNode {
  const actions = useFetch<{ actions: Action[] }>(
    appRoute(app, ["resource", "actions"], objectQuery(node)),
    node.resourceVersion,
  ).data?.actions;
  const [asked, setAsked] = useState<Action | "delete">();
  const [values, setValues] = useState<Record<string, string>>({});
  const [title, close] = [`${node.kind} ${node.name}`, (): void => setAsked(undefined)];
  const capitalised = (name: string): string => name.charAt(0).toUpperCase() + name.slice(1);
  const run = ({ name, params = [] }: Action): Promise<unknown> =>
    call("POST", appRoute(app, ["resource", "actions", "v2"]), {
      ...objectQuery(node),
      action: name,
      resourceActionParameters: params.map(({ name }) => ({ name, value: values[name] ?? "" })),
    });
  return (
    <>
      {actions
        ?.filter((action) => !action.disabled)
        .map((action) => (
          <button key={action.name} onClick={() => setAsked(action)}>
            {capitalised(action.name)}
          </button>
        ))}
      <button onClick={() => setAsked("delete")}>Delete</button>
      {asked === "delete" && (
        <Dialog
          title={`Delete ${title}?`}
          verb="Delete"
          dangerous
          onClose={close}
          onSubmit={() => call("DELETE", appRoute(app, ["resource"], objectQuery(node)))}
        >
          <p>Its owner, or self-heal, may create it again.</p>
        </Dialog>
      )}
      {typeof asked === "object" && (
        <Dialog
          title={`${capitalised(asked.name)} ${title}?`}
          verb={capitalised(asked.name)}
          onClose={close}
          onSubmit={() => run(asked)}
        >
          <p>This changes the live object, and not Git.</p>
          {asked.params?.map(({ name }) => (
            <label key={name} className="field">
              {capitalised(name)}
              <input required onChange={(event) => setValues({ ...values, [name]: event.target.value })} />
            </label>
          ))}
        </Dialog>
      )}
    </>
  );
}
