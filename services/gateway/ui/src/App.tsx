import { LogOut } from "lucide-react";
import { type ReactNode, Suspense, lazy, useEffect, useState } from "react";
import { Link, Redirect, Route, Switch, useLocation } from "wouter";
import { Login } from "./Login";
import { SESSION_ENDED, call, route } from "./api/client";
import { useFetch } from "./api/hooks";
import type { User } from "./api/types";
import { BASE } from "./base";
import { Boundary, Failure, Gone, Loading } from "./components/Notices";
import { ThemeSwitch } from "./components/ThemeSwitch";
import { FleetPage } from "./fleet/FleetPage";
import { GroupsPage, VIEWS } from "./fleet/GroupsPage";

// The graph, the diff and YAML are most of the code, and the fleet needs none of them.
const ApplicationPage = lazy(() => import("./application/ApplicationPage"));
const FluxPage = lazy(() => import("./flux/FluxPage"));
const ProfilesPage = lazy(() => import("./profiles/ProfilesPage"));

const SECTIONS = ["Applications", ...VIEWS.map((view) => view.title), "Profiles"];

export function App(): ReactNode {
  const [session, setSession] = useState(0);
  const [location] = useLocation();
  const { data: user, error } = useFetch<User>(route(["session", "userinfo"]), String(session));
  const recheck = (): void => setSession((count) => count + 1);
  useEffect(() => {
    window.addEventListener(SESSION_ENDED, recheck);
    return () => window.removeEventListener(SESSION_ENDED, recheck);
  }, []);

  if (error) return <Failure error={error} retry={recheck} />;
  if (!user) return <Loading what="Swell" />;
  if (!user.loggedIn && (!user.anonymous || location === "/login")) return <Login onLogin={recheck} />;
  const logOut = (): void => {
    // A session of the identity provider may have to end there too.
    if (user.iss === "argocd") void call("DELETE", route(["session"])).then(recheck, recheck);
    else window.location.assign(`${BASE}/auth/logout`);
  };
  return (
    <>
      <TopBar user={user} onLogout={logOut} />
      <main id="content">
        <Pages />
      </main>
    </>
  );
}

function TopBar({ user, onLogout }: { user: User; onLogout: () => void }): ReactNode {
  const [location] = useLocation();
  return (
    <header className="top-bar">
      <a className="skip" href="#content">
        Skip to the content
      </a>
      <Link href="/applications" className="brand">
        <img src={`${BASE}/icon.svg`} alt="" /> Swell
      </Link>
      <nav aria-label="Sections">
        {SECTIONS.map((title) => {
          const path = `/${title.toLowerCase()}`;
          return (
            <Link key={path} href={path} aria-current={location.startsWith(path) ? "page" : undefined}>
              {title}
            </Link>
          );
        })}
      </nav>
      <span className="muted">{user.username}</span>
      <ThemeSwitch />
      {user.loggedIn ? (
        <button className="icon" aria-label="Log out" title="Log out" onClick={onLogout}>
          <LogOut />
        </button>
      ) : (
        <Link className="button" href="/login">
          Log in
        </Link>
      )}
    </header>
  );
}

function Pages(): ReactNode {
  const [location] = useLocation();
  return (
    <Boundary key={location}>
      <Suspense fallback={<Loading what="the page" />}>
        <Switch>
          <Route path="/applications" component={FleetPage} />
          <Route path="/applications/:namespace/:name">{(place) => <ApplicationPage {...place} />}</Route>
          <Route path="/applications/:name">{({ name }) => <ApplicationPage namespace="" name={name} />}</Route>
          <Route path="/flux/:kind/:namespace/:name">{(place) => <FluxPage {...place} />}</Route>
          <Route path="/profiles" component={ProfilesPage} />
          {VIEWS.map((view) => (
            <Route key={view.title} path={`/${view.title.toLowerCase()}`}>
              <GroupsPage view={view} />
            </Route>
          ))}
          <Route path={/^\/(login)?$/}>
            <Redirect to="/applications" replace />
          </Route>
          <Route>
            <Gone title="There is no such page" />
          </Route>
        </Switch>
      </Suspense>
    </Boundary>
  );
}
