import { type ReactNode, useId, useLayoutEffect, useRef } from "react";
import { useTask } from "../api/hooks";
import { Alert } from "./Notices";

interface Props {
  title: string;
  /** The label of the button that does it. */
  verb: string;
  dangerous?: boolean;
  disabled?: boolean;
  wide?: boolean;
  /** The dialog closes when this succeeds, and shows the error when it does not. */
  onSubmit: () => Promise<unknown>;
  onClose: () => void;
  children: ReactNode;
}

export function Dialog({ title, verb, dangerous, disabled, wide, onSubmit, onClose, children }: Props): ReactNode {
  const element = useRef<HTMLDialogElement>(null);
  const [heading, task] = [useId(), useTask()];
  // Until it is open, keys would still act on the page behind it.
  useLayoutEffect(() => element.current?.showModal(), []);
  const close = (): void => element.current?.close();
  return (
    <dialog ref={element} className={wide ? "wide" : ""} aria-labelledby={heading} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          task.run(() => onSubmit().then(close));
        }}
      >
        <h2 id={heading}>{title}</h2>
        <div className="dialog-body">{children}</div>
        <footer>
          <Alert>{task.error}</Alert>
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button className={dangerous ? "danger" : "primary"} disabled={disabled || task.busy}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
