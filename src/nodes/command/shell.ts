// What a shell script names: the words of its commands, the files that it writes, and the variables that it reads.
import { basename } from 'node:path';
import { type Command, forEachChild, parse, type SyntaxNode, type Word, type WordPart } from 'unbash';

export interface Mentions {
  /** Each may be a path that is read. A part that only running the script can tell is a `*`. */
  words: string[];
  /** The words that are handed to a shell as its script. */
  shellScripts: string[];
  written: string[];
  /** Where it goes with `cd`. */
  folders: string[];
  /** Where Python looks for modules. */
  searchPaths: string[];
  /** As in `python -m NAME`. */
  modules: string[];
  /** Code in another language: here-documents, and the likes of `python -c`. */
  code: string[];
  /** Those that it takes from its environment. */
  variables: string[];
}

type Variables = (name: string) => string | undefined;

const UNKNOWN = '\0';
const SHELLS = /^(sh|bash|dash|zsh|ksh|source|\.)$/;
const WRITES_ITS_ARGUMENTS = /^(tee|touch|mkdir|rm|rmdir)$/;
const PRINTS_ITS_ARGUMENTS = /^(echo|printf)$/;
/** Programs that read a file which their arguments do not name. */
const IMPLIED_FILES: Record<string, string> = { make: 'Makefile', npm: 'package.json' };

export function noMentions(): Mentions {
  const paths = { words: [], shellScripts: [], written: [], folders: [], searchPaths: [] };
  return { ...paths, modules: [], code: [], variables: [] };
}

/** Calls `visit` for a node and all that is in it, in the order of the text. */
export function visitAll(node: SyntaxNode, visit: (node: SyntaxNode) => void): void {
  visit(node);
  forEachChild(node, (child) => visitAll(child, visit));
}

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

/** For a program and its arguments, with or without a shell. */
export function noteCommand(words: readonly string[], found: Mentions, variables: Variables): void {
  const [program, rest] = [basename(words[0] ?? ''), words.slice(1)];
  if (program === 'cd' || program === 'pushd') found.folders.push(...rest.flatMap(asPattern));
  else if (WRITES_ITS_ARGUMENTS.test(program)) found.written.push(...rest.flatMap(asPattern));
  else if (PRINTS_ITS_ARGUMENTS.test(program))
    found.words.push(...rest.filter((word) => /^\S*\*\S*$/.test(word)).flatMap(asPattern));
  else {
    if (Object.hasOwn(IMPLIED_FILES, program)) found.words.push(IMPLIED_FILES[program]);
    // A program's bare name is looked for on the PATH.
    found.words.push(...words.filter((word, at) => at > 0 || word.includes('/')).flatMap(asPattern));
    for (const [at, word] of rest.entries()) {
      const [beforeThat = '', before] = [words[at - 1], words[at]];
      if (before === '-m') found.modules.push(word);
      else if (SHELLS.test(basename(before))) found.shellScripts.push(...asPattern(word));
      else if (SHELLS.test(basename(beforeThat)) && /^-\w*c$/.test(before))
        noteScript(word, found, variables);
      else if (/[\s(]/.test(word)) found.code.push(word);
      if (word.startsWith('PYTHONPATH=')) found.searchPaths.push(word.slice('PYTHONPATH='.length));
    }
  }
}

function wordsOf({ name, args }: Command, variables: Variables): string[] {
  const rest = args.flatMap((each) => (each.type === 'Word' ? textOf(each, variables) : []));
  return name ? [textOf(name, variables), ...rest] : [];
}

export function noteScript(script: string, found: Mentions, environment: Variables): void {
  const assigned = new Map<string, string | undefined>();
  const variables: Variables = (name) => (assigned.has(name) ? assigned.get(name) : environment(name));
  const noteWord = (word: Word): unknown => found.words.push(...asPattern(textOf(word, variables)));

  visitAll(parse(script), (node) => {
    const name = variableIn(node);
    if (name !== undefined && !assigned.has(name)) found.variables.push(name);
    if (node.type === 'Command') noteCommand(wordsOf(node, variables), found, variables);
    if (node.type === 'HereDoc') found.code.push(node.body.text);
    if (node.type === 'TestUnary') noteWord(node.operand);
    if (node.type === 'Redirect' && node.target) {
      if (node.operator === '<') noteWord(node.target);
      else found.written.push(...asPattern(textOf(node.target, variables)));
    }
    if (node.type === 'For') {
      node.wordlist?.forEach(noteWord);
      assigned.set(node.name.value, undefined);
    }
    if (node.type === 'Assignment' && node.value.type === 'Word') {
      // In `N=${N:-3}`, the right side still means the inherited one.
      visitAll(node.value, (part) => {
        if (variableIn(part) === node.name && !assigned.has(node.name)) found.variables.push(node.name);
      });
      const value = textOf(node.value, variables);
      if (node.name === 'PYTHONPATH') found.searchPaths.push(value.replaceAll(UNKNOWN, ''));
      else if (!node.name.endsWith('PATH') || !value.includes(':')) noteWord(node.value);
      assigned.set(node.name, value);
    }
  });
}
