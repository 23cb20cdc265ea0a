// The inputs of a command that are not listed: what `run` names, what its scripts import and name, and so on.
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, extname, isAbsolute, join, relative, sep } from 'node:path';
import picomatch from 'picomatch';
import { unique } from '../../common/collections.ts';
import { isCredentialName } from '../../common/credentials.ts';
import type { PathLink } from '../../common/links.ts';
import { isWithin, lstatIfPresent, realPath } from '../../common/paths.ts';
import { matchesGlob, statIfPresent } from '../../common/walk.ts';
import type { InferredPath } from '../../engine/node-type.ts';
import {
  addedToPythonPath,
  nodeImports,
  pythonFiles,
  pythonImports,
  quotedPaths,
  variablesRead,
} from './imports.ts';
import { type Mentions, noMentions, noteCommand, noteScript } from './shell.ts';

/** What is installed belongs to the machine, as the runtime does, and is in no key. */
const SYSTEM =
  /^\/(bin|sbin|lib\w*|usr|etc|dev|proc|sys|run|nix|System|Library)(\/|$)|\/s?bin\/[^/.]+(\.\d+)?$/;
const INSTALLED = /(^|\/)(node_modules|site-packages|\.?venv|\.conda|\.pixi|\.git)(\/|$)/;
/** These say where and on what a command runs, and differ from one login or job to the next. */
const MACHINE_VARIABLES =
  /^(HOME|PWD|OLDPWD|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|DISPLAY|TMP|TEMP|TMPDIR|_|VIRTUAL_ENV|NO_COLOR|(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|(PYTHON|NODE_|LD_LIBRARY_)?PATH|(PIPE|SLURM|XDG|CONDA|SSH)_\w+|\w+_(VISIBLE_DEVICES|NUM_THREADS|PROXY|proxy))$/;
const LARGEST_SCRIPT = 2_000_000;

type Language = 'shell' | 'python' | 'node' | 'other';

const LANGUAGES: [Language, RegExp][] = [
  ['shell', /\.(sh|bash|zsh|mk)$|^Makefile$/],
  ['python', /\.py$/],
  ['node', /\.[cm]?[jt]sx?$/],
  ['other', /\.(r|jl|pl|rb|lua|gp|awk)$/i],
];
const INTERPRETERS: [Language, RegExp][] = [
  ['shell', /^#!.*sh\b/],
  ['python', /^#!.*python/],
  ['node', /^#!.*node/],
  ['other', /^#!/],
];

export interface Invocation {
  run: { script: string } | { words: string[] };
  /** Those that pipe sets for it. */
  variables: Record<string, string>;
  inputs: readonly PathLink[];
  outputs: readonly PathLink[];
  folder: string;
  /** Whether some node writes a path, which then need not exist yet. */
  isWritten(path: string): boolean;
}

export interface Reads {
  paths: InferredPath[];
  /** The names of the inherited variables that it reads. */
  variables: string[];
}

function readScript(path: string, hint?: Language): { language: Language; text: string } | undefined {
  const named = LANGUAGES.find(([, pattern]) => pattern.test(basename(path)))?.[0] ?? hint;
  const stats = named || extname(path) === '' ? statIfPresent(path) : undefined;
  if (!stats?.isFile() || stats.size > LARGEST_SCRIPT) return undefined;
  const text = readFileSync(path, 'utf8');
  const language = named ?? INTERPRETERS.find(([, pattern]) => pattern.test(text))?.[0];
  return language && { language, text };
}

/** A word, and the paths within one such as `--config=a.yaml`, `a.csv,b.csv` or `@args.txt`. */
function partsOf(word: string): string[] {
  const parts = word.includes('\n') || word.includes('://') ? [] : unique([word, ...word.split(/[=,:@]/)]);
  return parts.filter((part) => part !== '' && part.length < 1024);
}

function splitGlob(text: string): { base: string; glob?: string } {
  // A regular expression, or a product, is no glob.
  const isGlob =
    /[*?]|\{.*,.*\}/.test(text) && /[./]/.test(text) && /\w/.test(text) && !/[\s()|^$\\]/.test(text);
  const { base, glob } = isGlob ? picomatch.scan(text) : { base: text, glob: '' };
  return glob ? { base, glob } : { base: text };
}

export function inferReads({ run, variables, inputs, outputs, folder, isWritten }: Invocation): Reads {
  const home = realPath(folder);
  const environment = (name: string): string | undefined => variables[name] ?? process.env[name];
  const listed = inputs.map(({ absolute, glob }) => ({ real: realPath(absolute), glob }));
  const own = outputs.map(({ absolute }) => realPath(absolute));
  const found = new Map<string, InferredPath>();
  const [scanned, variableNames] = [new Set<string>(), new Set<string>()];
  const workingFolders = [home];
  const searchPath = [home, join(home, 'src')];
  const written: string[] = [];

  /** Not `resolve`, since the system follows a link before it goes up from it. */
  function locate(text: string, from: string): string {
    const path = text.startsWith('~/')
      ? homedir() + text.slice(1)
      : isAbsolute(text)
        ? text
        : from + sep + text;
    const goesUp = path.lastIndexOf('/..') + '/..'.length;
    return goesUp > 2 ? join(realPath(path.slice(0, goesUp)) + path.slice(goesUp), '.') : join(path, '.');
  }

  function isListed(real: string): boolean {
    return listed.some(
      (each) =>
        isWithin(each.real, real) &&
        (each.glob === undefined || matchesGlob(each.glob, relative(each.real, real))),
    );
  }

  /** A folder counts whole, unless the pipeline says which part of it is read or written, or it holds far more. */
  function isWholeFolder(real: string): boolean {
    const parts = [home, homedir(), ...own, ...written, ...listed.map((each) => each.real)];
    return real.split(sep).length > 2 && !parts.some((part) => isWithin(real, part));
  }

  function add(
    absolute: string,
    how: { glob?: string; isQuoted?: boolean; filesOnly?: boolean; hint?: Language },
  ): void {
    const { glob, isQuoted } = how;
    if (!lstatIfPresent(absolute) && !isWritten(absolute)) return;
    const [real, stats] = [realPath(absolute), statIfPresent(absolute)];
    const name = relative(home, absolute);
    const isInstalled =
      INSTALLED.test(relative(home, real)) || (!isWithin(home, absolute) && SYSTEM.test(absolute));
    if (isInstalled || (stats && !stats.isFile() && !stats.isDirectory())) return;
    if (own.some((output) => isWithin(output, real)) || written.includes(join(real, glob ?? ''))) return;
    if (
      glob === undefined
        ? !stats?.isFile() && (!isWholeFolder(real) || (stats && how.filesOnly))
        : real === sep
    )
      return;
    const script = glob === undefined && !scanned.has(real) ? readScript(real, how.hint) : undefined;
    const text = [name, glob].filter(Boolean).join('/');
    const isCovered = isListed(real) || listed.some((each) => each.real === real && each.glob === glob);
    if (!isCovered && !found.has(text)) {
      const link = { $link: 'path', access: 'search', text, relative: text, absolute, glob } as const;
      found.set(text, { ...link, isQuoted, isScript: !!script || scanned.has(real) });
    }
    if (script) scan(real, script.language, script.text);
  }

  function addWord(
    word: string,
    folders: readonly string[],
    how: { isQuoted?: boolean; hint?: Language },
  ): void {
    for (const part of partsOf(word)) {
      for (const from of isAbsolute(part) ? [home] : folders) {
        const { base, glob } = lstatIfPresent(locate(part, from)) ? { base: part } : splitGlob(part);
        add(locate(base, from), { ...how, glob });
      }
    }
  }

  function scanCode(text: string, languages: readonly Language[], from: string, isQuoted: boolean): void {
    for (const name of variablesRead(text)) variableNames.add(name);
    if (languages.includes('python')) searchPath.push(...addedToPythonPath(text, from, home));
    const imports = [
      ...(languages.includes('python') ? pythonImports(text, from, unique(searchPath)) : []),
      ...(languages.includes('node') ? nodeImports(text, from) : []),
    ];
    for (const path of unique(imports)) add(path, { filesOnly: true });
    for (const path of unique(quotedPaths(text)))
      addWord(path, unique([...workingFolders, from]), { isQuoted });
  }

  function follow(mentions: Mentions, from: string): void {
    for (const each of mentions.folders) workingFolders.push(locate(each, workingFolders.at(-1) as string));
    const folders = unique([...workingFolders, from]);
    const everywhere = (text: string): string[] => folders.map((each) => locate(text, each));
    written.push(...mentions.written.flatMap(everywhere).map(realPath));
    const paths = [...mentions.searchPaths, environment('PYTHONPATH') ?? ''].flatMap((list) =>
      list.split(':'),
    );
    searchPath.push(...workingFolders, ...paths.filter(Boolean).flatMap(everywhere));
    for (const name of mentions.variables) variableNames.add(name);
    for (const word of mentions.shellScripts) addWord(word, folders, { hint: 'shell' });
    for (const word of unique(mentions.words)) addWord(word, folders, {});
    for (const module of mentions.modules)
      for (const path of pythonFiles(`${module}.__main__`, unique(searchPath)))
        add(path, { filesOnly: true });
    for (const text of mentions.code)
      for (const each of unique(workingFolders)) scanCode(text, ['python', 'node'], each, false);
  }

  function scan(path: string, language: Language, text: string): void {
    scanned.add(path);
    if (language !== 'shell') {
      // Python looks beside the script that it was started with.
      if (!statIfPresent(join(dirname(path), '__init__.py')) || scanned.size === 1)
        searchPath.push(dirname(path));
      scanCode(text, [language], dirname(path), true);
      return;
    }
    const mentions = noMentions();
    noteScript(text, mentions, environment);
    follow(mentions, dirname(path));
  }

  const mentions = noMentions();
  if ('script' in run) noteScript(run.script, mentions, environment);
  else noteCommand(run.words, mentions, environment);
  mentions.words.push(
    ...Object.entries(variables).flatMap(([name, value]) => (/^PIPE_|PYTHONPATH$/.test(name) ? [] : value)),
  );
  follow(mentions, home);
  for (const { absolute, glob, download } of inputs)
    if (glob === undefined && !download) add(absolute, { filesOnly: true });

  const isInherited = (name: string): boolean =>
    !Object.hasOwn(variables, name) && !MACHINE_VARIABLES.test(name) && !isCredentialName(name);
  return { paths: [...found.values()], variables: [...variableNames].filter(isInherited).sort() };
}
