/** Forms and their fields. */

import type { Choice } from "pilotd-client";
import { type ComponentChildren, cloneElement, type VNode } from "preact";
import { useState } from "preact/hooks";
import { useRead } from "../hooks.js";
import { panel } from "../panel.js";

export const SEND_KEYS = /Mac|iP/.test(navigator.platform) ? "⌘ Enter" : "Ctrl+Enter";

let lastId = 0;

/** Unique in the whole page, which has more than one tree. */
function useId(): string {
  return useState(() => `field-${++lastId}`)[0];
}

/** Ctrl or Cmd with Enter submits it from any field. */
export function Form(props: {
  onSubmit(form: HTMLFormElement): void;
  onKeyDown?(event: KeyboardEvent): void;
  label?: string;
  class?: string;
  children: ComponentChildren;
}) {
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    props.onSubmit(event.currentTarget as HTMLFormElement);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    props.onKeyDown?.(event);
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) (event.currentTarget as HTMLFormElement).requestSubmit();
  };
  return (
    <form
      class={props.class}
      aria-label={props.label}
      autocomplete="off"
      {...{ onSubmit, onKeyDown }}
    >
      {props.children}
    </form>
  );
}

export function Field(props: {
  label: string;
  id?: string;
  hint?: string | null;
  children: VNode;
}) {
  const made = useId();
  const id = props.id ?? made;
  const described = props.hint ? `${id}-hint` : undefined;
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      {cloneElement(props.children, { id, "aria-describedby": described })}
      {props.hint && <small id={described}>{props.hint}</small>}
    </div>
  );
}

export function Tick(props: {
  checked: boolean;
  disabled?: boolean;
  onTick(checked: boolean): void;
  children: ComponentChildren;
}) {
  const { checked, disabled } = props;
  const onInput = (event: Event) => props.onTick((event.target as HTMLInputElement).checked);
  return (
    <label class="tick">
      <input type="checkbox" {...{ checked, disabled, onInput }} />
      {props.children}
    </label>
  );
}

export function options(choices: Choice[]): VNode[] {
  return choices.map(({ id, label }) => (
    <option key={id} value={id}>
      {label}
    </option>
  ));
}

interface Bound {
  value: string;
  onInput(event: Event): void;
}

export function WorkspaceField(props: Bound & { required?: boolean; hint?: string }) {
  const { hint, ...input } = props;
  const list = useId();
  return (
    <>
      <Field label="Workspace" hint={hint}>
        <input class="mono" list={list} placeholder="~/project, or an absolute path" {...input} />
      </Field>
      <datalist id={list}>{options(panel.projects.map((id) => ({ id, label: "" })))}</datalist>
    </>
  );
}

/** Empty text stands for the daemon's default profile. */
export function ProfileField(props: Bound) {
  const { value, error } = useRead(() => panel.pilot.list("profile.list", {}));
  const choices = (value?.items ?? []).map((one) => ({
    id: one.default && props.value !== one.name ? "" : one.name,
    label: `${one.name} (${one.backend}, ${one.autonomy})`,
  }));
  const hasDefault = value?.items.some((one) => one.default);
  const none = value && !choices.length ? "No agent was found. pilotctl doctor says why." : null;
  return (
    <Field label="Profile" hint={error ?? none}>
      <select {...props} required={!hasDefault}>
        {!hasDefault && <option value="">Choose one</option>}
        {options(choices)}
      </select>
    </Field>
  );
}

/** As a `ref`, it gives the focus to a field that has just appeared. */
export function focus(element: HTMLElement | null): void {
  element?.focus();
}
