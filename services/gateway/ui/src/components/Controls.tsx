import { ChevronLeft, ChevronRight, type LucideIcon, Search } from "lucide-react";
import { type ReactNode, useRef } from "react";
import { useKeys, useQuery } from "../navigation";

export const PAGE_SIZE = 50;

/** Kept in the URL as `search`. The key `/` goes to it. */
export function SearchBox({ label }: { label: string }): ReactNode {
  const [query, change] = useQuery();
  const input = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => input.current?.focus() });
  return (
    <label className="search">
      <Search aria-hidden />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        value={query.get("search") ?? ""}
        onChange={(event) => change({ search: event.target.value, offset: null }, true)}
      />
      <kbd aria-hidden>/</kbd>
    </label>
  );
}

/** Kept in the URL as `layout`. The first is the default. */
export function LayoutSwitch({ layouts }: { layouts: [string, LucideIcon][] }): ReactNode {
  const [query, change] = useQuery();
  return (
    <div className="segments" role="group" aria-label="Layout">
      {layouts.map(([label, Icon], index) => {
        const value = index === 0 ? null : label.toLowerCase();
        return (
          <button key={label} aria-pressed={query.get("layout") === value} onClick={() => change({ layout: value })}>
            <Icon aria-hidden /> {label}
          </button>
        );
      })}
    </div>
  );
}

export function Pager({ page }: { page: { matching: number; items: unknown[] } }): ReactNode {
  const [query, change] = useQuery();
  const offset = Number(query.get("offset"));
  if (offset === 0 && page.matching <= PAGE_SIZE) return null;
  const go = (to: number): void => change({ offset: to > 0 ? String(to) : null });
  return (
    <nav className="pager" aria-label="Pages">
      <span className="muted">
        {Math.min(offset + 1, page.matching)}–{Math.min(offset + PAGE_SIZE, page.matching)} of{" "}
        {page.matching.toLocaleString("en")}
      </span>
      <button aria-label="Previous page" disabled={offset === 0} onClick={() => go(offset - PAGE_SIZE)}>
        <ChevronLeft />
      </button>
      <button
        aria-label="Next page"
        disabled={offset + PAGE_SIZE >= page.matching}
        onClick={() => go(offset + PAGE_SIZE)}
      >
        <ChevronRight />
      </button>
    </nav>
  );
}

interface CheckProps {
  checked: boolean;
  onChange: (checked: boolean) => void;
  hint?: string;
  children: ReactNode;
}

export function Check({ checked, onChange, hint, children }: CheckProps): ReactNode {
  return (
    <label className="check">
      <input type="checkbox" checked={checked} onChange={(event) => onChange(event.target.checked)} />
      <span>
        {children} {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

interface SelectProps {
  label: string;
  value: string;
  options: string[];
  /** The text of the empty choice, if there is one. */
  any?: string;
  onChange: (value: string) => void;
}

export function Select({ label, value, options, any, onChange }: SelectProps): ReactNode {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.target.value)}>
      {any && <option value="">{any}</option>}
      {[...new Set([...options, value])].filter(Boolean).map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
}
