// A plugin's file and all that it imports, as one script. Its hash is the version of every component in it.
import { readFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';
import type * as Esbuild from 'esbuild';
import { UserError } from '../common/errors.ts';
import { digestOf, hashOf } from '../common/identity.ts';
import { requireOwn } from '../common/package.ts';
import { problemAt } from '../common/source.ts';
import { decodeText } from '../common/text.ts';
import { statIfPresent } from '../common/walk.ts';

/** pipe hands these to a plugin itself, so they need no installing, and are no part of its version. */
export const PROVIDED = [
  'pipe-ml',
  'zod',
  '@tensorflow/tfjs',
  '@tensorflow/tfjs-core',
  '@tensorflow/tfjs-layers',
];

/** Plain data, so that a worker runs the very script that was hashed. */
export interface Bundle {
  path: string;
  /** The plugin's file, as it is shown. */
  name: string;
  code: string;
  sourceMap: string;
  version: string;
}

/** For one call, esbuild starts much sooner without its worker thread. It reads this variable as it loads. */
function loadEsbuild(): typeof Esbuild {
  const before = process.env.ESBUILD_WORKER_THREADS;
  process.env.ESBUILD_WORKER_THREADS = '0';
  const esbuild = requireOwn('esbuild');
  if (before === undefined) delete process.env.ESBUILD_WORKER_THREADS;
  else process.env.ESBUILD_WORKER_THREADS = before;
  return esbuild;
}

function compileError({ text, location }: Esbuild.Message, folder: string, name: string): UserError {
  if (!location) return new UserError(`${name} cannot be loaded: ${text}.`);
  const code = decodeText(readFileSync(resolve(folder, location.file)));
  const start =
    code.split('\n', location.line - 1).reduce((total, line) => total + line.length + 1, 0) + location.column;
  const source = { name: join(dirname(name), location.file), text: code, folder };
  return problemAt({ source, start, end: start + location.length }, `${text}.`);
}

function installedFolder(name: string, from: string): string | undefined {
  const folders = createRequire(join(from, 'index.js')).resolve.paths(name) ?? [];
  return folders
    .map((modules) => join(modules, name))
    .find((folder) => statIfPresent(join(folder, 'package.json')));
}

/** A package may hold native code or data files, so it is loaded from where it lies, and known by its versions. */
function packageIdentity(request: string, importer: string): unknown {
  const name = /^(@[^/]+\/)?[^/]+/.exec(request)?.[0] as string;
  const root = installedFolder(name, dirname(importer));
  if (!root)
    throw new UserError(
      `${basename(importer)} imports ${name}, which is not installed. Run: npm install ${name}`,
    );
  const [folders, versions] = [new Set([root]), [] as string[]];
  for (const folder of folders) {
    const manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    versions.push(`${manifest.name}@${manifest.version}`);
    for (const each of Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies })) {
      const found = installedFolder(each, folder);
      if (found) folders.add(found);
    }
  }
  return { versions: versions.sort(), entry: entryDigest(request, importer) };
}

/** It tells of an edit to a linked package, whose version stays the same. */
function entryDigest(request: string, importer: string): string {
  try {
    return digestOf(readFileSync(createRequire(importer).resolve(request)));
  } catch {
    throw new UserError(
      `${basename(importer)} imports ${request}, which Node's require() cannot find in that package.`,
    );
  }
}

function build(path: string, name: string): Esbuild.BuildResult<{ write: false; metafile: true }> {
  const folder = dirname(path);
  try {
    return loadEsbuild().buildSync({
      entryPoints: [path],
      absWorkingDir: folder,
      outfile: 'plugin.js',
      write: false,
      metafile: true,
      bundle: true,
      packages: 'external',
      // Also where a tsconfig.json gives them a path.
      external: PROVIDED,
      format: 'cjs',
      platform: 'node',
      target: 'node20',
      // No comment and no layout reaches the hash, and neither does the project's place.
      minifyWhitespace: true,
      legalComments: 'none',
      define: {
        'import.meta.dirname': '__dirname',
        'import.meta.filename': '__filename',
        'import.meta.url': '__url',
      },
      banner: { js: '(function (module, exports, require, __dirname, __filename, __url) {' },
      footer: { js: '})' },
      sourcemap: 'external',
      sourceRoot: `${folder}/`,
      sourcesContent: false,
      logLevel: 'silent',
    });
  } catch (error) {
    const [first] = (error as Esbuild.BuildFailure).errors ?? [];
    throw first ? compileError(first, folder, name) : error;
  }
}

export function bundlePlugin(path: string, name: string): Bundle {
  const { outputFiles, metafile } = build(path, name);
  const [code, sourceMap] = ['.js', '.map'].map(
    (ending) => outputFiles.find((file) => file.path.endsWith(ending))?.text ?? '',
  );
  const requests = metafile.outputs['plugin.js'].imports.map((each) => each.path);
  const packages = requests.filter((request) => !isBuiltin(request) && !PROVIDED.includes(request));
  const version = hashOf([code, packages.map((request) => packageIdentity(request, path))]).slice(0, 16);
  return { path, name, code, sourceMap, version };
}
