// Says why a step has to run, by comparing it with what it was when it last had a result.

import { posix } from 'node:path';
import { unique } from '../../common/collections.ts';
import { isPlainObject, sameValue } from '../../common/identity.ts';
import type { Context } from '../context.ts';
import type { Cause, Reason } from '../reasons.ts';
import type { Listing } from '../store/digests.ts';
import { asWritten } from '../store/history.ts';
import { type Ingredients, listingDigest, readRecord } from '../store/records.ts';
import type { Store } from '../store/store.ts';
import { listingUnlessLost } from '../store/trees.ts';
import type { FileInput, Work } from '../work.ts';

function isSameKind(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.some((item) => typeof item === 'object');
  return isPlainObject(a) && isPlainObject(b) && a.type === b.type;
}

/** The smallest parts in which two values of an option differ. */
export function changesIn(path: string, before: unknown, after: unknown): Cause[] {
  if (sameValue(before, after)) return [];
  if (!isSameKind(before, after)) return [{ kind: 'option', path, before, after }];
  const [old, now] = [before, after] as Record<string, unknown>[];
  return namesInEither(old, now).flatMap((name): Cause[] => {
    if (name !== 'version' || !('type' in now)) return changesIn(`${path}.${name}`, old[name], now[name]);
    return old.version === now.version ? [] : [codeCause(String(now.type), now.version)];
  });
}

function namesInEither(a: object, b: object): string[] {
  return Object.keys({ ...a, ...b });
}

/** A plugin's version is a hash, and a built-in one's a number. */
function codeCause(type: string, version: unknown): Cause {
  return { kind: 'code', type, isPlugin: typeof version === 'string' };
}

function optionCauses({ step, action }: Work, before: Ingredients, writtenBefore: unknown): Cause[] {
  const [old, now] = [before.options, action.options] as Record<string, unknown>[];
  const [oldNode, node] = [writtenBefore as Record<string, unknown>, asWritten(step.node)];
  const inNode = (...names: string[]): Cause[] =>
    names.flatMap((name) => changesIn(name, oldNode[name], node[name]));
  return namesInEither(old, now)
    .filter((name) => !sameValue(old[name], now[name]))
    .flatMap(
      (name) =>
        action.explain?.({ name, before: old[name], after: now[name], inNode }) ??
        changesIn(name, old[name], now[name]),
    );
}

async function folderCauses(store: Store, file: FileInput, listedBefore: string): Promise<Cause[]> {
  const { text, glob = '' } = file.link;
  const folder = text.slice(0, text.length - glob.length);
  const byName = (listing: Listing): Map<string, string> =>
    new Map(listing.map(([name, ...content]) => [name, content.join()]));
  const listing = listingUnlessLost(store, listedBefore);
  if (!listing) return [{ kind: 'file', path: text, how: 'changed' }];
  const [old, now] = [byName(listing), byName(await file.listing())];
  return unique([...old.keys(), ...now.keys()])
    .filter((name) => old.get(name) !== now.get(name))
    .map((name) => {
      const how = old.has(name) ? (now.has(name) ? 'changed' : 'removed') : 'added';
      return { kind: 'file', path: posix.join(folder, name), how };
    });
}

async function fileCauses(store: Store, { files, ingredients }: Work, before: Ingredients): Promise<Cause[]> {
  const causes = namesInEither(before.files, files).map(async (name): Promise<Cause[]> => {
    if (before.files[name] === ingredients.files[name]) return [];
    if (!files[name]) return [{ kind: 'file', path: name, how: 'formerInput' }];
    const listedBefore = before.files[name] && listingDigest(before.files[name]);
    if (listedBefore && files[name].output.folder) return folderCauses(store, files[name], listedBefore);
    return [{ kind: 'file', path: files[name].link.text, how: before.files[name] ? 'changed' : 'newInput' }];
  });
  return (await Promise.all(causes)).flat();
}

function inputCauses({ action, ingredients }: Work, before: Ingredients): Cause[] {
  return Object.entries(action.inputs ?? {})
    .filter(([name]) => before.inputs[name] !== ingredients.inputs[name])
    .map(([, { step }]) => ({ kind: 'input', step: step.id, node: step.node.id }));
}

export async function reasonToRun({ store, history }: Context, work: Work): Promise<Reason> {
  const { id, node, epoch } = work.step;
  // A copy that a sweep has just added is compared with the plain node.
  const known = [id, node.name + id.slice(node.id.length)].find((each) => Object.hasOwn(history.steps, each));
  const last = known && history.steps[known];
  if (!last)
    return { kind: epoch !== undefined && Object.hasOwn(history.latest, node.id) ? 'newEpoch' : 'new' };
  const before = readRecord(store, last.key)?.ingredients;
  if (!before) return { kind: 'collected', hasChanged: last.key !== work.key };

  const { type, version } = node.type;
  if (before.type !== type) return { kind: 'changed', causes: changesIn('its type', before.type, type) };
  if (before.version !== version) return { kind: 'changed', causes: [codeCause(type, version)] };
  const options = optionCauses(work, before, history.options[last.options]);
  const own = [...options, ...(await fileCauses(store, work, before))];
  return { kind: 'changed', causes: own.length > 0 ? own : inputCauses(work, before) };
}
