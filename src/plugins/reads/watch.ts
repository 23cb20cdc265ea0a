// What a plugin reads as it loads is recorded, and goes into its version. In a step, whose key is made by then,
// it may read only that, what pipe has handed it, and what it wrote itself. This catches mistakes, and is no sandbox.
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import * as z from 'zod';
import { remember } from '../../common/collections.ts';
import { isCredentialName } from '../../common/credentials.ts';
import { UserError } from '../../common/errors.ts';
import { packageFolder } from '../../common/package.ts';
import { isWithin, realPath, upwards } from '../../common/paths.ts';
import { check, sentenceOf } from '../../common/schema.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Script } from '../bundle.ts';
import { isAsInstalled, packageOf, reachableFrom } from '../packages.ts';
import { type Access, report, unreported } from './access.ts';
import { isHandedOver, isHarmless, isKnown, isReadOnly, namesTemporary } from './allowed.ts';
import { type Caller, callerOf, isPartOfPipe, scriptUrl } from './callers.ts';
import { intercept, interceptAddons } from './intercept.ts';
import { covers, hasChanged, type Read, readNow, type Source } from './recorded.ts';
import { changeSinceHashed, refusal } from './refusals.ts';

export interface Inputs {
  /** Files and folders, from the plugin's own folder. Their content goes into its version. */
  files?: readonly string[];
  /** Environment variables. A digest of each goes into its version. */
  env?: readonly string[];
  /** What cannot change a result: a path, a variable, a program, a host, `random`, `clock` or `process.env`. */
  ignore?: readonly string[];
}

export interface Watched {
  script: Script;
  reads: Read[];
  ignored: string[];
  /** Why none of its steps may have a result. */
  refusal?: UserError;
  /** A step of this process has used one of its components, and may have left something of it behind. */
  isUsed?: boolean;
}

/** An access that a plugin is refused, with the error that says so. */
interface Violation {
  watched: Watched;
  access: Access;
  error: UserError;
}

/** A plugin's loading, or a step. */
interface Scope {
  step?: RunningStep;
  created: Set<string>;
  /** They are refused at its end, unless they have turned out to be harmless by then. */
  pending: Violation[];
  refused?: Violation;
}

/** More draws than this, and they are not for the names of temporary files. */
const MOST_PENDING_DRAWS = 16;

const plugins = new Map<string, Watched>();
/** Folders from `mkdtemp`, and what a plugin wrote as it loaded. They outlast a step. */
const temporaries = new Set<string>();
/** By package. Node loads it once, for the first plugin that imports it, and the others depend on these too. */
const readsOnLoad = new Map<string, Source[]>();
let loading: Watched | undefined;
let scope: Scope = { created: new Set(), pending: [] };
let dependencies: Set<string> | undefined;
let isWatchingSteps = false;

function isSource(access: Access): access is Source {
  return ['content', 'package', 'names', 'tree', 'entry', 'variable'].includes(access.kind);
}

function isIgnored({ script, ignored }: Watched, access: Access): boolean {
  const { kind, name } = access;
  if (kind === 'variable' && ignored.includes('process.env')) return true;
  const isPath = isSource(access) && kind !== 'variable';
  return ignored.some((each) =>
    isPath ? isWithin(resolve(dirname(script.path), each), name) : each === name,
  );
}

function record(watched: Watched, source: Source): void {
  if (!watched.reads.some((known) => covers(known, source))) watched.reads.push(readNow(source));
}

function isCreated(path: string): boolean {
  return [...upwards(path)].some((each) => scope.created.has(each) || temporaries.has(each));
}

function violationOf(watched: Watched, access: Access, caller: Caller): Violation {
  return { watched, access, error: refusal(watched.script, access, caller.place()) };
}

function refuse(violation: Violation): never {
  scope.refused ??= violation;
  throw violation.error;
}

/** A draw that went into the name of a temporary file is harmless. */
function allowDrawsIn(path: string): void {
  scope.pending = scope.pending.filter(
    ({ access }) => access.kind !== 'draw' || !namesTemporary(access.value, path),
  );
}

function onWrite(watched: Watched, access: Access, caller: Caller): void {
  const { kind, name } = access;
  if (scope.step && isReadOnly(scope.step, name)) refuse(violationOf(watched, access, caller));
  if (kind === 'create' || !statIfPresent(name)) scope.created.add(name);
  allowDrawsIn(name);
}

function onRead(watched: Watched, source: Source, caller: Caller): void {
  const isPath = source.kind !== 'variable';
  if (isPath && (isCreated(source.name) || (scope.step && isHandedOver(scope.step, source)))) return;
  if (watched !== loading) {
    if (!isKnown(watched.reads, source)) refuse(violationOf(watched, source, caller));
    return;
  }
  record(watched, source);
  const module = caller.loading ?? (caller.isImport ? source.name : undefined);
  const holder = watched.script.packages.findLast(({ folder }) => module && isWithin(folder, module));
  if (holder) remember(readsOnLoad, holder.folder, () => []).push(source);
}

