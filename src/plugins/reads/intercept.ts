// Hears of each way in which JavaScript reaches outside its process, before it happens. Who asked is not known here.
import { createRequire, syncBuiltinESMExports } from 'node:module';
import { basename, isAbsolute, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isPlainObject } from '../../common/identity.ts';
import {
  type Access,
  before,
  type Call,
  type Hear,
  type Holder,
  listen,
  tell,
  trap,
  type Writing,
  wrap,
} from './access.ts';
import type { Source } from './recorded.ts';

const DEEPEST_ARGUMENT = 5;

const builtIn = createRequire(import.meta.url);
const fs: typeof import('node:fs') = builtIn('node:fs');

let isInstalled = false;
let areAddonsIntercepted = false;

function at(kind: Source['kind'] | Writing, path: unknown): Access[] {
  if (path instanceof URL) return path.protocol === 'file:' ? at(kind, fileURLToPath(path)) : [];
  // Anything else is a file that is open already.
  if (typeof path !== 'string' && !Buffer.isBuffer(path)) return [];
  return [{ kind, name: resolve(String(path)) }];
}

function opening(path: unknown, flags: unknown): Access[] {
  const { O_WRONLY, O_RDWR, O_TRUNC } = fs.constants;
  const [writes, reads, empties] =
    typeof flags === 'number'
      ? [flags & (O_WRONLY | O_RDWR), !(flags & O_WRONLY), flags & O_TRUNC]
      : [/[wa+]/, /[r+]/, /w/].map((pattern) => pattern.test(typeof flags === 'string' ? flags : 'r'));
  if (empties) return at('create', path);
  return [...(writes ? at('change', path) : []), ...(reads ? at('content', path) : [])];
}

const listing = (path: unknown, options: unknown): Access[] =>
  at(Object(options).recursive ? 'tree' : 'names', path);
