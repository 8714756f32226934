import { Moon, Sun } from "lucide-react";
import { type ReactNode, useState } from "react";

const KEY = "swell.theme";

/** Until the user chooses, the system's theme holds. */
export function restoreTheme(): void {
  const chosen = localStorage.getItem(KEY);
  if (chosen) document.documentElement.dataset.theme = chosen;
}

export function ThemeSwitch(): ReactNode {
  const [theme, setTheme] = useState(
    () => localStorage.getItem(KEY) ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
  );
  const other = theme === "dark" ? "light" : "dark";
  function choose(): void {
    localStorage.setItem(KEY, other);
    restoreTheme();
    setTheme(other);
  }
  return (
    <button className="icon" aria-label={`Use the ${other} theme`} title={`Use the ${other} theme`} onClick={choose}>
      {theme === "dark" ? <Sun /> : <Moon />}
    </button>
  );
}
