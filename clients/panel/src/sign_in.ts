/** Signing in: in a browser, with a key, with a file, or in a terminal. */

import type { AuthMethod, Params, Pending, SignIn } from "pilotd-client";
import { card } from "./card.js";
import { button, facts, field, focus, form, submitButton } from "./controls.js";
import { type Child, h, type View } from "./dom.js";
import type { Panel } from "./panel.js";
import { link, linked } from "./prose.js";
import { terminal } from "./terminal.js";

const KINDS: Record<string, string> = {
  browser: "Browser",
  secret: "Paste",
  file: "File",
  terminal: "Terminal",
};

/** Sign-ins have no events, so this waits on one for as long as it is shown. */
class Attempt {
  signIn?: SignIn;

  constructor(
    private readonly panel: Panel,
    private readonly pending: Pending,
  ) {}

  start(method: AuthMethod): void {
    const { panel, pending } = this;
    panel.act(`${pending.id} ${method.id}`, async () => {
      const begun = await panel.pilot.auth.start({ run_id: pending.run_id, method_id: method.id });
      this.signIn = begun;
      this.watch(begun.id).catch(panel.report);
    });
  }

  submit(params: Params<"auth.submit">): Promise<void> {
    return this.panel.pilot.auth.submit(params).then((signIn) => this.take(signIn));
  }

  cancel({ id, final }: SignIn): void {
    this.panel.act(`cancel ${id}`, async () => {
      this.signIn = undefined;
      if (!final) await this.panel.pilot.auth.cancel({ sign_in_id: id });
    });
  }

  private async watch(sign_in_id: string): Promise<void> {
    const { pilot, subject } = this.panel;
    while (this.signIn?.id === sign_in_id && !this.signIn.final && this.panel.subject === subject) {
      this.take(await pilot.auth.wait({ sign_in_id, version: this.signIn.version }));
    }
  }

  private take(signIn: SignIn): void {
    if (signIn.id === this.signIn?.id && signIn.version >= this.signIn.version)
      this.signIn = signIn;
    this.panel.redraw();
  }
}

export function signInCard(panel: Panel, pending: Pending): View {
  const attempt = panel.memo(pending.id, () => new Attempt(panel, pending));
  const { signIn } = attempt;
  if (signIn) return card("Sign in", pending, underWay(panel, attempt, signIn));
  const goOn = () =>
    panel.act(pending.id, () => panel.pilot.run.connect({ run_id: pending.run_id ?? "" }));
  const methods = pending.methods.map((method) =>
    button(
      [
        h("span.kind", {}, KINDS[method.kind] ?? method.kind),
        h("span", {}, method.label, h("small", {}, method.description)),
      ],
      () => attempt.start(method),
      { key: method.id, class: "method", "aria-busy": panel.isBusy(`${pending.id} ${method.id}`) },
    ),
  );
  return card(
    "Sign in",
    pending,
    h("p", {}, linked(pending.message)),
    h("div.methods", {}, methods),
    h("div.buttons", {}, button("I have signed in elsewhere", goOn, { class: "quiet" })),
  );
}

function underWay(panel: Panel, attempt: Attempt, signIn: SignIn): Child {
  const takes = signIn.final ? null : signIn.takes;
  const submit = (values: FormData, element: HTMLFormElement) =>
    panel.act(signIn.id, async () => {
      element.reset();
      const files = [...values].filter(([, file]) => file instanceof File && file.size);
      const texts = files.map(async ([name, file]) => [name, await (file as File).text()]);
      await attempt.submit({
        sign_in_id: signIn.id,
        secret: takes === "secret" ? String(values.get("secret")) : null,
        credentials: takes === "credentials" ? Object.fromEntries(await Promise.all(texts)) : null,
      });
    });
  const secret = { name: "secret", type: "password", required: true, mounted: focus };
  return [
    h("p", {}, h("strong", {}, signIn.method.label), signIn.final && ` ${signIn.status}`),
    !signIn.final && h("p.instruction", {}, linked(signIn.message)),
    !signIn.final &&
      facts({
        Open: signIn.url && link(signIn.url),
        Code: signIn.user_code && h("code.user-code", {}, signIn.user_code),
      }),
    signIn.terminal_id && terminal(panel, signIn.terminal_id),
    signIn.error && h("p.toned.bad", { role: "alert" }, signIn.error),
    form(
      { key: signIn.id },
      submit,
      takes === "secret" && field("Key or code", h("input", secret)),
      takes === "credentials" &&
        signIn.files.map(({ name, required, accept, hint }) =>
          field(name, h("input", { type: "file", name, required, accept }), hint),
        ),
      h(
        "div.buttons",
        {},
        takes && submitButton(takes === "confirmation" ? "Done" : "Sign in"),
        button("Another way", () => attempt.cancel(signIn)),
        signIn.status === "working" && h("span.hint", {}, "Working…"),
      ),
    ),
  ];
}
