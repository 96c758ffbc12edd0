/** The reply box, with what is queued and what is attached. */

import { asksSomething, type Reply, type Run } from "pilotd-client";
import { useRef } from "preact/hooks";
import { Button, IconButton } from "../controls/buttons.js";
import { Form, SEND_KEYS } from "../controls/fields.js";
import { IfAllowed } from "../controls/marks.js";
import { typed } from "../kept.js";
import { panel } from "../panel.js";
import { attachmentsOf, draftOf, saveDrafts, setAttachments, setDraft } from "./drafts.js";
import { Settings, TokenRing } from "./settings.js";

const OVERTAKEN =
  "What is asked has changed since you began writing. Send again if this still fits.";
const COMMANDS_SHOWN = 8;
// By run, the question that was open when its draft was begun. Empty if there was none.
const begunFor = new Map<string, string>();

export function ReplyBox({ run }: { run: Run }) {
  const draft = draftOf(run);
  // A draft stays in sight when its run takes no more, so that it can be copied.
  if (run.final && !draft) return null;
  if (run.actions.includes("reply") && !panel.may("run.reply")) {
    return (
      <div class="reply">
        <IfAllowed method="run.reply">{null}</IfAllowed>
      </div>
    );
  }
  return <ReplyForm run={run} isOpen={run.actions.includes("reply")} draft={draft} />;
}

function ReplyForm({ run, isOpen, draft }: { run: Run; isOpen: boolean; draft: string }) {
  const chooser = useRef<HTMLInputElement>(null);
  const question = run.pending.find((pending) => pending.kind === "question");
  const asked = question && asksSomething(run, question) ? question.id : "";
  const onInput = (event: Event) => {
    if (!(draftOf(run) && begunFor.has(run.id))) begunFor.set(run.id, asked);
    setDraft(run.id, typed(event));
  };
  const attach = (files?: FileList | null) => {
    const added = [...(files ?? [])].filter((file) => file.type.startsWith("image/"));
    if (added.length) setAttachments(run, [...attachmentsOf(run), ...added]);
  };
  const send = () => {
    const [text, attached] = [draftOf(run), attachmentsOf(run)];
    if (!isOpen || !(text.trim() || attached.length)) return;
    panel.act(`reply ${run.id}`, async () => {
      const meant = begunFor.get(run.id) ?? asked;
      begunFor.set(run.id, asked);
      if (meant !== asked) throw new Error(OVERTAKEN);
      await panel.pilot.run.reply({
        run_id: run.id,
        text,
        files: attached.filter((one) => typeof one === "string"),
        images: await Promise.all(attached.filter((one) => one instanceof File).map(base64Of)),
        interaction_id: question?.interaction_id,
      });
      setAttachments(run, []);
      const since = draftOf(run);
      if (since.startsWith(text)) setDraft(run.id, since.slice(text.length));
    });
  };
  return (
    <Form class="reply" onSubmit={send}>
      {run.waiting_for && (
        <p class="hint" role="status">
          Waiting for: {run.waiting_for}
        </p>
      )}
      {!run.final && run.queued_replies.map((reply) => <Queued run={run} reply={reply} />)}
      {isOpen && <Commands run={run} draft={draft} />}
      {(isOpen || draft) && (
        <textarea
          id="reply"
          aria-label="Reply"
          placeholder={`${question ? "Reply" : "Queue a message"} (${SEND_KEYS})`}
          value={draft}
          onInput={onInput}
          onBlur={saveDrafts}
          onPaste={(event) => attach(event.clipboardData?.files)}
        />
      )}
      {attachmentsOf(run).map((attached) => (
        <p class="queued">
          <span class="aside">
            Attached: {attached instanceof File ? attached.name : attached.split("/").at(-1)}
          </span>
          <Button
            class="link"
            onPress={() =>
              setAttachments(
                run,
                attachmentsOf(run).filter((one) => one !== attached),
              )
            }
          >
            Remove
          </Button>
        </p>
      ))}
      <div class="reply-bar">
        {!isOpen && <p class="hint">{whyClosed(run)}</p>}
        <Settings run={run} />
        <div class="reply-end">
          <TokenRing usage={run.usage} />
          {isOpen && (
            <>
              <input
                ref={chooser}
                type="file"
                accept="image/*"
                multiple
                hidden
                onChange={(event) => attach(event.currentTarget.files)}
              />
              <IconButton
                icon="image"
                label="Attach an image"
                onPress={() => chooser.current?.click()}
              />
              <Button class="primary">Send</Button>
            </>
          )}
        </div>
      </div>
    </Form>
  );
}

function whyClosed(run: Run): string {
  if (run.final) return "This run has ended, so this text was not sent.";
  if (run.status === "disconnected") return "Its agent cannot take up this conversation again.";
  return "This run works by itself, and takes a reply only when it asks.";
}

function Queued({ run, reply }: { run: Run; reply: Reply }) {
  const takeBack = () =>
    panel.act(`withdraw ${run.id}`, async () => {
      await panel.pilot.run.withdraw({ run_id: run.id, text: reply.text });
      setDraft(run.id, [draftOf(run), reply.text].filter(Boolean).join("\n\n"));
      setAttachments(run, [...attachmentsOf(run), ...reply.files]);
    });
  const isFirstPrompt = !run.turns && reply === run.queued_replies[0];
  return (
    <p class="queued">
      <span class="aside">Queued: {reply.label ?? reply.text}</span>
      {panel.allows(run, "withdraw") && !reply.from_daemon && !isFirstPrompt && (
        <Button class="link" onPress={takeBack}>
          Take back
        </Button>
      )}
    </p>
  );
}

/** The agent's own slash commands, while one is being typed. */
function Commands({ run, draft }: { run: Run; draft: string }) {
  const fitting = run.commands.filter(({ name }) => draft && `/${name}`.startsWith(draft));
  if (!fitting.length) return null;
  const choose = (name: string) => {
    setDraft(run.id, `/${name} `);
    panel.focus("#reply");
  };
  return (
    <ul class="commands" aria-label="Commands">
      {fitting.slice(0, COMMANDS_SHOWN).map(({ name, description, hint }) => (
        <li key={name}>
          <Button class="quiet" onPress={() => choose(name)}>
            <code>/{name}</code> {hint} <span class="aside">{description}</span>
          </Button>
        </li>
      ))}
    </ul>
  );
}

function base64Of(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^[^,]*,/, ""));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
