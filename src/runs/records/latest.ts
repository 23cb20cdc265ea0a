// latest/PIPELINE/: each node's last results under readable names. They are copies, so no edit reaches the store.
import { chmodSync, constants, copyFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type Digest, digestOf } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { hasEnded, type Pipeline, type Step } from '../../engine/node-type.ts';
import { blobPath, blobState, digestFile } from '../../engine/store/blobs.ts';
import { makeIgnoredFolder, type Store, scratchPath } from '../../engine/store/store.ts';
import { removeEmptyFolders, replacePath, type WriteContext, withdrawFile } from '../../engine/user-files.ts';
import { fileName, pointFolder, storePath } from './folders.ts';
import type { RunInfo } from './info.ts';
import { type Copied, type LastResults, stampOf } from './last-results.ts';

/** A model's outputs that are not copied under their own names. A definition goes beside its weights, and only pipe reads the rest. */
const isInternal = (name: string): boolean => /^(optimizer|curve|definition(\..+)?)$/.test(name);
const METRICS = 'metrics.json';
const HOW_TO_GET = '.how-to-get.txt';

/** Its content is `text`, or without that the blob of its digest. */
type Wanted = Copied & { text?: string };

function textFile(text: string): Omit<Wanted, 'node'> {
  return { digest: digestOf(text), text };
}

function howToGet(digest: Digest, file: string): string {
  const where = "run this in the project's folder, with the --store that you gave `pipe run`, if any";
  return `This file is large, so the store keeps it by tensor.\nTo get it whole, ${where}:\n\npipe get ${digest} --to ${file}\n`;
}

function filesOf({ node, record, placed }: Step): [name: string, wanted: Wanted][] {
  if (!record || node.recorded) return [];
  const inProject = new Set([...(placed?.values() ?? [])].map(({ output }) => output.digest));
  const definition = node.type.offers === 'model' ? record.outputs.definition : undefined;
  const files: [string, Omit<Wanted, 'node'>][] = [];
  for (const [name, output] of node.type.offers === 'data' ? [] : Object.entries(record.outputs)) {
    const { digest, extension = '', folder } = output;
    if (folder || (definition ? isInternal(name) : inProject.has(digest))) continue;
    // A copy of a large model would take the room that storing it by tensor saves.
    if (output.inParts)
      files.push([fileName(name + HOW_TO_GET), textFile(howToGet(digest, name + extension))]);
    else files.push([fileName(name + extension), { digest }]);
    // An objective's other models are `weights.MODEL`, and each has its own definition.
    const own = name.startsWith('weights.')
      ? record.outputs[name.replace('weights', 'definition')]
      : definition;
    if (definition && own && extension === '.safetensors')
      files.push([fileName(`${name}.json`), { digest: own.digest }]);
  }
  if (Object.keys(record.metrics).length > 0 && !files.some(([name]) => name === METRICS))
    files.push([METRICS, textFile(`${JSON.stringify(record.metrics, null, 2)}\n`)]);
  const folder = join(fileName(node.name), pointFolder(node.matrix));
  return files.map(([name, wanted]) => [join(folder, name), { ...wanted, node: node.id }]);
}

async function digestAt(path: string, known?: Copied): Promise<Digest | undefined> {
  if (!statIfPresent(path)?.isFile()) return undefined;
  return known && known.stamp === stampOf(path) ? known.digest : (await digestFile(path)).digest;
}

/** Nothing if the store no longer has it. */
async function copyToScratch(store: Store, { digest, text }: Wanted): Promise<string | undefined> {
  if (text === undefined && (await blobState(store, digest)) !== 'sound') return undefined;
  const staged = scratchPath(store);
  // Where the file system can share blocks between files, a copy takes no room.
  if (text === undefined) copyFileSync(blobPath(store, digest), staged, constants.COPYFILE_FICLONE);
  else writeFileSync(staged, text);
  chmodSync(staged, (statIfPresent(dirname(staged))?.mode ?? 0o644) & 0o666);
  return staged;
}

/** A node that did not finish, or that the targets left out, keeps the files that it had. */
export async function updateLatest(
  store: Store,
  info: RunInfo,
  pipeline: Pipeline,
  steps: readonly Step[],
  before: LastResults['copies'],
): Promise<{ copies: LastResults['copies']; notices: string[] }> {
  const root = storePath(store, 'latest', fileName(info.pipeline));
  const lastSteps = new Map(steps.map((step) => [step.node.id, step]));
  const reached = new Map(steps.flatMap((step) => (hasEnded(step) ? [] : [[step.node.id, step] as const])));
  const wanted = new Map([...reached.values()].flatMap(filesOf));
  const copies: LastResults['copies'] = {};
  const notices: string[] = [];
  const warn = (message: string): void => void notices.push(message);
  const context: WriteContext = { store, project: pipeline, run: info.id, warn };
  function isUnfinished(id: string): boolean {
    const last = lastSteps.get(id);
    return last ? !last.record && !hasEnded(last) : !pipeline.isWhole;
  }
  if (wanted.size > 0) makeIgnoredFolder(store, root);

  for (const name of new Set([...Object.keys(before), ...wanted.keys()])) {
    const [path, old, now] = [join(root, name), before[name], wanted.get(name)];
    if (!now && isUnfinished(old.node)) {
      copies[name] = { ...old, stamp: stampOf(path) === old.stamp ? old.stamp : undefined };
      continue;
    }
    const written = old && {
      digest: old.digest,
      isDisposable: basename(name) === METRICS || name.endsWith(HOW_TO_GET),
    };
    if (!now || (await digestAt(path, old)) !== now.digest) {
      const staged = now && (await copyToScratch(store, now));
      if (!staged) {
        if (written) await withdrawFile(context, path, written);
        removeEmptyFolders(root, dirname(path));
        continue;
      }
      await replacePath(context, staged, path, { written });
    }
    copies[name] = { node: now.node, digest: now.digest, stamp: stampOf(path) };
  }
  return { copies, notices };
}
