// Places in a user's text, and errors that point at them.
import { maskSource } from './credentials.ts';
import { type OptionPath, UserError } from './errors.ts';

export interface Source {
  /** As shown to the user: a file's path, or a flag such as `--set`. */
  name: string;
  text: string;
  /** What the paths in this text are relative to. */
  folder: string;
}

export interface Span {
  source: Source;
  start: number;
  end: number;
}

export interface Problem {
  message: string;
  span: Span;
}

const MOST_SHOWN = 10;
const WIDEST_EXCERPT = 140;

function lineStartOf({ source, start }: Span): number {
  return start === 0 ? 0 : source.text.lastIndexOf('\n', start - 1) + 1;
}

function lineNumberOf({ source, start }: Span): number {
  return source.text.slice(0, start).split('\n').length;
}

export function lineOf(span: Span): string {
  return span.source.text.slice(lineStartOf(span)).split('\n', 1)[0];
}

/** The same place in a text that has only its line, and no credential. It can be stored. */
export function excerptOf(span: Span): Span {
  const lead = '\n'.repeat(lineNumberOf(span) - 1);
  const shift = lead.length - lineStartOf(span);
  const source = { ...span.source, text: lead + maskSource(lineOf(span)) };
  return { source, start: span.start + shift, end: span.end + shift };
}

/** `file:line:col` */
export function positionOf(span: Span): string {
  return `${span.source.name}:${lineNumberOf(span)}:${span.start - lineStartOf(span) + 1}`;
}

function renderProblem({ message, span }: Problem): string {
  const column = span.start - lineStartOf(span);
  const from = column > WIDEST_EXCERPT - 20 ? column - WIDEST_EXCERPT / 2 : 0;
  const line = maskSource(lineOf(span))
    .slice(from, from + WIDEST_EXCERPT)
    .replaceAll('\t', ' ');
  const width = Math.max(1, Math.min(span.end - span.start, line.length - (column - from)));
  const number = String(lineNumberOf(span));
  const underline = `${' '.repeat(number.length)} | ${' '.repeat(column - from)}${'^'.repeat(width)}`;
  return `${positionOf(span)}: ${message}\n  ${number} | ${line}\n  ${underline}`;
}

export class SourceError extends UserError {
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    // The copies of a swept node all make the same mistake.
    const distinct = new Map(
      problems.map((each) => [`${each.span.source.name} ${each.span.start} ${each.message}`, each]),
    );
    const shown = [...distinct.values()].slice(0, MOST_SHOWN).map(renderProblem);
    if (distinct.size > MOST_SHOWN) shown.push(`There are ${distinct.size - MOST_SHOWN} more problems.`);
    super(shown.join('\n\n'));
    this.problems = problems;
  }
}

export function problemAt(span: Span, message: string): SourceError {
  return new SourceError([{ span, message }]);
}

type Locate = (option: OptionPath) => Span;

/** Points a UserError at the text of its option. Other errors pass unchanged. */
export function withSpan(error: unknown, locate: Locate): unknown {
  if (!(error instanceof UserError) || error instanceof SourceError) return error;
  return problemAt(locate(error.option ?? []), error.message);
}

/** Runs `action`, and points any UserError that it throws at the text of its option. */
export function pointingAt<T>(locate: Locate, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw withSpan(error, locate);
  }
}

/** Like `map`, but reports the problems of all items together. */
export function mapAll<In, Out>(items: Iterable<In>, transform: (item: In) => Out): Out[] {
  const problems: Problem[] = [];
  const results: Out[] = [];
  for (const item of items) {
    try {
      results.push(transform(item));
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      for (const problem of error.problems) problems.push(problem);
    }
  }
  if (problems.length > 0) throw new SourceError(problems);
  return results;
}
