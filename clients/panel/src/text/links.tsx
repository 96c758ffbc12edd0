/** Links in what agents write. Each shows its own address, so that it cannot pass for another. */

import { revealed } from "pilotd-client";
import type { ComponentChildren } from "preact";

const LINK = /(https?:\/\/[^\s<>"'`]*[^\s<>"'`.,;:!?)\]])/;

export function linked(text: string): ComponentChildren {
  return text.split(LINK).map((piece, index) => (index % 2 ? link(piece) : piece));
}

/** Only http and https can be followed. */
export function link(url: string): ComponentChildren {
  if (!/^https?:\/\//i.test(url)) return revealed(url);
  return (
    <a href={url} target="_blank" rel="noopener noreferrer">
      {revealed(url)}
    </a>
  );
}