const entry = (path: unknown): Access[] => at('entry', path);
const change = (path: unknown): Access[] => at('change', path);
const content = (path: unknown): Access[] => at('content', path);
const copy = (from: unknown, to: unknown): Access[] => [...content(from), ...at('create', to)];
/** A pattern may match anything below the folder where it starts. */
const matching = (patterns: unknown, options: unknown): Access[] =>
  [patterns].flat().flatMap((pattern) => {
    const start = String(pattern).replace(/[^/]*[*?[{(].*/, '');
    return at('tree', resolve(String(Object(options).cwd ?? '.'), start));
  });

const FILE_CALLS: Record<string, (...words: unknown[]) => Access[]> = {
  ...{ readFile: content, openAsBlob: content, createReadStream: content, open: opening },
  ...{ readdir: listing, opendir: listing, glob: matching },
  ...{ exists: entry, access: entry, stat: entry, lstat: entry, readlink: entry, realpath: entry },
  ...{ appendFile: change, truncate: change, chmod: change, mkdir: change },
  ...{ rm: change, rmdir: change, unlink: change },
  ...{ copyFile: copy, cp: copy, link: copy, symlink: copy },
  rename: (from, to) => [...change(from), ...copy(from, to)],
  writeFile: (path, _, options) => opening(path, Object(options).flag ?? 'w'),
  createWriteStream: (path, options) => opening(path, Object(options).flags ?? 'w'),
};

function interceptFiles(): void {
  for (const [name, describe] of Object.entries(FILE_CALLS)) {
    before(fs, name, describe);
    before(fs, `${name}Sync`, describe);
    before(fs.promises, name, describe);
  }
  // The name of a temporary folder is known only once it is made.
  for (const [holder, name] of [
    [fs, 'mkdtemp'],
    [fs, 'mkdtempSync'],
    [fs.promises, 'mkdtemp'],
  ] as const)
    wrap(holder, name, (call, words) => {
      const last = words.at(-1);
      if (typeof last === 'function')
        return call(...words.slice(0, -1), (error: unknown, path: unknown) => last(error, made(path)));
      const result = call(...words);
      return result instanceof Promise ? result.then(made) : made(result);
    });
}

function made(path: unknown): unknown {
  tell(() => at('temporary', path));
  return path;
}

/** An argument may be any text, also one that cannot be a name. */
function isFile(path: string): boolean {
  return fs.existsSync(path) && fs.statSync(path).isFile();
}

function program(file: unknown, given: unknown, options: unknown): Access[] {
  const { cwd, shell } = Object(options);
  const all = [file, ...(Array.isArray(given) ? given : [])].map(String);
  const isShell = shell || (/sh$/.test(all[0]) && all[1] === '-c');
  const line = all.slice(shell ? 0 : 2).join(' ');
  const [name = '', ...words] = isShell ? (line.match(/[^\s"';|&<>()]+/g) ?? []) : all;
  const folder = cwd instanceof URL ? fileURLToPath(cwd) : (cwd ?? '.');
  const paths = [
    ...(name.includes('/') && !isAbsolute(name) ? [name] : []),
    ...words.map((word) => word.replace(/^-[^=]*=/, '')),
  ];
  return [
    {
      kind: 'program',
      name: basename(name),
      files: paths.map((word) => resolve(folder, word)).filter(isFile),
    },
  ];
}

function interceptPrograms(): void {
  const children: typeof import('node:child_process') = builtIn('node:child_process');
  // Every child that is not waited for starts here.
  before(children.ChildProcess.prototype, 'spawn', (options) => {
    const { file, args = [], cwd } = Object(options);
    return program(file, args.slice(1), { cwd });
  });
  for (const name of ['spawnSync', 'execFileSync'])
    before(children, name, (file, words, options) =>
      program(file, words, Array.isArray(words) ? options : words),
    );
  before(children, 'execSync', (line, options) => program(line, [], { ...Object(options), shell: true }));
  const threads = builtIn('node:worker_threads');
  threads.Worker = new Proxy(threads.Worker, {
    construct: trap((target, words, newTarget) => {
      tell(() => [
        {
          kind: 'program',
          name: 'Worker',
          files: content(words[0])
            .map(({ name }) => name)
            .filter(isFile),
        },
      ]);
      return Reflect.construct(target, words, newTarget);
    }),
  });
}

function filesNamedIn(value: unknown, depth = DEEPEST_ARGUMENT): Access[] {
  if (typeof value === 'string') return /[./]/.test(value) && isFile(value) ? content(value) : [];
  const isWorthALook =
    depth > 0 && (isPlainObject(value) || (Array.isArray(value) && typeof value[0] !== 'number'));
  return isWorthALook ? Object.values(value).flatMap((item) => filesNamedIn(item, depth - 1)) : [];
}

/** A native function or class. The methods of such a class cannot be replaced, so each object gets its own. */
function namingFiles(native: Call): Call {
  const hearOf = (words: unknown[]): void => tell(() => filesNamedIn(words));
  const wrapped: Call = new Proxy(native, {
    apply: trap((target, self, words) => {
      hearOf(words);
      return Reflect.apply(target, self, words);
    }),
    construct: trap((target, words, newTarget) => {
      hearOf(words);
      const made = Reflect.construct(target, words, newTarget === wrapped ? target : newTarget);
      for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(target.prototype)))
        if (name !== 'constructor' && typeof value === 'function' && made[name] === value)
          Reflect.defineProperty(made, name, {
            value: namingFiles(value),
            writable: true,
            configurable: true,
          });
      return made;
    }),
  });
  return wrapped;
}

/** Native code opens files without Node. It is taken to read each file that it is given the name of. */
export function interceptAddons(): void {
  if (areAddonsIntercepted) return;
  areAddonsIntercepted = true;
  wrap(process, 'dlopen', (call, words) => {
    call(...words);
    const { exports } = words[0] as { exports: Holder };
    // pipe calls libtensorflow and MPI through koffi, whose functions must stay as they are.
    if (/[/\\]koffi/.test(String(words[1]))) return;
    for (const [name, value] of Object.entries(exports))
      if (typeof value === 'function') Reflect.set(exports, name, namingFiles(value as Call));
  });
}

function interceptNetwork(): void {
  before(globalThis, 'fetch', (request) => {
    const url = String(Object(request).url ?? request);
    const name = URL.canParse(url) ? new URL(url).hostname : '';
    return name ? [{ kind: 'host', name }] : [];
  });
  before(builtIn('node:net').Socket.prototype, 'connect', (...words) => {
    const [first, second] = words.flat();
    const { host, path } = Object(first);
    const name = [path, host, second, first].find((each) => typeof each === 'string');
    return [{ kind: 'host', name: name ?? 'localhost' }];
  });
}

function drawn<Value>(name: 'random' | 'clock', value: Value): Value {
  tell(() => [{ kind: 'draw', name, value }]);
  return value;
}

const random = (call: Call, words: unknown[]): unknown => drawn('random', call(...words));

function interceptCrypto(): void {
  const crypto = builtIn('node:crypto');
  for (const name of ['randomBytes', 'randomInt', 'randomUUID', 'randomFill', 'randomFillSync'])
    wrap(crypto, name, random);
  for (const name of ['getRandomValues', 'randomUUID']) wrap(crypto.webcrypto, name, random);
}

function variable(name: string | symbol): true {
  if (typeof name === 'string' && !(name in Object.prototype)) tell(() => [{ kind: 'variable', name }]);
  return true;
}

/** Gives the function that puts them back, since a program that uses pipe may call them in its hottest loops. */
function interceptGlobals(): () => void {
  const original = { env: process.env, Date, now: Date.now, random: Math.random };
  wrap(Math, 'random', random);
  wrap(Date, 'now', (call) => drawn('clock', call()));
  globalThis.Date = new Proxy(Date, {
    apply: trap((target) => drawn('clock', target())),
    construct: trap((target, words, newTarget) => {
      const date = Reflect.construct(target, words, newTarget);
      return words.length === 0 ? drawn('clock', date) : date;
    }),
  });
  process.env = new Proxy(process.env, {
    get: trap((target, name) => variable(name) && Reflect.get(target, name)),
    has: trap((target, name) => variable(name) && Reflect.has(target, name)),
    set: (target, name, value) => Reflect.set(target, name, value),
    ownKeys: trap((target) => {
      tell(() => [{ kind: 'variables', name: 'process.env' }]);
      return Reflect.ownKeys(target);
    }),
  });
  return () => {
    process.env = original.env;
    globalThis.Date = original.Date;
    Date.now = original.now;
    Math.random = original.random;
  };
}

/** Until the function that it gives is called, `hear` is told of every access, and may throw to prevent it. */
export function intercept(hear: Hear): () => void {
  // Code keeps the functions that it has imported, so these are wrapped once and for good.
  if (!isInstalled) {
    interceptFiles();
    interceptPrograms();
    interceptNetwork();
    interceptCrypto();
    syncBuiltinESMExports();
    isInstalled = true;
  }
  const outer = listen(hear);
  const restore = outer ? undefined : interceptGlobals();
  return () => {
    listen(outer);
    restore?.();
  };
}
