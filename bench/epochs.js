// Whole epochs of an MLP and a CNN on 30 MB and 300 MB of pictures, through pipe's command line and in a tuned PyTorch loop.
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { writePictures } from './pictures.js';
import {
  chosen,
  inScratch,
  median,
  PIPE,
  printTable,
  ROOT,
  RUNTIME,
  scaled,
  setting,
  timed,
  torchPython,
} from './tools.js';

const ROUNDS = setting('ROUNDS', 1);
const EPOCHS = 2;
const THREADS = `${availableParallelism()}`;
const BYTES = { '30MB': 30e6, '300MB': 300e6 };
const SIDE = 28;

const hidden = (units) => [{ type: 'dense', units }, 'relu'];
const convolution = (filters) => [{ type: 'conv2d', filters, kernel: 3, padding: 0 }, 'relu', 'maxPool'];

const MODELS = {
  mlp: { batchSize: 128, layers: ['flatten', hidden(256), hidden(256), 'dense'] },
  cnn: { batchSize: 64, layers: [convolution(32), convolution(64), 'flatten', hidden(128), 'dense'] },
};

/** The store is empty, so the whole command loads the data too. */
function inPipe(folder, model) {
  const { batchSize, layers } = MODELS[model];
  const nodes = {
    data: { type: 'loadData', format: 'npy', splits: { train: { inputs: 'x.npy', targets: 'y.npy' } } },
    net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers: layers.flat() } },
    train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: EPOCHS, batchSize, optimizer: 'adam' },
  };
  writeFileSync(join(folder, 'pipeline.yaml'), JSON.stringify({ nodes }));
  return inScratch((store) => {
    const flags = ['--store', store, '--runtime', RUNTIME, '--threads', THREADS, '--json'];
    const { seconds, stdout } = timed([...PIPE, 'run', 'pipeline.yaml', ...flags], folder);
    const { steps } = JSON.parse(stdout);
    const epochs = steps.filter(({ node }) => node === 'train');
    return {
      whole: seconds,
      epochs: epochs.map((epoch) => epoch.seconds),
      work: [steps.find(({ id }) => id === 'net').metrics.parameters, epochs.at(-1).metrics.updates],
    };
  });
}

function inPyTorch(folder, model) {
  const words = [model, MODELS[model].batchSize, EPOCHS, THREADS].map(String);
  const { seconds, stdout } = timed([torchPython(), join(ROOT, 'bench/epochs_torch.py'), ...words], folder);
  return { whole: seconds, ...JSON.parse(stdout) };
}

const CONTENDERS = { pipe: inPipe, pytorch: inPyTorch };

const SPANS = {
  'the first epoch': ({ epochs }) => epochs[0],
  'the second': ({ epochs }) => epochs[1],
  'the whole command': ({ whole }) => whole,
};

async function compete(folder, model, contenders) {
  const runs = Object.fromEntries(contenders.map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++)
    for (const name of contenders) runs[name].push(await CONTENDERS[name](folder, model));
  const works = contenders.map((name) => runs[name][0].work.join(' and '));
  if (new Set(works).size > 1)
    throw new Error(`The parameters and updates differ: ${works.join(', against ')}.`);
  return Object.entries(SPANS).map(([span, secondsOf]) => {
    const seconds = Object.fromEntries(contenders.map((name) => [name, median(runs[name].map(secondsOf))]));
    const ratio = contenders.length > 1 && { 'times as fast': seconds.pytorch / seconds.pipe };
    return { span, ...seconds, ...ratio };
  });
}

export async function epochs() {
  const [sizes, models, contenders] = chosen(...[BYTES, MODELS, CONTENDERS].map(Object.keys));
  const rows = [];
  for (const data of sizes) {
    await inScratch(async (folder) => {
      writePictures(folder, scaled(BYTES[data] / SIDE ** 2, 10), [SIDE, SIDE, 1]);
      for (const model of models)
        for (const row of await compete(folder, model, contenders)) rows.push({ data, model, ...row });
    });
  }
  printTable(`Seconds on ${THREADS} threads`, rows);
}
