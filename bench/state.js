// What the state of a model of 100 million parameters costs with AdamW: in memory, in the store, and in time between epochs.
// It needs about 5 GB of disk.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writePictures } from './pictures.js';
import {
  folderBytes,
  inScratch,
  loggedUpdates,
  median,
  PIPE,
  printTable,
  RUNTIME,
  scaled,
  timed,
} from './tools.js';

const [EPOCHS, UPDATES, BATCH_SIZE] = [3, 6, 4];

const PIPELINE = `
nodes:
  data: {type: loadData, format: npy, splits: {train: {inputs: x.npy, targets: y.npy}}}
  net: {type: buildModel, data: data, arch: {type: vit, patch: 8, width: 768, heads: 12, layers: ${scaled(14, 1)}}}
  train:
    type: trainEpoch
    model: net
    data: data
    epochs: ${EPOCHS}
    batchSize: ${BATCH_SIZE}
    optimizer: {type: adamw, lr: 1e-5}
    logEvery: 1
`;

const RUN = [...PIPE, 'run', 'pipeline.yaml', '--store', 'store', '--runtime', RUNTIME, '--json'];

export function state() {
  return inScratch(async (folder) => {
    writePictures(folder, UPDATES * BATCH_SIZE, [32, 32, 3]);
    writeFileSync(join(folder, 'pipeline.yaml'), PIPELINE);
    const built = JSON.parse(timed([...RUN, 'net'], folder).stdout);
    const { parameters } = built.steps.find(({ id }) => id === 'net').metrics;
    const [weights, before] = [4 * parameters, folderBytes(join(folder, 'store'))];
    // `--profile` would close the session after each epoch.
    const { report, ends } = await loggedUpdates(RUN, folder, EPOCHS * UPDATES);
    const { peakBytes } = JSON.parse(readFileSync(join(report.folder, 'run.json'), 'utf8'));
    const stored = (folderBytes(join(folder, 'store')) - before) / EPOCHS;

    // Nothing is written during the first epoch, so its updates show what an update takes by itself.
    const update = median(ends.slice(1, UPDATES).map((end, at) => end - ends[at]));
    const epoch = (ends.at(-1) - ends[UPDATES - 1]) / (EPOCHS - 1);
    const row = (name, bytes) => ({
      '': name,
      MB: Math.round(bytes / 1e6),
      'times the weights': bytes / weights,
    });
    printTable(
      `A ViT of ${(parameters / 1e6).toFixed(1)} million parameters, with AdamW and batches of ${BATCH_SIZE}`,
      [row('peak memory of the worker', peakBytes.worker), row('stored for each epoch', stored)],
    );
    printTable('Seconds for an epoch that follows another, from the last update of one to that of the next', [
      { 'in all': epoch, [`its ${UPDATES} updates`]: UPDATES * update, added: epoch - UPDATES * update },
    ]);
  });
}
