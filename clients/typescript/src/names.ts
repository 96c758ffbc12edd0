/** Text that a person decides on. */

/** The fewest of a folder's last names that tell it from the other folders. */
export function projectName(folder: string, others: Iterable<string> = []): string {
  const parts = folder.split("/").filter(Boolean);
  const rivals = [...others].filter((other) => other !== folder);
  for (let length = 1; length < parts.length; length++) {
    const name = parts.slice(-length).join("/");
    if (!rivals.some((other) => other.endsWith(`/${name}`))) return name;
  }
  return folder;
}

/** Control and direction characters could make a command read as another. */
export function revealed(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}]/gu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}
