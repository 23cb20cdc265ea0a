// What a shell script names: the words of its commands, the files that it writes, and the variables that it reads.
import { basename } from 'node:path';
import { type Command, forEachChild, parse, type SyntaxNode, type Word, type WordPart } from 'unbash';

export interface Mentions {
  /** Each may be a path that is read. A part that only running the script can tell is a `*`. */
  words: string[];
  /** The words that are handed to a shell as its script. */
  shellScripts: string[];
  /** It surely writes these, whatever they held before. */
  written: string[];
  /** It may write these, as under a condition, with `mkdir`, or after `--output`. */
  mayWrite: string[];
  /** Where it goes with `cd`. */
  folders: string[];
  /** Where Python looks for modules. */
  searchPaths: string[];
  /** As in `python -m NAME`. */
  modules: string[];
  /** The arguments of `npm`, which may name scripts in package.json. */
  npmScripts: string[];
  /** Code in another language: here-documents, and the likes of `python -c`. */
  code: string[];
  /** Those that it takes from its environment. */
  variables: string[];
}

type Variables = (name: string) => string | undefined;

/** A loop's body is read once for each of its words, up to this many times. */
const MOST_ROUNDS = 100;
/** Stands for text that is known only when the command runs. No path can hold it. */
export const UNKNOWN = '\0';
const SHELLS = /^(sh|bash|dash|zsh|ksh|source|\.)$/;
const CHANGES_ITS_ARGUMENTS = /^(tee|touch|mkdir|rm|rmdir)$/;
const PRINTS_ITS_ARGUMENTS = /^(echo|printf)$/;
const WRITES_ITS_LAST_ARGUMENT = /^(cp|mv|rsync|install|ln)$/;
const OUTPUT_FLAG =
  /^-o$|(^|[._-])(out|output|log|logging|save|dest|cache|tmp|work)([_-]?(dir|file|path|to))?$/i;

function variableIn(node: SyntaxNode): string | undefined {
  if (node.type === 'SimpleExpansion') return node.text.slice(1);
  return node.type === 'ParameterExpansion' ? node.parameter : undefined;
}

function textOf(word: Word | WordPart, variables: Variables): string {
  const name = variableIn(word);
  if (name !== undefined) {
    const operation = word.type === 'ParameterExpansion' ? word.operation : undefined;
    if (!operation) return variables(name) ?? UNKNOWN;
    return operation.type === 'Default' ? (variables(name) ?? textOf(operation.operand, variables)) : UNKNOWN;
  }
  if (word.type === 'BraceExpansion' || word.type === 'Glob') return word.text;
  if ('parts' in word && word.parts) return word.parts.map((part) => textOf(part, variables)).join('');
  return 'value' in word ? word.value : UNKNOWN;
}

