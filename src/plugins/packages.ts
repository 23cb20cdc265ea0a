// The packages that a plugin imports. They may hold native code or data files, so they are loaded from where they lie.
import { readFileSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, sep } from 'node:path';
import { remember } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { digestOf } from '../common/identity.ts';
import { statIfPresent } from '../common/walk.ts';

/** How package.json and npm's lock file name a source whose files can change under one version. */
const UNVERSIONED_SOURCE = /^(file|link|portal|workspace|patch|git[\w+]*|github|gitlab|bitbucket):/;
/** A package manager writes all of a package's files well within this time. */
const INSTALL_MS = 60_000;

export interface Package {
  /** With links resolved. */
  folder: string;
  /** Its version does not tell what is in it. */
  isEditable: boolean;
}

type DependencyField = 'dependencies' | 'devDependencies' | 'peerDependencies' | 'optionalDependencies';
type Manifest = { name?: string; version?: string } & { [Field in DependencyField]?: Record<string, string> };
type Lock = { packages?: Record<string, { resolved?: string }> };

/** Optional ones differ between platforms, and a key must not. */
const NEEDED: DependencyField[] = ['dependencies', 'peerDependencies'];

function readJson(path: string): Manifest & Lock {
  return statIfPresent(path) ? JSON.parse(readFileSync(path, 'utf8')) : {};
}

function installedFolder(name: string, from: string): string | undefined {
  const folders = createRequire(join(from, 'index.js')).resolve.paths(name) ?? [];
  return folders
    .map((modules) => join(modules, name))
    .find((folder) => statIfPresent(join(folder, 'package.json')));
}

/** Each package's manifest, by its folder. Node looks for a package's dependencies from where it really lies. */
function withDependencies(
  roots: readonly string[],
  fields: readonly DependencyField[],
): Map<string, Manifest> {
  const found = new Map<string, Manifest>();
  const folders = new Set(roots.map((root) => realpathSync.native(root)));
  for (const folder of folders) {
    const manifest = readJson(join(folder, 'package.json'));
    found.set(folder, manifest);
    for (const name of fields.flatMap((field) => Object.keys(manifest[field] ?? {}))) {
      const dependency = installedFolder(name, folder);
      if (dependency) folders.add(realpathSync.native(dependency));
    }
  }
  return found;
}

/** The folders of these packages, and of all that they may load. */
export function reachableFrom(roots: readonly string[]): Set<string> {
  return new Set(withDependencies(roots, [...NEEDED, 'optionalDependencies']).keys());
}

/** The folder of the package under node_modules that holds a file. */
export function packageOf(path: string): string | undefined {
  return /^.*[/\\]node_modules[/\\](@[^/\\]+[/\\])?[^/\\.][^/\\]*/.exec(path)?.[0];
}

/** It lies in an installed package, and was not edited there. */
export function isAsInstalled(path: string): boolean {
  const folder = packageOf(path);
  if (!folder) return false;
  // pnpm links files in from a store that packages share, so their times say nothing.
  if (folder.includes(`${sep}.pnpm${sep}`)) return true;
  const [file, manifest] = [path, join(folder, 'package.json')].map((each) => statIfPresent(each));
  return !file?.isFile() || !manifest || file.mtimeMs - manifest.mtimeMs < INSTALL_MS;
}

/** Whether it is linked, copied from a folder or a repository, or patched. `parsed` keeps the project's JSON files. */
function isEditable(
  folder: string,
  { name = '', version }: Manifest,
  parsed: Map<string, Manifest & Lock>,
): boolean {
  if (packageOf(folder) !== folder || /@(file|git)\+|patch_hash=/.test(folder)) return true;
  const [project] = folder.split(`${sep}node_modules${sep}`);
  if (statIfPresent(join(project, 'patches', `${name.replace('/', '+')}+${version}.patch`))) return true;
  const [{ dependencies, devDependencies }, { packages }] = [
    'package.json',
    'node_modules/.package-lock.json',
  ]
    .map((file) => join(project, file))
    .map((path) => remember(parsed, path, () => readJson(path)));
  const asked = dependencies?.[name] ?? devDependencies?.[name];
  const locked = packages?.[folder.slice(project.length + 1).replaceAll(sep, '/')]?.resolved;
  return [asked, locked].some((source) => UNVERSIONED_SOURCE.test(source ?? ''));
}

function entryDigest(request: string, importer: string): string {
  try {
    return digestOf(readFileSync(createRequire(importer).resolve(request)));
  } catch {
    throw new UserError(
      `${basename(importer)} imports ${request}, which Node's require() cannot find in that package.`,
    );
  }
}

/** What each import adds to the plugin's version, and all the packages that they depend on. */
export function importedPackages(
  requests: readonly string[],
  importer: string,
): { identities: unknown[]; packages: Package[] } {
  const packages = new Map<string, Package>();
  const parsed = new Map<string, Manifest & Lock>();

  const identities = requests.map((request) => {
    const name = /^(@[^/]+\/)?[^/]+/.exec(request)?.[0] as string;
    const root = installedFolder(name, dirname(importer));
    if (!root)
      throw new UserError(
        `${basename(importer)} imports ${name}, which is not installed. Run: npm install ${name}`,
      );
    const versions = [...withDependencies([root], NEEDED)].map(([folder, manifest]) => {
      packages.set(folder, { folder, isEditable: isEditable(folder, manifest, parsed) });
      return `${manifest.name}@${manifest.version}`;
    });
    return { versions: versions.sort(), entry: entryDigest(request, importer) };
  });
  return { identities, packages: [...packages.values()] };
}
