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

export function written(plan: Plan): Comment[] {
  return commentsOf(plan)
    .filter(({ text }) => text.trim())
    .map(({ path, line, quote, text }) => ({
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
  const remove = () =>
    setComments(
      plan,
      commentsOf(plan).filter((one) => !isThis(one)),
    );
  return (
    <div class="comment">
      <textarea
        aria-label={`Comment on ${comment.path}${comment.line ? `:${comment.line}` : ""}`}
        placeholder="What should change here?"
        data-comment={commentsOf(plan).findIndex(isThis)}
        value={comment.text}
        onInput={onInput}
      />
      <IconButton icon="close" label="Delete the comment" onPress={remove} />
    </div>
  );
}
