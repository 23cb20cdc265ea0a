// A new head on a frozen ResNet-34: what eight more epochs cost, in time and in the store, beside the first run.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writePictures } from './pictures.js';
import { folderBytes, inScratch, PIPE, printTable, RUNTIME, scaled, timed } from './tools.js';

const PICTURES = scaled(250, 10);
const SIDE = 128;

const PIPELINE = `
nodes:
  data: {type: loadData, format: npy, splits: {train: {inputs: x.npy, targets: y.npy}}, holdout: {valid: 0.2}}
  net: {type: buildModel, data: data, arch: {type: resnet, depth: 34}}
  head: {type: freeze, model: net, preset: frozenTrunk, evalMode: true}
  train: {type: trainEpoch, model: net, data: data, freeze: head, epochs: 1, batchSize: 16}
  valid: {type: validate, model: train, data: data}
`;

function run(folder, store, epochs) {
  const flags = ['--store', store, '--set', `train.epochs=${epochs}`, '--runtime', RUNTIME, '--json'];
  const { seconds, stdout } = timed([...PIPE, 'run', 'pipeline.yaml', ...flags], folder);
  const { outputs } = JSON.parse(stdout).steps.find(({ id }) => id === `train@${epochs}`);
  return { seconds, bytes: folderBytes(join(folder, store)), digest: outputs.weights.digest };
}

export function frozen() {
  return inScratch((folder) => {
    writePictures(folder, PICTURES, [SIDE, SIDE, 3]);
    writeFileSync(join(folder, 'pipeline.yaml'), PIPELINE);
    const [first, more, whole] = [run(folder, 'store', 1), run(folder, 'store', 9), run(folder, 'clean', 9)];
    const row = (name, seconds, bytes) => ({
      run: name,
      seconds,
      'times the first': seconds / first.seconds,
      'MB stored': bytes / 1e6,
    });
    printTable(
      `A new head on a frozen ResNet-34, with ${PICTURES} pictures of ${SIDE} × ${SIDE} and validation`,
      [
        row('the first, of one epoch', first.seconds, first.bytes),
        row('eight more epochs', more.seconds, more.bytes - first.bytes),
        row('nine epochs from scratch', whole.seconds, whole.bytes),
      ],
    );
    if (more.digest !== whole.digest) throw new Error('The run from scratch ended in other weights.');
    console.log('\nThe final weights are those of the run from scratch, byte for byte.');
  });
}
