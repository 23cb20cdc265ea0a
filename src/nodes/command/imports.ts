// What a script's text names: the modules that it imports, the paths in its quotes, and the variables that it reads.
// Patterns find a little more than a parser would, as in comments, and cost no time to load.

import { createRequire, isBuiltin } from 'node:module';
import { join } from 'node:path';
import { lstatIfPresent } from '../../common/paths.ts';

const PYTHON_IMPORT = /(?:^|[;:])[ \t]*import[ \t]+((?:[\w., \t]|\\\r?\n)+)/gm;
const PYTHON_FROM = /\bfrom[ \t]+(\.*)([\w.]*)[ \t]*\bimport\b[ \t]*(\([^)]*\)|(?:[\w, \t]|\\\r?\n)*)/g;
const PYTHON_CALL = /\b(?:import_module|__import__|run_module)\(\s*["'](\.*)([\w.]+)["']/g;
const NODE_IMPORT = /(?:\bfrom|\bimport|\b(?:import|require)\s*\()\s*["'`]([^"'`\n]+)["'`]/g;
const NODE_ENDINGS = ['.js', '.mjs', '.cjs', '.ts', '.mts', '.cts', '.jsx', '.tsx', '.json'];

const QUOTED = /(?<=["'`])[^"'`\n\0]{1,255}(?=["'`])/g;
const WRITES_BEFORE =
  /\b(writeFile(Sync)?|appendFile(Sync)?|createWriteStream|savefig|to_csv|makedirs)\(\s*.$/;
const WRITES_AFTER = /^.\s*(,\s*(mode=)?["'][wax]b?["']|\)\.write_(text|bytes))/;
const VARIABLE = /\b(?:environ(?:\.get\(|\[)|getenv\(|process\.env\[)\s*["'](\w+)["']|\bprocess\.env\.(\w+)/g;

/** `a.b as c, d` gives `a.b` and `d`. */
function namesIn(list: string): string[] {
  const items = list.replaceAll(/#.*/g, '').split(',');
  return items.flatMap((item) => /[\w.]+/.exec(item)?.[0] ?? []);
}

/** The files that importing `a.b` may run, in each of the folders. */
export function pythonFiles(module: string, folders: readonly string[]): string[] {
  const parts = module.split('.').filter(Boolean);
  const prefixes = parts.map((_, last) => join(...parts.slice(0, last + 1)));
  const names = prefixes.flatMap((prefix) => [`${prefix}.py`, join(prefix, '__init__.py')]);
  return folders.flatMap((folder) => names.map((name) => join(folder, name)));
}

/** The paths at which the script's imports may lie. `folder` holds the script. */
export function pythonImports(text: string, folder: string, searchPath: readonly string[]): string[] {
  function filesOf(dots: string, module: string): string[] {
    if (dots === '') return pythonFiles(module, searchPath);
    const start = join(folder, '../'.repeat(dots.length - 1));
    return [join(start, '__init__.py'), ...pythonFiles(module, [start])];
  }
  return [
    ...[...text.matchAll(PYTHON_IMPORT)].flatMap(([, list]) =>
      namesIn(list).flatMap((name) => filesOf('', name)),
    ),
    ...[...text.matchAll(PYTHON_CALL)].flatMap(([, dots, module]) => filesOf(dots, module)),
    // What is imported from a package may be a module itself.
    ...[...text.matchAll(PYTHON_FROM)].flatMap(([, dots, module, list]) =>
      ['', ...namesIn(list)].flatMap((name) => filesOf(dots, `${module}.${name}`)),
    ),
  ];
}

/** The folders that a script may add to `sys.path`: those above it, and any that it quotes. */
export function addedToPythonPath(text: string, folder: string, workingFolder: string): string[] {
  if (!/\bsys\.path\b/.test(text)) return [];
  const bases = [folder, join(folder, '..'), join(folder, '../..'), workingFolder];
  const quoted = (text.match(QUOTED) ?? []).filter((name) => /^[\w./-]+$/.test(name));
  const paths = quoted.flatMap((name) =>
    name.startsWith('/') ? name : bases.map((base) => join(base, name)),
  );
  return [...bases, ...paths.filter((path) => lstatIfPresent(path))];
}

/** A linked package, or an alias such as `#utils`, leads to the user's own files. */
function resolvedByNode(request: string, folder: string): string[] {
  if (isBuiltin(request) || request === 'pipe-ml') return [];
  try {
    return [createRequire(join(folder, 'script.js')).resolve(request)];
  } catch {
    return [];
  }
}

export function nodeImports(text: string, folder: string): string[] {
  return [...text.matchAll(NODE_IMPORT)].flatMap(([, request]) => {
    if (!/^[./]/.test(request)) return resolvedByNode(request, folder);
    const path = request.startsWith('/') ? request : join(folder, request);
    const completed = NODE_ENDINGS.flatMap((ending) => [path + ending, join(path, `index${ending}`)]);
    // TypeScript names a module by what it is compiled to.
    return [path, path.replace(/\.([cm]?)js$/, '.$1ts'), ...completed];
  });
}

/** The quoted texts that look like paths, but for those that are plainly written to. */
export function quotedPaths(text: string): string[] {
  return [...text.matchAll(QUOTED)].flatMap(({ 0: quoted, index }) => {
    // A bare `*.csv` is usually joined to some folder.
    if (!/\w\.\w{1,12}$|\w\//.test(quoted)) return [];
    const end = index + quoted.length;
    const isWritten =
      WRITES_BEFORE.test(text.slice(Math.max(0, index - 30), index)) ||
      WRITES_AFTER.test(text.slice(end, end + 30));
    return isWritten ? [] : [quoted];
  });
}

export function variablesRead(text: string): string[] {
  return [...text.matchAll(VARIABLE)].map(([, quoted, bare]) => quoted ?? bare);
}
