// Wraps Node's functions for files, programs, the network, randomness, time and variables, so that each call is reported.
import { createRequire, syncBuiltinESMExports } from 'node:module';
import { basename, isAbsolute, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isPlainObject } from '../../common/identity.ts';
import {
  type Access,
  type Hooks,
  type Listener,
  report,
  setListener,
  spy,
  spyOn,
  type Writing,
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

const content = (path: unknown): Access[] => at('content', path);
const copy = (from: unknown, to: unknown): Access[] => [...content(from), ...at('create', to)];
/** A pattern may match anything below the folder where it starts. */
const matching = (patterns: unknown, options: unknown): Access[] =>
  [patterns].flat().flatMap((pattern) => {
    const start = String(pattern).replace(/[^/]*[*?[{(].*/, '');
    return at('tree', resolve(String(Object(options).cwd ?? '.'), start));
  });

const FILE_CALLS: [names: string[], before: Hooks['before']][] = [
  [['readFile', 'openAsBlob', 'createReadStream'], content],
  [['exists', 'access', 'stat', 'lstat', 'readlink', 'realpath'], (path) => at('entry', path)],
  [['readdir', 'opendir'], (path, options) => at(Object(options).recursive ? 'tree' : 'names', path)],
  [['glob'], matching],
  [['open'], opening],
  [['writeFile'], (path, _, options) => opening(path, Object(options).flag ?? 'w')],
  [['createWriteStream'], (path, options) => opening(path, Object(options).flags ?? 'w')],
  [['appendFile', 'truncate', 'chmod', 'mkdir', 'rm', 'rmdir', 'unlink'], (path) => at('change', path)],
  [['copyFile', 'cp', 'link', 'symlink'], copy],
  [['rename'], (from, to) => [...at('change', from), ...copy(from, to)]],
];

function interceptFiles(): void {
  for (const [names, before] of FILE_CALLS) {
    for (const name of names) {
      spyOn(fs, name, { before });
      spyOn(fs, `${name}Sync`, { before });
      spyOn(fs.promises, name, { before });
    }
  }
  // The name of a temporary folder is known only once it is made.
  const { mkdtemp, promises } = fs;
  const { mkdtemp: promised } = promises;
  function made<Path>(path: Path): Path {
    report(made, () => at('temporary', path));
    return path;
  }
  spyOn(fs, 'mkdtempSync', { after: (path) => at('temporary', path) });
  Reflect.set(promises, 'mkdtemp', (...args: [string]) => promised(...args).then(made));
  Reflect.set(fs, 'mkdtemp', (...args: unknown[]) => {
    const callback = args.pop() as CallableFunction;
    Reflect.apply(mkdtemp, fs, [...args, (error: unknown, path: unknown) => callback(error, made(path))]);
  });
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
  const files = paths.map((word) => resolve(folder, word)).filter(isFile);
  return [{ kind: 'program', name: basename(name), files }];
}

function interceptPrograms(): void {
  const children: typeof import('node:child_process') = builtIn('node:child_process');
  // Every child that is not waited for starts here.
  spyOn(children.ChildProcess.prototype, 'spawn', {
    before(options) {
      const { file, args = [], cwd } = Object(options);
      return program(file, args.slice(1), { cwd });
    },
  });
  for (const name of ['spawnSync', 'execFileSync'])
    spyOn(children, name, {
      before: (file, args, options) => program(file, args, Array.isArray(args) ? options : args),
    });
  spyOn(children, 'execSync', {
    before: (line, options) => program(line, [], { ...Object(options), shell: true }),
  });
  spyOn(builtIn('node:worker_threads'), 'Worker', {
    before(script) {
      const paths = content(script).map(({ name }) => name);
      return [{ kind: 'program', name: 'Worker', files: paths.filter(isFile) }];
    },
  });
}

function filesNamedIn(value: unknown, depth = DEEPEST_ARGUMENT): Access[] {
  if (typeof value === 'string') return /[./]/.test(value) && isFile(value) ? content(value) : [];
  const isWorthALook =
    depth > 0 && (isPlainObject(value) || (Array.isArray(value) && typeof value[0] !== 'number'));
  return isWorthALook ? Object.values(value).flatMap((item) => filesNamedIn(item, depth - 1)) : [];
}

/** A native function or class. The methods of such a class cannot be replaced, so each object gets its own. */
function spyOnNative(native: CallableFunction): CallableFunction {
  const { prototype } = native;
  return spy(native, {
    before: (...args) => filesNamedIn(args),
    after(made) {
      if (!prototype || !(made instanceof native)) return [];
      for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype)))
        if (name !== 'constructor' && typeof value === 'function' && Object(made)[name] === value)
          Reflect.defineProperty(Object(made), name, {
            value: spyOnNative(value),
            writable: true,
            configurable: true,
          });
      return [];
    },
  });
}

/** Native code opens files without Node. It is taken to read each file that it is given the name of. */
export function interceptAddons(): void {
  if (areAddonsIntercepted) return;
  areAddonsIntercepted = true;
  spyOn(process, 'dlopen', {
    after(_, [module, file]) {
      // pipe calls libtensorflow and MPI through koffi, whose functions must stay as they are.
      if (/[/\\]koffi/.test(String(file))) return [];
      const { exports } = Object(module);
      for (const [name, value] of Object.entries(exports))
        if (typeof value === 'function') Reflect.set(exports, name, spyOnNative(value));
      return [];
    },
  });
}

function interceptNetwork(): void {
  spyOn(globalThis, 'fetch', {
    before(request) {
      const url = String(Object(request).url ?? request);
      const name = URL.canParse(url) ? new URL(url).hostname : '';
      return name ? [{ kind: 'host', name }] : [];
    },
  });
  spyOn(builtIn('node:net').Socket.prototype, 'connect', {
    before(...args) {
      const [first, second] = args.flat();
      const { host, path } = Object(first);
      const name = [path, host, second, first].find((each) => typeof each === 'string');
      return [{ kind: 'host', name: name ?? 'localhost' }];
    },
  });
}

const RANDOM: Hooks = { after: (value) => [{ kind: 'draw', name: 'random', value }] };
/** Only `new Date(…)` with arguments leaves the clock alone. */
const CLOCK: Hooks = {
  after: (value, args) =>
    args.length > 0 && typeof value === 'object' ? [] : [{ kind: 'draw', name: 'clock', value }],
};

function interceptCrypto(): void {
  const crypto = builtIn('node:crypto');
  for (const name of ['randomBytes', 'randomInt', 'randomUUID', 'randomFill', 'randomFillSync'])
    spyOn(crypto, name, RANDOM);
  for (const name of ['getRandomValues', 'randomUUID']) spyOn(crypto.webcrypto, name, RANDOM);
}

const VARIABLE: Hooks = {
  before: (_, name) =>
    typeof name === 'string' && !(name in Object.prototype) ? [{ kind: 'variable', name }] : [],
};

/** Gives the function that puts them back, since a program that uses pipe may call them in its hottest loops. */
function interceptGlobals(): () => void {
  const original = { env: process.env, Date, now: Date.now, random: Math.random };
  spyOn(Math, 'random', RANDOM);
  spyOn(Date, 'now', CLOCK);
  spyOn(globalThis, 'Date', CLOCK);
  process.env = new Proxy<NodeJS.ProcessEnv>(process.env, {
    get: spy((env: object, name: string | symbol) => Reflect.get(env, name), VARIABLE),
    has: spy(Reflect.has, VARIABLE),
    set: (env, name, value) => Reflect.set(env, name, value),
    ownKeys: spy(Reflect.ownKeys, { before: () => [{ kind: 'variables', name: 'process.env' }] }),
  });
  return () => {
    process.env = original.env;
    globalThis.Date = original.Date;
    Date.now = original.now;
    Math.random = original.random;
  };
}

/** Until the function that it gives is called, every access is reported to the listener. */
export function intercept(listener: Listener): () => void {
  // Code keeps the functions that it has imported, so these are wrapped once and for good.
  if (!isInstalled) {
    interceptFiles();
    interceptPrograms();
    interceptNetwork();
    interceptCrypto();
    syncBuiltinESMExports();
    isInstalled = true;
  }
  const outer = setListener(listener);
  const restore = outer ? undefined : interceptGlobals();
  return () => {
    setListener(outer);
    restore?.();
  };
}
