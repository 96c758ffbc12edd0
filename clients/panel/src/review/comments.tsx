/** Comments on a plan's lines. They are kept in the browser until they become a follow-up. */

import type { Comment, Plan } from "pilotd-client";
import { IconButton } from "../controls/buttons.js";
import { keep, kept, typed } from "../kept.js";
import { panel } from "../panel.js";

export interface LineComment {
  id: string;
  path: string;
  line?: number;
  quote?: string;
  text: string;
}

export function commentsOf({ id }: Plan): LineComment[] {
  return kept<LineComment[]>(`comments ${id}`) ?? [];
}

export function setComments({ id }: Plan, comments: LineComment[]): void {
  keep(`comments ${id}`, comments.length ? comments : undefined);
}

export function addComment(plan: Plan, place: Omit<LineComment, "text">): void {
  const comments = commentsOf(plan);
  const known = comments.findIndex(({ id }) => id === place.id);
  if (known < 0) setComments(plan, [...comments, { ...place, text: "" }]);
  panel.focus(`[data-comment="${known < 0 ? comments.length : known}"]`);
}

export function removeComment(plan: Plan, comment: LineComment): void {
  const others = commentsOf(plan).filter(({ id }) => id !== comment.id);
  setComments(plan, others);
}

export function placeOf({ path, line }: LineComment): string {
  return line ? `${path}:${line}` : path;
}

/** Those that are not blank. */
export function written(plan: Plan): LineComment[] {
  return commentsOf(plan).filter(({ text }) => text.trim());
}

export function commentsToSend(plan: Plan): Comment[] {
  return written(plan).map(({ path, line, quote, text }) => ({
    path,
    line,
    text: quote ? `On “${quote}”: ${text}` : text,
  }));
}

export function CommentBox({ plan, comment }: { plan: Plan; comment: LineComment }) {
  const isThis = ({ id }: LineComment) => id === comment.id;
  const onInput = (event: Event) =>
    setComments(
      plan,
      commentsOf(plan).map((one) => (isThis(one) ? { ...one, text: typed(event) } : one)),
    );
  const remove = () => removeComment(plan, comment);
  return (
    <div class="comment">
      <textarea
        aria-label={`Comment on ${placeOf(comment)}`}
        placeholder="What should change here?"
        data-comment={commentsOf(plan).findIndex(isThis)}
        value={comment.text}
        onInput={onInput}
      />
      <IconButton icon="close" label="Delete the comment" onPress={remove} />
    </div>
  );
}
