/** The question before something that cannot be undone. */

import { useLayoutEffect, useRef } from "preact/hooks";
import type { Confirmation } from "../panel.js";
import { Button, Buttons } from "./buttons.js";

export function Confirm(props: Confirmation & { answer(yes: boolean): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const answer = (yes: boolean) => {
    // Closing it gives the focus back to where it was.
    dialog.current?.close();
    props.answer(yes);
  };
  return (
    <dialog ref={dialog} aria-label={props.title} onCancel={() => answer(false)}>
      <h2>{props.title}</h2>
      <p>{props.text}</p>
      <Buttons>
        <Button onPress={() => answer(false)}>Go back</Button>
        <Button class="primary danger" onPress={() => answer(true)}>
          {props.verb}
        </Button>
      </Buttons>
    </dialog>
  );
}
