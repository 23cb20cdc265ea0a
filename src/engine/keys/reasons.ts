// Says why a step has to run, by comparing it with what it was when it last had a result.

import { posix } from 'node:path';
import { unique } from '../../common/collections.ts';
import { withoutPlaceholders } from '../../common/credentials.ts';
import { inline } from '../../common/format.ts';
import { isPlainObject, sameValue } from '../../common/identity.ts';
import { withoutVersions } from '../../common/registry.ts';
import type { Context } from '../context.ts';
import { LostBlob } from '../store/blobs.ts';
import { asWritten } from '../store/history.ts';
import {
  type Ingredients,
  listingDigest,
  readSealedOrNothing,
  recordPath,
  type StepRecord,
} from '../store/records.ts';
import type { Store } from '../store/store.ts';
import { readListing } from '../store/trees.ts';
import type { Work } from './index.ts';
import type { FileInput } from './inputs.ts';

const MOST_CAUSES = 3;
const LONGEST_VALUE = 60;

function brief(value: unknown): string {
  const plain = withoutPlaceholders(withoutVersions(value));
  const text = inline(isPlainObject(plain) && typeof plain.type === 'string' ? plain.type : plain).replaceAll(
    '\n',
    ' ',
  );
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE - 1)}…` : text;
}

function isSameKind(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.some((item) => typeof item === 'object');
  return isPlainObject(a) && isPlainObject(b) && a.type === b.type;
}

export function describeChange(path: string, before: unknown, after: unknown): string[] {
  if (sameValue(before, after)) return [];
  if (before === undefined) return [`${path} was set to ${brief(after)}`];
  if (after === undefined) return [`${path} was removed`];
  if (!isSameKind(before, after)) {
    return [
      brief(before) === brief(after)
        ? `${path} changed`
        : `${path} changed from ${brief(before)} to ${brief(after)}`,
    ];
  }
  const [old, now] = [before, after] as Record<string, unknown>[];
  return unique([...Object.keys(old), ...Object.keys(now)]).flatMap((name) => {
    if (name !== 'version' || !('type' in now))
      return describeChange(`${path}.${name}`, old[name], now[name]);
    return old.version === now.version ? [] : [`the code of ${now.type} changed`];
  });
}

function optionCauses({ step, action }: Work, before: Ingredients, writtenBefore: unknown): string[] {
  const [old, now] = [before.options, action.options] as Record<string, unknown>[];
  const [oldNode, node] = [writtenBefore as Record<string, unknown>, asWritten(step.node)];
  const inNode = (...names: string[]): string[] =>
    names.flatMap((name) => describeChange(name, oldNode[name], node[name]));
  return unique([...Object.keys(old), ...Object.keys(now)])
    .filter((name) => !sameValue(old[name], now[name]))
    .flatMap((name) => {
      const change = { name, before: old[name], after: now[name], inNode };
      return action.explain?.(change) ?? describeChange(name, change.before, change.after);
    });
}

async function folderCauses(store: Store, file: FileInput, listedBefore: string): Promise<string[]> {
  const { text, glob = '' } = file.link;
  const shown = (name: string): string => posix.join(text.slice(0, text.length - glob.length), name);
  const byName = (listing: readonly (readonly unknown[])[]): Map<string, string> =>
    new Map(listing.map(([name, ...content]) => [String(name), content.join()]));
  try {
    const [old, now] = [byName(readListing(store, listedBefore)), byName(await file.listing())];
    return unique([...old.keys(), ...now.keys()])
      .filter((name) => old.get(name) !== now.get(name))
      .map(
        (name) =>
          `${shown(name)} ${!old.has(name) ? 'was added' : now.has(name) ? 'changed' : 'was removed'}`,
      );
  } catch (error) {
    if (error instanceof LostBlob) return [`${text} changed`];
    throw error;
  }
}

async function fileCauses(
  store: Store,
  { files, ingredients }: Work,
  before: Ingredients,
): Promise<string[]> {
  const causes = unique([...Object.keys(before.files), ...Object.keys(files)]).map(async (name) => {
    if (before.files[name] === ingredients.files[name]) return [];
    if (!files[name]) return [`${name} is no longer read`];
    if (!before.files[name]) return [`${files[name].link.text} is a new input`];
    const listedBefore = listingDigest(before.files[name]);
    const isFolder = listedBefore !== undefined && files[name].output.folder;
    return isFolder ? folderCauses(store, files[name], listedBefore) : [`${files[name].link.text} changed`];
  });
  return (await Promise.all(causes)).flat();
}

function inputCauses({ action, ingredients }: Work, before: Ingredients): string[] {
  return Object.entries(action.inputs ?? {})
    .filter(([name]) => before.inputs[name] !== ingredients.inputs[name])
    .map(([, { step }]) => `its input from ${step.id} changed`);
}

export async function reasonToRun({ store, history }: Context, work: Work): Promise<string> {
  const { id, node, epoch } = work.step;
  // A copy that a sweep has just added is compared with the plain node.
  const known = [id, node.name + id.slice(node.id.length)].find((each) => Object.hasOwn(history.steps, each));
  const last = known && history.steps[known];
  if (!last)
    return epoch !== undefined && Object.hasOwn(history.latest, node.id)
      ? 'this epoch is new'
      : 'it has not run before';
  const before = readSealedOrNothing<StepRecord>(recordPath(store, last.key))?.ingredients;
  if (!before)
    return last.key === work.key
      ? 'its result is no longer in the store'
      : 'it changed, and its last result is no longer in the store';
  if (before.type !== node.type.type) return `its type changed from ${before.type} to ${node.type.type}`;
  if (before.version !== node.type.version) {
    const isPlugin = typeof node.type.version === 'string';
    return isPlugin
      ? `the code of ${before.type} changed`
      : `this version of pipe computes ${before.type} differently`;
  }

  const own = [
    ...optionCauses(work, before, history.options[last.options]),
    ...(await fileCauses(store, work, before)),
  ];
  const causes = unique(own.length > 0 ? own : inputCauses(work, before));
  const more = causes.length > MOST_CAUSES ? [`and ${causes.length - MOST_CAUSES} more changes`] : [];
  return [...causes.slice(0, MOST_CAUSES), ...more].join('; ') || 'its inputs changed';
}
