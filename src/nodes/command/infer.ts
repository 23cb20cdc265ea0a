// The inputs of a command that are not listed: what `run` names, what its scripts import and name, and so on.

import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, extname, isAbsolute, join, relative, sep } from 'node:path';
import picomatch from 'picomatch';
import { unique } from '../../common/collections.ts';
import { isCredentialName } from '../../common/credentials.ts';
import type { PathLink } from '../../common/links.ts';
import { isWithin, lstatIfPresent, realPath } from '../../common/paths.ts';
import { matchesGlob, statIfPresent, walk } from '../../common/walk.ts';
import type { InferredPath } from '../../engine/node-type.ts';
import { projectFolder } from '../../engine/store/store.ts';
import {
  addedToPythonPath,
  nodeImports,
  pythonFiles,
  pythonImports,
  quotedPaths,
  variablesRead,
} from './imports.ts';
import { type Mentions, mentionsIn, UNKNOWN } from './shell.ts';

/** What is installed belongs to the machine, as the runtime does, and is in no key. */
const SYSTEM =
  /^\/(bin|sbin|lib\w*|usr|etc|dev|proc|sys|run|nix|System|Library)(\/|$)|\/s?bin\/[^/.]+(\.\d+)?$/;
const INSTALLED = /(^|\/)(node_modules|site-packages|\.?venv|\.conda|\.pixi|\.git)(\/|$)/;
/** These say where and on what a command runs, and differ from one login or job to the next. */
const MACHINE_VARIABLES =
  /^(HOME|PWD|OLDPWD|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|DISPLAY|TMP|TEMP|TMPDIR|_|VIRTUAL_ENV|NO_COLOR|(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|(PYTHON|NODE_|LD_LIBRARY_)?PATH|(PIPE|SLURM|XDG|CONDA|SSH)_\w+|\w+_(VISIBLE_DEVICES|NUM_THREADS|PROXY|proxy))$/;
const OUTPUT_NAME = /(^|[/._-])(logs?|cache|tmp|wandb|mlruns)(\.\w+)?$/i;
const LARGEST_SCRIPT = 2_000_000;

type Language = 'shell' | 'python' | 'node' | 'other';

/** A script's language is told by its name, or else by its first line. */
const LANGUAGES: [Language, name: RegExp, shebang: RegExp][] = [
  ['shell', /\.(sh|bash|zsh|mk)$|^Makefile$/, /^#!.*sh\b/],
  ['python', /\.py$/, /^#!.*python/],
  ['node', /\.[cm]?[jt]sx?$/, /^#!.*node/],
  ['other', /\.(r|jl|pl|rb|lua|gp|awk)$/i, /^#!/],
];

export interface Reader {
  /** A shell script, or a program and its arguments. */
  run: string | string[];
  /** Those that pipe sets for it. */
  variables: Record<string, string>;
  inputs: readonly PathLink[];
  outputs: readonly Pick<PathLink, 'absolute'>[];
  /** Other texts that it is given. */
  words?: readonly string[];
  folder: string;
  /** Whether some node writes a path, which then need not exist yet. */
  isWritten(path: string): boolean;
}

interface Script {
  language: Language;
  text: string;
}

function readScript(path: string, hint?: Language): Script | undefined {
  const named = LANGUAGES.find(([, pattern]) => pattern.test(basename(path)))?.[0] ?? hint;
  const stats = named || extname(path) === '' ? statIfPresent(path) : undefined;
  if (!stats?.isFile() || stats.size > LARGEST_SCRIPT) return undefined;
  const text = readFileSync(path, 'utf8');
  const language = named ?? LANGUAGES.find(([, , shebang]) => shebang.test(text))?.[0];
  return language && { language, text };
}

function isKnown(text: string): boolean {
  return text !== '' && !text.includes(UNKNOWN);
}

/** A word, and the paths within one such as `--config=a.yaml`, `a.csv,b.csv` or `@args.txt`. */
function partsOf(word: string): string[] {
  const parts = word.includes('\n') || word.includes('://') ? [] : unique([word, ...word.split(/[=,:@]/)]);
  return parts.filter((part) => isKnown(part) && part.length < 1024);
}

function splitGlob(text: string): { base: string; glob?: string } {
  // A regular expression, or a product, is no glob.
  const isGlob =
    /[*?]|\{.*,.*\}/.test(text) && /[./]/.test(text) && /\w/.test(text) && !/[\s()|^$\\]/.test(text);
  const { base, glob } = isGlob ? picomatch.scan(text) : { base: text, glob: '' };
  return glob ? { base, glob } : { base: text };
}

/** Not `resolve`, since the system follows a link before it goes up from it. */
function locate(text: string, from: string): string {
  const spelled = text.startsWith('~/') ? homedir() + text.slice(1) : text;
  const path = isAbsolute(spelled) ? spelled : from + sep + spelled;
  const lastUp = path.lastIndexOf('/..');
  if (lastUp < 0) return join(path, '.');
  return join(realPath(path.slice(0, lastUp)) + path.slice(lastUp), '.');
}

interface Place {
  real: string;
  glob?: string;
}

function covers({ real, glob }: Place, path: string): boolean {
  return isWithin(real, path) && (glob === undefined || matchesGlob(glob, relative(real, path)));
}

/** How a path was named. */
interface Naming {
  glob?: string;
  isQuoted?: boolean;
  isImport?: boolean;
  /** What it is run as, whatever its name. */
  language?: Language;
}

function npmScripts(folder: string): Record<string, string> {
  try {
    return JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).scripts ?? {};
  } catch {
    return {};
  }
}

/** Gives the paths that a command reads, and the names of the inherited variables that it reads. */
export function inferReads({ run, variables, inputs, outputs, words = [], folder, isWritten }: Reader) {
  const home = realPath(folder);
  const environment = (name: string): string | undefined => variables[name] ?? process.env[name];
  const listed: Place[] = inputs.map(({ absolute, glob }) => ({ real: realPath(absolute), glob }));
  const own = outputs.map(({ absolute }) => realPath(absolute));
  const found = new Map<string, InferredPath>();
  const [scanned, variableNames] = [new Set<string>(), new Set<string>()];
  // These grow as scripts are read, in the order in which the scripts would run.
  const workingFolders = [home];
  const pythonPath: string[] = [];
  const [written, mayWrite] = [new Set<string>(), new Set<string>()];

  function isInstalled(absolute: string, real: string): boolean {
    return INSTALLED.test(relative(home, real)) || (!isWithin(home, absolute) && SYSTEM.test(absolute));
  }

  /** A folder or a glob is too wide if it takes in the pipeline or an output, or if `inputs` says which part is read. */
  function isTooWide(place: Place): boolean {
    if (place.glob !== undefined) return place.real === sep || own.some((path) => covers(place, path));
    const parts = [home, homedir(), ...own, ...written, ...listed.map(({ real }) => real)];
    return place.real.split(sep).length <= 2 || parts.some((path) => covers(place, path));
  }

  /** Takes a path as an input, unless it cannot be one. If it is a script, what that names is taken too. */
  function add(absolute: string, naming: Naming): void {
    if (!isKnown(absolute) || !(lstatIfPresent(absolute) || isWritten(absolute))) return;
    const { glob, isQuoted, isImport } = naming;
    const [real, stats] = [realPath(absolute), statIfPresent(absolute)];
    const isDevice = stats && !stats.isFile() && !stats.isDirectory();
    const isOutput = own.some((path) => isWithin(path, real)) || written.has(join(real, glob ?? ''));
    if (isDevice || isOutput || isInstalled(absolute, real) || (isImport && stats?.isDirectory())) return;
    if (!stats?.isFile() && isTooWide({ real, glob })) return;

    const script = glob === undefined && !scanned.has(real) ? readScript(real, naming.language) : undefined;
    const text = [relative(home, absolute), glob].filter(Boolean).join('/');
    const isListed = listed.some((each) => covers(each, real) || (each.real === real && each.glob === glob));
    if (!isListed && !found.has(text)) {
      const link = { $link: 'path', access: 'search', text, relative: text, absolute, glob } as const;
      const isScript = !!script || scanned.has(real);
      const looksWritten = mayWrite.has(join(real, glob ?? '')) || (!isScript && OUTPUT_NAME.test(text));
      found.set(text, { ...link, isQuoted, isScript, looksWritten });
    }
    if (script) scanScript(real, script, naming);
    if (glob === undefined || !LANGUAGES.some(([, pattern]) => pattern.test(glob))) return;
    for (const { name } of walk(absolute, { glob })) add(join(absolute, name), {});
  }

  /** A word may name a path from any of these folders. */
  function addWord(word: string, folders: readonly string[], naming: Naming): void {
    for (const part of partsOf(word)) {
      for (const from of isAbsolute(part) ? [home] : folders) {
        const { base, glob } = lstatIfPresent(locate(part, from)) ? { base: part } : splitGlob(part);
        add(locate(base, from), { ...naming, glob });
      }
    }
  }

  /** A project's own package is often installed as editable, from its root or from `src`. */
  function searchPath(): string[] {
    const roots = [...workingFolders, projectFolder(home)];
    return unique([...pythonPath, ...roots, ...roots.map((root) => join(root, 'src'))]);
  }

  function scanCode(text: string, languages: readonly Language[], from: string, isQuoted: boolean): void {
    for (const name of variablesRead(text)) variableNames.add(name);
    if (languages.includes('python')) pythonPath.push(...addedToPythonPath(text, from, home));
    const imports = [
      ...(languages.includes('python') ? pythonImports(text, from, searchPath()) : []),
      ...(languages.includes('node') ? nodeImports(text, from) : []),
    ];
    for (const path of unique(imports)) add(path, { isImport: true });
    for (const path of unique(quotedPaths(text)))
      addWord(path, unique([...workingFolders, from]), { isQuoted });
  }

  function scanScript(path: string, { language, text }: Script, { isImport }: Naming): void {
    scanned.add(path);
    // Python looks for modules beside the script that it was started with.
    if (!isImport) pythonPath.push(dirname(path));
    if (language === 'shell') follow(mentionsIn(text, environment), dirname(path));
    else scanCode(text, [language], dirname(path), true);
  }

  function follow(mentions: Mentions, from: string): void {
    for (const each of mentions.folders) workingFolders.push(locate(each, workingFolders.at(-1) as string));
    const folders = unique([...workingFolders, from]);
    const everywhere = (text: string): string[] => folders.map((each) => locate(text, each));
    for (const path of mentions.written.flatMap(everywhere)) written.add(realPath(path));
    for (const path of mentions.mayWrite.flatMap(everywhere)) mayWrite.add(realPath(path));
    const lists = [...mentions.searchPaths, environment('PYTHONPATH') ?? ''];
    pythonPath.push(...lists.flatMap((list) => list.split(':').filter(isKnown)).flatMap(everywhere));
    for (const name of mentions.variables) variableNames.add(name);

    for (const word of mentions.shellScripts) addWord(word, folders, { language: 'shell' });
    for (const word of unique(mentions.words)) addWord(word, folders, {});
    for (const path of mentions.modules.flatMap((module) => pythonFiles(`${module}.__main__`, searchPath())))
      add(path, { isImport: true });
    for (const text of mentions.code)
      for (const each of folders) scanCode(text, ['python', 'node'], each, false);
    for (const name of mentions.npmScripts) {
      const root = projectFolder(workingFolders.at(-1) as string);
      const script = npmScripts(root)[name];
      if (typeof script !== 'string' || scanned.has(`npm ${name}`)) continue;
      scanned.add(`npm ${name}`);
      add(join(root, 'package.json'), {});
      follow(mentionsIn(script, environment), root);
    }
  }

  const mentions = mentionsIn(run, environment);
  for (const [name, value] of Object.entries(variables))
    if (!/^PIPE_|^PYTHONPATH$/.test(name)) mentions.words.push(value);
  mentions.words.push(...words);
  follow(mentions, home);
  for (const { absolute, glob, download } of inputs) if (glob === undefined && !download) add(absolute, {});

  const isInherited = (name: string): boolean =>
    !Object.hasOwn(variables, name) && !MACHINE_VARIABLES.test(name) && !isCredentialName(name);
  return { paths: [...found.values()], variables: [...variableNames].filter(isInherited).sort() };
}