/** `"$(dirname "$0")/lib.sh"` is looked for as `lib.sh`, and `data/$name.csv` as `data/*.csv`. */
function asPattern(text: string): string[] {
  const known = text.replace(/^\0\//, '');
  return known.startsWith(UNKNOWN) ? [] : [known.replaceAll(/\0+/g, '*')];
}

/** `make` and `npm run` read files that their arguments do not name. */
function noteImplied(program: string, rest: readonly string[], found: Mentions): void {
  if (program === 'npm') found.npmScripts.push(...rest);
  if (program !== 'make') return;
  const folder = rest.includes('-C') ? rest[rest.indexOf('-C') + 1] : '.';
  found.folders.push(...(folder === '.' ? [] : asPattern(folder ?? '.')));
  found.words.push(`${folder}/Makefile`);
}

/** For a program and its arguments, with or without a shell. */
function noteCommand(words: readonly string[], found: Mentions, variables: Variables): void {
  const [program, rest] = [basename(words[0] ?? ''), words.slice(1)];
  if (program === 'cd' || program === 'pushd') return void found.folders.push(...rest.flatMap(asPattern));
  if (CHANGES_ITS_ARGUMENTS.test(program)) return void found.mayWrite.push(...rest.flatMap(asPattern));
  if (PRINTS_ITS_ARGUMENTS.test(program))
    return void found.words.push(...rest.filter((word) => /^\S*\*\S*$/.test(word)).flatMap(asPattern));

  noteImplied(program, rest, found);
  if (WRITES_ITS_LAST_ARGUMENT.test(program)) found.mayWrite.push(...rest.slice(-1).flatMap(asPattern));
  // A program's bare name is looked for on the PATH.
  found.words.push(...words.filter((word, at) => at > 0 || word.includes('/')).flatMap(asPattern));
  for (const [at, word] of rest.entries()) {
    const [beforeThat = '', before] = [words[at - 1], words[at]];
    const [name, value] = word.split(/=(.*)/s);
    if (before.startsWith('-') && OUTPUT_FLAG.test(before)) found.mayWrite.push(...asPattern(word));
    if (value && OUTPUT_FLAG.test(name)) found.mayWrite.push(...asPattern(value));
    if (name === 'PYTHONPATH' && value) found.searchPaths.push(value);
    if (/^-[a-zA-Z]*m$/.test(before)) found.modules.push(word);
    else if (SHELLS.test(basename(before))) found.shellScripts.push(...asPattern(word));
    else if (SHELLS.test(basename(beforeThat)) && /^-\w*c$/.test(before)) noteScript(word, found, variables);
    else if (/[\s(]/.test(word)) found.code.push(word);
  }
}

function wordsOf({ name, args }: Command, variables: Variables): string[] {
  const rest = args.flatMap((each) => (each.type === 'Word' ? textOf(each, variables) : []));
  return name ? [textOf(name, variables), ...rest] : [];
}

function noteScript(script: string, found: Mentions, environment: Variables): void {
  const assigned = new Map<string, string | undefined>();
  const variables: Variables = (name) => (assigned.has(name) ? assigned.get(name) : environment(name));
  const noteWord = (word: Word): unknown => found.words.push(...asPattern(textOf(word, variables)));

  function noteAssignment(name: string, word: Word): void {
    const value = textOf(word, variables);
    if (name === 'PYTHONPATH') found.searchPaths.push(value.replaceAll(UNKNOWN, ''));
    else if (!name.endsWith('PATH') || !value.includes(':')) noteWord(word);
    assigned.set(name, value);
  }

  function visit(node: SyntaxNode, isConditional: boolean, loops: number): void {
    if (node.type === 'For') {
      const words = node.wordlist ?? [];
      for (const word of words) visit(word, isConditional, loops);
      words.forEach(noteWord);
      const isShort = words.length > 0 && words.length * loops <= MOST_ROUNDS;
      const values = isShort ? words.map((word) => textOf(word, variables)) : [undefined];
      for (const value of values) {
        assigned.set(node.name.value, value);
        visit(node.body, isConditional, loops * values.length);
      }
      return;
    }
    const branches =
      ['If', 'Case', 'While'].includes(node.type) || (node.type === 'AndOr' && node.operators.includes('||'));
    // The parts come first: in `N=${N:-3}`, the right side still means the inherited one.
    forEachChild(node, (child) => visit(child, isConditional || branches, loops));

    const name = variableIn(node);
    if (name !== undefined && !assigned.has(name)) found.variables.push(name);
    if (node.type === 'Command') noteCommand(wordsOf(node, variables), found, variables);
    if (node.type === 'HereDoc') found.code.push(node.body.text);
    if (node.type === 'TestUnary') noteWord(node.operand);
    if (node.type === 'Assignment' && node.value.type === 'Word') noteAssignment(node.name, node.value);
    if (node.type !== 'Redirect' || !node.target) return;
    if (node.operator === '<') noteWord(node.target);
    else found[isConditional ? 'mayWrite' : 'written'].push(...asPattern(textOf(node.target, variables)));
  }

  visit(parse(script), false, 1);
}

/** Of a shell script, or of a program and its arguments. */
export function mentionsIn(run: string | readonly string[], environment: Variables): Mentions {
  const paths = { words: [], shellScripts: [], written: [], mayWrite: [], folders: [], searchPaths: [] };
  const found = { ...paths, modules: [], npmScripts: [], code: [], variables: [] };
  if (typeof run === 'string') noteScript(run, found, environment);
  else noteCommand(run, found, environment);
  return found;
}
