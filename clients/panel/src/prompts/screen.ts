/** Enough of a terminal for a login command: text, cursor movement and erasing. No I/O. */

interface Line {
  cells: string[];
  /** It goes on in the next line, as a long URL does. */
  wrapped: boolean;
}

const SCROLLBACK = 500;
const LONGEST_SEQUENCE = 4096;
// These match what follows the escape character.
const WHOLE = /^(?:\[([0-?]*)[ -/]*([@-~])|[ -/]+[0-~]|[0-OQ-WYZ\\`-~])/;
const BEGUN = /^(?:\[[0-?]*)?[ -/]*$/;
const STRING_OPENERS = "]PX^_";

export class Screen {
  private readonly lines: Line[] = [];
  /** The line at the top of the screen. Those before it have scrolled away. */
  private top = 0;
  private row = 0;
  private column = 0;
  private saved = { row: 0, column: 0 };
  /** The start of a sequence whose end has not come. */
  private unfinished = "";

  constructor(
    readonly columns: number,
    readonly rows: number,
  ) {}

  write(piece: string): void {
    const text = this.unfinished + piece;
    this.unfinished = "";
    for (let at = 0; at < text.length; ) {
      const character = String.fromCodePoint(text.codePointAt(at) ?? 0);
      at += character.length;
      if (character !== "\x1b") {
        this.put(character);
        continue;
      }
      const rest = text.slice(at, at + LONGEST_SEQUENCE);
      const length = this.escape(rest);
      if (length === undefined && rest.length < LONGEST_SEQUENCE) {
        this.unfinished = character + rest;
        return;
      }
      at += length ?? 0;
    }
  }

  /** The text on either side of the cursor, with wrapped lines joined. */
  text(): [string, string] {
    const sides: [string, string] = ["", ""];
    const cursor = this.lines.indexOf(this.line());
    this.lines.forEach(({ cells, wrapped }, index) => {
      const shown = Array.from(cells, (cell) => cell ?? " ");
      if (index === cursor)
        sides[0] +=
          shown.splice(0, this.column).join("") +
          " ".repeat(Math.max(0, this.column - cells.length));
      sides[index < cursor ? 0 : 1] += shown.join("") + (wrapped ? "" : "\n");
    });
    return [sides[0], sides[1].trimEnd()];
  }

  private line(row = this.row): Line {
    while (this.lines.length <= this.top + row) this.lines.push({ cells: [], wrapped: false });
    return this.lines[this.top + row] as Line;
  }

  private put(character: string): void {
    if (character === "\r") this.column = 0;
    else if (character === "\n") this.feed();
    else if (character === "\b") this.move(this.row, this.column - 1);
    else if (character === "\t") this.move(this.row, this.column + 8 - (this.column % 8));
    else if (!/\p{Cc}/u.test(character)) {
      if (this.column >= this.columns) {
        this.line().wrapped = true;
        this.column = 0;
        this.feed();
      }
      this.line().cells[this.column++] = character;
    }
  }

  private feed(): void {
    this.line();
    if (this.row < this.rows - 1) this.row++;
    else if (this.top < SCROLLBACK) this.top++;
    else this.lines.shift();
  }

  private move(row: number, column: number): void {
    this.row = Math.max(0, Math.min(this.rows - 1, row));
    this.column = Math.max(0, Math.min(this.columns - 1, column));
  }

  /** Returns the length of the sequence that `text` begins with, if it has ended. */
  private escape(text: string): number | undefined {
    if (text && STRING_OPENERS.includes(text.charAt(0))) {
      // A title or a link ends at a bell, or at the next sequence.
      const ends = [text.indexOf("\x07"), text.indexOf("\x1b")].filter((end) => end >= 0);
      return ends.length ? Math.min(...ends) : undefined;
    }
    const [whole, parameters = "", command] = WHOLE.exec(text) ?? [];
    if (whole === undefined) return BEGUN.test(text) ? undefined : 0;
    if (!/[<-?]/.test(parameters))
      this.obey(command ?? `\x1b${whole}`, parameters.split(";").map(Number));
    return whole.length;
  }

  private obey(command: string, [first = 0, second = 0]: number[]): void {
    const { row, column } = this;
    const n = first || 1;
    const moves: Record<string, [number, number]> = {
      A: [row - n, column],
      B: [row + n, column],
      C: [row, column + n],
      D: [row, column - n],
      E: [row + n, 0],
      F: [row - n, 0],
      G: [row, n - 1],
      H: [n - 1, (second || 1) - 1],
      f: [n - 1, (second || 1) - 1],
      d: [n - 1, column],
      u: [this.saved.row, this.saved.column],
      "\x1b8": [this.saved.row, this.saved.column],
    };
    const to = moves[command];
    if (to) this.move(...to);
    else if (command === "s" || command === "\x1b7") this.saved = { row, column };
    else if (command === "K") this.eraseInLine(first);
    else if (command === "J") this.eraseInScreen(first);
    else if (command === "P") this.line().cells.splice(column, n);
    else if (command === "X") this.line().cells.fill(" ", column, column + n);
  }

  /** 0 erases after the cursor, 1 before it, and 2 both. */
  private eraseInLine(part: number, row = this.row): void {
    const line = this.line(row);
    if (part === 1) line.cells.fill(" ", 0, this.column + 1);
    else
      Object.assign(line, { cells: line.cells.slice(0, part ? 0 : this.column), wrapped: false });
  }

  private eraseInScreen(part: number): void {
    if (part > 2) return;
    this.eraseInLine(part);
    if (part !== 1) this.lines.length = this.top + this.row + 1;
    if (part !== 0) for (let row = 0; row < this.row; row++) this.eraseInLine(2, row);
  }
}
