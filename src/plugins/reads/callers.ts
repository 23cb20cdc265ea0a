// Tells from the stack on whose behalf something is read: a plugin's, or pipe's own.
import { join, sep } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { manifest, packageFolder } from '../../common/package.ts';
import { isWithin } from '../../common/paths.ts';
import type { Script } from '../bundle.ts';
import { packageOf } from '../packages.ts';

const MOST_FRAMES = 200;
const OWN_FOLDERS = ['dist', 'src'].map((name) => join(packageFolder, name));
const OWN_PACKAGES = Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies }).map((name) =>
  join(sep, 'node_modules', name),
);
/** Its initializers draw random numbers, which pipe replaces with its own. */
const LAYERS = join(sep, '@tensorflow', 'tfjs-layers', sep);
const LOADER = 'node:internal/modules/';
/** These only pass a call on: `promisify`, and the `require` that evaluate.ts gives a plugin. */
const PASS_THROUGH = { file: 'node:internal/util', name: 'requireForPlugin' };

export interface Caller {
  /** The innermost plugin's script among the frames. An asynchronous call in a package may have none. */
  script?: string;
  /** The files of the other modules on the way there, innermost first. */
  through: string[];
  /** The one among them that is being loaded. */
  loading?: string;
  /** Node does it to load a module. */
  isImport: boolean;
  /** Node does it as a part of some other call. */
  isNested: boolean;
  /** For a message: the line that made the call. It can be asked only while the call lasts. */
  place(): string;
}

/** What a plugin's frames are called in a stack. */
export function scriptUrl({ path, codeVersion }: Script): string {
  return `${pathToFileURL(path).href}?${codeVersion}`;
}

/** What `Error` gives for the stack below the innermost call of `boundary`. */
function stackBelow(boundary: CallableFunction, prepare = Error.prepareStackTrace): unknown {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Object.assign(Error, { stackTraceLimit: MOST_FRAMES, prepareStackTrace: prepare });
  try {
    const holder = new Error();
    Error.captureStackTrace(holder, boundary);
    return holder.stack;
  } finally {
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  }
}

function filesBelow(boundary: CallableFunction): string[] {
  return (stackBelow(boundary, (_, sites) => sites) as NodeJS.CallSite[])
    .filter((site) => site.getFunctionName() !== PASS_THROUGH.name)
    .map((site) => site.getScriptNameOrSourceURL() ?? '')
    .filter((name) => name !== '' && name !== PASS_THROUGH.file)
    .map((name) => (name.startsWith('file:') && !name.includes('?') ? fileURLToPath(name) : name));
}

export function isPartOfPipe(file: string): boolean {
  return OWN_FOLDERS.some((folder) => isWithin(folder, file));
}

/** Nothing if pipe made the call for itself. */
export function callerOf(boundary: CallableFunction, scripts: readonly string[]): Caller | undefined {
  const files = filesBelow(boundary);
  const end = files.findIndex(
    (file) => scripts.includes(file) || isPartOfPipe(file) || file.includes(LAYERS),
  );
  const script = scripts.includes(files[end]) ? files[end] : undefined;
  const inner = end < 0 ? files : files.slice(0, end);
  const isModule = (file: string): boolean => !file.startsWith('node:');
  const through = inner.filter(isModule);
  if (end >= 0 && !script) {
    // A plugin may have handed pipe a package's function, or its promise.
    const called = through.at(-1);
    if (!called || files[end].includes(LAYERS)) return undefined;
    if (OWN_PACKAGES.some((ending) => packageOf(called)?.endsWith(ending))) return undefined;
  }
  const isImport = !!inner[0]?.startsWith(LOADER);
  const loading = inner.find((file, at) => isModule(file) && inner[at + 1]?.startsWith(LOADER));
  const isNested = !isImport && !isModule(inner[0] ?? '');
  return { script, through, loading, isImport, isNested, place: () => placeOf(boundary, script, through) };
}

/** The line of the plugin that led to the call, or else that of the package which made it, after a line break. */
function placeOf(boundary: CallableFunction, script: string | undefined, through: string[]): string {
  const lines = String(stackBelow(boundary)).split('\n').slice(1);
  const isElsewhere = (line: string): boolean =>
    /[( ]node:|\(<anonymous>\)/.test(line) ||
    [...OWN_FOLDERS, ...(script ? through : [])].some((file) =>
      decodeURI(line.replace(/%(?!20)/g, '%25')).includes(file),
    );
  const found = lines.find((line) => !isElsewhere(line) && !(script && line.includes('node_modules')));
  return found ? `\n${found}` : '';
}
