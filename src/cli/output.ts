// What a command leaves behind: its exit status, and its stdout.
export const EXIT = { done: 0, failed: 1, mistake: 2, interrupted: 130 } as const;

export function printLine(line: string): void {
  process.stdout.write(`${line}\n`);
}

export function printJson(value: unknown): void {
  printLine(JSON.stringify(value, null, 2));
}
