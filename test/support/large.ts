// A model that is just large enough to be stored by tensor, and ways to look at its blobs that share no code with pipe's.
import { createHash } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { CLUSTER_DATA } from './data.ts';

export const WIDE_BYTES = 4 * 1500 * 1500;

const dense = (name, units) => ({ type: 'dense', name, units });

/** As `training()`, with 2 updates an epoch. Only `neck` and `head` train, and what `wide` gives is stored as features. */
export function largeTraining({ net, frozen, train, ...more } = {}) {
  const layers = [dense('stem', 1500), 'relu', dense('wide', 1500), 'relu', dense('neck', 4), dense('head')];
  const nodes = {
    data: CLUSTER_DATA,
    net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers }, ...net },
    frozen: { type: 'freeze', model: 'net', rules: [{ freeze: ['stem.*', 'wide.*'] }], ...frozen },
    train: {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      freeze: 'frozen',
      epochs: 3,
      batchSize: 18,
      optimizer: { type: 'adamw', lr: 0.01 },
      ...train,
    },
    valid: { type: 'validate', model: 'train', data: 'data' },
    ...more,
  };
  return { nodes };
}

export const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

export const blobAt = (project, digest) =>
  project.path(`artifacts/store/blobs/${digest.slice('sha256:'.length).replace(/../, '$&/')}`);

/** The paths of all the files below a folder. */
export function filesBelow(folder) {
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true }) : [];
  return names
    .map((name) => `${folder}/${name}`)
    .filter((path) => statSync(path).isFile())
    .sort();
}

export const bytesBelow = (folder) => filesBelow(folder).reduce((sum, path) => sum + statSync(path).size, 0);

/** The paths of an output's parts, by the names of their tensors. */
export function partsOf(project, { digest }) {
  const { parts } = JSON.parse(readFileSync(blobAt(project, digest), 'utf8'));
  return Object.fromEntries(parts.map(([name, part]) => [name, blobAt(project, part)]));
}

/** What a power cut leaves of a file that had not reached the disk: its length with zeros in it, or nothing. */
export function loseToPowerCut(path, how = 'zeroed') {
  chmodSync(path, 0o644);
  writeFileSync(path, Buffer.alloc(how === 'zeroed' ? statSync(path).size : 0));
}
