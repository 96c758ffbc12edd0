import { revealed } from "pilotd-client";

/** A notification makes `[text](command:...)` a link that runs a command. */
export function inert(text: string): string {
  return revealed(text).replaceAll("](", "] (");
}