/** For what cannot be recorded: a program, a host, a draw, or all variables at once. */
function onUnrecordable(watched: Watched, access: Access, caller: Caller): void {
  const { pending } = scope;
  const isFull = pending.length >= MOST_PENDING_DRAWS;
  // As it loads, the plugin has yet to say what it ignores, and whether it holds only listeners.
  if (watched !== loading && access.kind !== 'draw') refuse(violationOf(watched, access, caller));
  if (watched !== loading && isFull) refuse(pending[0]);
  if (!isFull || !pending.some((each) => each.access.name === access.name))
    pending.push(violationOf(watched, access, caller));
}

function checkAccess(watched: Watched, access: Access, caller: Caller): void {
  if (access.kind === 'create' || access.kind === 'change') onWrite(watched, access, caller);
  else if (isHarmless(watched.script, access, caller)) return;
  else if (!isIgnored(watched, access)) {
    if (isSource(access)) onRead(watched, access, caller);
    else onUnrecordable(watched, access, caller);
  }
  const checkFile = (name: string): void =>
    checkAccess(watched, { kind: 'content', name }, { ...caller, isImport: false });
  // A package whose name is computed is known by its version too.
  const root = caller.isImport && caller.through.length === 0 && packageOf(access.name);
  if (root) checkFile(join(root, 'package.json'));
  if (access.kind === 'program') access.files.forEach(checkFile);
}

/** It is an unedited file of a package that pipe or a plugin names, or that those do. */
function isDependency(file: string): boolean {
  if (!isAsInstalled(file)) return false;
  const imported = [...plugins.values()].flatMap(({ script }) => script.packages.map(({ folder }) => folder));
  dependencies ??= reachableFrom([packageFolder, ...imported]);
  return dependencies.has(packageOf(file) as string);
}

/** It is in one of the plugin's packages, or the plugin required it by a computed name. */
function isModuleOf({ script, reads }: Watched, file: string): boolean {
  if (script.packages.some(({ folder }) => isWithin(folder, file))) return true;
  return !packageOf(file) && reads.some((read) => covers(read, { kind: 'content', name: file }));
}

/** The plugin on whose behalf an access is made. Those that this process has used are the likeliest. */
function ownerOf({ script, through, isImport }: Caller, { name }: Access): Watched | undefined {
  if (script) return plugins.get(script);
  const candidates = loading ? [loading] : [...plugins.values()].sort((a, b) => +!a.isUsed - +!b.isUsed);
  // `import()` leaves no trace of who called it.
  if (isImport && through.length === 0) {
    if (isPartOfPipe(name) || isDependency(name)) return undefined;
    return candidates.find((each) => isKnown(each.reads, { kind: 'content', name })) ?? candidates[0];
  }
  return candidates.find((each) => through.some((file) => isModuleOf(each, file)));
}

/** Taking a stack is slow, and these come by the thousand. */
function isHarmlessFromAnyone({ kind, name }: Access): boolean {
  // Node's loader looks at these for each module.
  if (kind === 'variable') return name === 'WATCH_REPORT_DEPENDENCIES' || name === 'NODE_V8_COVERAGE';
  const mayDraw = ({ isUsed, ignored }: Watched): boolean => !isUsed || ignored.includes(name);
  if (kind === 'draw') return !loading && [...plugins.values()].every(mayDraw);
  if ((kind !== 'content' && kind !== 'entry') || !loading) return false;
  const root = packageOf(name);
  return (
    loading.script.packages.some(({ folder, isEditable }) => folder === root && !isEditable) &&
    (kind === 'entry' || isAsInstalled(name))
  );
}

function onAccess(access: Access, boundary: CallableFunction): void {
  if (access.kind === 'temporary') {
    temporaries.add(access.name);
    allowDrawsIn(access.name);
    return;
  }
  if (isHarmlessFromAnyone(access)) return;
  const caller = callerOf(boundary, [...plugins.keys()]);
  // Programs and connections are always started by Node, on someone's behalf.
  if (!caller || (caller.isNested && access.kind !== 'program' && access.kind !== 'host')) return;
  if (caller.isImport && access.kind === 'variable') return;
  const watched = ownerOf(caller, access);
  if (watched) checkAccess(watched, access, caller);
}

const INPUTS = z
  .strictObject({ files: z.array(z.string()), env: z.array(z.string()), ignore: z.array(z.string()) })
  .partial();

