/** Buttons and links. */

import type { ComponentChildren, ComponentProps } from "preact";
import { panel } from "../panel.js";
import { fragmentOf, type Route } from "../route.js";

const ICONS = {
  runs: "M2 3h12v10H2zM6 3v10",
  details: "M2 3h12v10H2zM10 3v10",
  add: "M8 3v10M3 8h10",
  less: "M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  archive: "M2 3h12v3H2zM3 6v7h10V6M6 9h4",
  up: "M8 13V3M4 7l4-4 4 4",
  down: "M8 3v10M4 9l4 4 4-4",
  back: "M13 8H3M7 4L3 8l4 4",
  image: "M2 3h12v10H2zM2 11l4-4 3 3 2-2 3 3",
};

type ButtonProps = Omit<ComponentProps<"button">, "onClick"> & {
  onPress?: () => void;
  /** The name of the action that makes it look busy. */
  busy?: string;
  /** It is meant to be clicked several times in a row. */
  repeats?: boolean;
};

/** Without `onPress`, it submits its form. */
export function Button({ onPress, busy, repeats, ...props }: ButtonProps) {
  const onClick = (event: MouseEvent) => {
    // The second click of a double click must not land on whatever the first one brought up.
    if (event.detail > 1 && !repeats) event.preventDefault();
    else onPress?.();
  };
  const isBusy = busy !== undefined && panel.isBusy(busy);
  return (
    <button type={onPress ? "button" : "submit"} aria-busy={isBusy} {...props} onClick={onClick} />
  );
}

export function IconButton({
  icon,
  label,
  ...props
}: ButtonProps & { icon: keyof typeof ICONS; label: string }) {
  return (
    <Button class="icon" title={label} aria-label={label} {...props}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path d={ICONS[icon]} />
      </svg>
    </Button>
  );
}

export function Buttons({ children }: { children: ComponentChildren }) {
  return <div class="buttons">{children}</div>;
}

type LinkProps = Pick<
  ComponentProps<"a">,
  "class" | "style" | "title" | "aria-current" | "aria-label" | "children"
>;

/** A real link, so that it can be opened in another tab. */
export function Link({ to, ...props }: LinkProps & { to: Route }) {
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (event.detail <= 1) panel.go(to);
  };
  return <a {...props} href={fragmentOf(to)} onClick={follow} />;
}

/** One of a few choices, all in sight. */
export function Segments<T extends string>(props: {
  label: string;
  choices: Partial<Record<T, string>>;
  current: T;
  onChoose(choice: T): void;
}) {
  return (
    <fieldset class="segments" aria-label={props.label}>
      {(Object.keys(props.choices) as T[]).map((id) => (
        <Button key={id} aria-pressed={id === props.current} onPress={() => props.onChoose(id)}>
          {props.choices[id]}
        </Button>
      ))}
    </fieldset>
  );
}
