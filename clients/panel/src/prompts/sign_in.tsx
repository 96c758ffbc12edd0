/** Signing in: in a browser, with a key, with a file, or in a terminal. */

import type { AuthMethod, Params, Pending, SignIn } from "pilotd-client";
import { useLayoutEffect, useState } from "preact/hooks";
import { Button, Buttons } from "../controls/buttons.js";
import { Field, Form, focus } from "../controls/fields.js";
import { Facts, IfAllowed } from "../controls/marks.js";
import { panel } from "../panel.js";
import { link, linked } from "../text/links.js";
import { Card } from "./card.js";
import { Terminal } from "./terminal.js";

const KINDS: Record<string, string> = {
  browser: "Browser",
  secret: "Paste",
  file: "File",
  terminal: "Terminal",
};

/** Sign-ins have no events, so this waits on one for as long as it is shown. */
class Attempt {
  signIn?: SignIn;

  constructor(private readonly pending: Pending) {}

  start(method: AuthMethod): void {
    const { id, run_id } = this.pending;
    panel.act(`${id} ${method.id}`, async () => {
      const begun = await panel.pilot.auth.start({ run_id, method_id: method.id });
      this.signIn = begun;
      this.watch(begun.id).catch(panel.report);
    });
  }

  submit(params: Params<"auth.submit">): Promise<void> {
    return panel.pilot.auth.submit(params).then((signIn) => this.take(signIn));
  }

  cancel({ id, final }: SignIn): void {
    panel.act(`cancel ${id}`, async () => {
      this.stopWatching();
      if (!final) await panel.pilot.auth.cancel({ sign_in_id: id });
    });
  }

  stopWatching(): void {
    this.signIn = undefined;
  }

  private async watch(sign_in_id: string): Promise<void> {
    while (this.signIn?.id === sign_in_id && !this.signIn.final) {
      this.take(await panel.pilot.auth.wait({ sign_in_id, version: this.signIn.version }));
    }
  }

  private take(signIn: SignIn): void {
    if (signIn.id === this.signIn?.id && signIn.version >= this.signIn.version) {
      this.signIn = signIn;
    }
    panel.redraw();
  }
}

export function SignInCard({ pending }: { pending: Pending }) {
  const [attempt] = useState(() => new Attempt(pending));
  useLayoutEffect(() => () => attempt.stopWatching(), []);
  const goOn = () =>
    panel.act(pending.id, () => panel.pilot.run.connect({ run_id: pending.run_id ?? "" }));
  return (
    <Card title="Sign in" pending={pending}>
      {attempt.signIn ? (
        <UnderWay key={attempt.signIn.id} attempt={attempt} signIn={attempt.signIn} />
      ) : (
        <>
          <p>{linked(pending.message)}</p>
          <IfAllowed method="auth.start">
            <div class="methods">
              {pending.methods.map((method) => (
                <Button
                  key={method.id}
                  class="method"
                  busy={`${pending.id} ${method.id}`}
                  onPress={() => attempt.start(method)}
                >
                  <span class="kind">{KINDS[method.kind] ?? method.kind}</span>
                  <span>
                    {method.label}
                    <small>{method.description}</small>
                  </span>
                </Button>
              ))}
            </div>
          </IfAllowed>
          {panel.may("run.connect") && (
            <Buttons>
              <Button class="quiet" onPress={goOn}>
                I have signed in elsewhere
              </Button>
            </Buttons>
          )}
        </>
      )}
    </Card>
  );
}

/** Unlike other forms, this one keeps nothing: it holds secrets. */
function UnderWay({ attempt, signIn }: { attempt: Attempt; signIn: SignIn }) {
  const takes = signIn.final ? null : signIn.takes;
  const submit = (form: HTMLFormElement) =>
    panel.act(signIn.id, async () => {
      const values = new FormData(form);
      form.reset();
      const files = [...values].filter(([, file]) => file instanceof File && file.size);
      const texts = files.map(async ([name, file]) => [name, await (file as File).text()]);
      await attempt.submit({
        sign_in_id: signIn.id,
        secret: takes === "secret" ? String(values.get("secret")) : null,
        credentials: takes === "credentials" ? Object.fromEntries(await Promise.all(texts)) : null,
      });
    });
  return (
    <>
      <p>
        <strong>{signIn.method.label}</strong> {signIn.final && signIn.status}
      </p>
      {!signIn.final && <p>{linked(signIn.message)}</p>}
      {!signIn.final && (
        <Facts
          of={{
            Open: signIn.url && link(signIn.url),
            Code: signIn.user_code && <code class="user-code">{signIn.user_code}</code>,
          }}
        />
      )}
      {signIn.terminal_id && <Terminal key={signIn.terminal_id} id={signIn.terminal_id} />}
      {signIn.error && (
        <p class="toned bad" role="alert">
          {signIn.error}
        </p>
      )}
      <Form onSubmit={submit}>
        {takes === "secret" && (
          <Field label="Key or code">
            <input name="secret" type="password" required ref={focus} />
          </Field>
        )}
        {takes === "credentials" &&
          signIn.files.map(({ name, required, accept, hint }) => (
            <Field key={name} label={name} hint={hint}>
              <input type="file" name={name} required={required} accept={accept ?? undefined} />
            </Field>
          ))}
        <Buttons>
          {takes && (
            <Button class="primary">{takes === "confirmation" ? "Done" : "Sign in"}</Button>
          )}
          <Button onPress={() => attempt.cancel(signIn)}>Another way</Button>
          {signIn.status === "working" && <span class="hint">Working…</span>}
        </Buttons>
      </Form>
    </>
  );
}