/** Says what the plugin's components read by themselves. Call it at the top level of the plugin. */
export function declareInputs(inputs: Inputs): void {
  const { complaints } = check(INPUTS, inputs);
  if (complaints) throw new UserError(`In declareInputs: ${sentenceOf(complaints[0])}`);
  if (!loading && scope.step)
    throw new UserError('declareInputs comes too late in a step. Call it at the top level of the plugin.');
  // A program, such as a test, may import the plugin's file itself.
  if (!loading) return;
  const [watched, { files = [], env = [], ignore = [] }] = [loading, inputs];
  watched.ignored.push(...ignore);
  unreported(() => {
    for (const file of files)
      record(watched, { kind: 'content', name: resolve(dirname(watched.script.path), file) });
    for (const name of env) if (!isCredentialName(name)) record(watched, { kind: 'variable', name });
  });
}

/** A linked package that holds the plugin is the project itself. Of that, only what is read counts. */
function editablePackages({ path, packages }: Script): string[] {
  return packages.flatMap(({ folder, isEditable }) =>
    isEditable && !isWithin(folder, realPath(path)) ? folder : [],
  );
}

/** Node reads a module once. The next plugin to require it, or this one after an edit, has to read it again. */
function forgetModules({ reads }: Watched): void {
  const { cache } = createRequire(import.meta.url);
  for (const name of Object.keys(cache))
    if (!name.endsWith('.node') && reads.some((read) => covers(read, { kind: 'content', name })))
      delete cache[name];
}

/** Runs a plugin's script. `hashed` are the reads in its version, if another process has computed that. */
export function load<Value>(
  script: Script,
  hashed: readonly Read[] | undefined,
  evaluate: () => Value,
): { value: Value; watched: Watched } {
  const watched: Watched = { script, reads: [], ignored: [] };
  for (const name of editablePackages(script)) record(watched, { kind: 'package', name });
  for (const earlier of plugins.values()) forgetModules(earlier);
  plugins.set(scriptUrl(script), watched);
  dependencies = undefined;

  if (script.packages.length > 0) interceptAddons();
  const [outer, stop] = [scope, intercept(onAccess)];
  [loading, scope] = [watched, { created: new Set(), pending: [] }];
  try {
    const value = evaluate();
    unreported(() => finishLoading(watched, hashed));
    for (const path of scope.created) temporaries.add(path);
    return { value, watched };
  } finally {
    [loading, scope] = [undefined, outer];
    stop();
  }
}

function finishLoading(watched: Watched, hashed: readonly Read[] | undefined): void {
  const { script } = watched;
  for (const { folder } of script.packages)
    for (const source of readsOnLoad.get(folder) ?? []) record(watched, source);
  watched.reads = watched.reads.filter((read) => !isIgnored(watched, read));
  watched.refusal = scope.pending.find(({ access }) => !isIgnored(watched, access))?.error;
  if (!hashed) return;
  const own = watched.reads;
  watched.reads = [...hashed];
  for (const read of own) {
    const same = hashed.find(({ kind, name }) => kind === read.kind && name === read.name);
    if (same && same.found !== read.found) watched.refusal ??= changeSinceHashed(script, read);
    else if (!isKnown(watched.reads, read)) watched.refusal ??= refusal(script, read, '');
  }
}

function checkUnchanged({ script, reads, refusal }: Watched): void {
  if (refusal) throw refusal;
  const changed = unreported(() => reads.find(hasChanged));
  if (changed) throw changeSinceHashed(script, changed);
}

/** Called before any of a plugin's components is. */
export function enter(watched: Watched): void {
  if (!scope.step || watched.isUsed) return;
  checkUnchanged(watched);
  watched.isUsed = true;
}

/** For a path that a plugin asks pipe to read. `boundary` is the function that the plugin called. */
export function checkRead(path: string, boundary: CallableFunction): void {
  report(boundary, () => [{ kind: 'content', name: resolve(path) }]);
}

/** Runs a step in a worker. It has no result if a plugin read what is not in its key, even one that caught the error. */
export async function watchStep<Result>(step: RunningStep, run: () => Promise<Result>): Promise<Result> {
  if (!isWatchingSteps) intercept(onAccess);
  isWatchingSteps = true;
  const own: Scope = { step, created: new Set(), pending: [] };
  const checkUsed = (): void => {
    for (const watched of plugins.values()) if (watched.isUsed) checkUnchanged(watched);
  };
  scope = own;
  try {
    // What is saved in the middle of a step is used again too.
    const { save } = step;
    step.save = (files) => {
      checkUsed();
      return save(files);
    };
    const result = await run();
    if (own.pending.length > 0) refuse(own.pending[0]);
    if (own.refused) {
      // The plugin caught the error. What it made do with may stay in its memory, so its later steps fail too.
      own.refused.watched.refusal = own.refused.error;
      throw own.refused.error;
    }
    checkUsed();
    return result;
  } catch (error) {
    throw own.refused?.error ?? error;
  }
}
