import type { ReactNode } from "react";
import { call, route } from "./api/client";
import { useFetch, useTask } from "./api/hooks";
import type { Settings } from "./api/types";
import { BASE } from "./base";
import { Alert } from "./components/Notices";
import { useTitle } from "./navigation";

export function Login({ onLogin }: { onLogin: () => void }): ReactNode {
  const settings = useFetch<Settings>(route(["settings"])).data;
  const task = useTask();
  useTitle("Log in");
  const here = new URLSearchParams({ return_url: window.location.pathname + window.location.search });
  return (
    <main className="login">
      <form
        className="card"
        onSubmit={(event) => {
          event.preventDefault();
          const fields = Object.fromEntries(new FormData(event.currentTarget));
          task.run(() => call("POST", route(["session"]), fields).then(onLogin));
        }}
      >
        <h1 className="brand">
          <img src={`${BASE}/icon.svg`} alt="" /> Swell
        </h1>
        {settings?.oidcConfig && (
          <a className="button primary" href={`${BASE}/auth/login?${here}`}>
            Log in with {settings.oidcConfig.name || "single sign-on"}
          </a>
        )}
        {!settings?.userLoginsDisabled && (
          <>
            <label className="field">
              User name
              <input name="username" autoComplete="username" autoFocus required />
            </label>
            <label className="field">
              Password
              <input name="password" type="password" autoComplete="current-password" required />
            </label>
            <Alert>{task.error}</Alert>
            <button className={settings?.oidcConfig ? "" : "primary"} disabled={task.busy}>
              Log in
            </button>
          </>
        )}
        {settings?.userLoginsDisabled && !settings.oidcConfig && (
          <Alert>No way to log in is set up. Enable an account, or oidc.config, in argocd-cm.</Alert>
        )}
      </form>
    </main>
  );
}
