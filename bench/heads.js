// A sweep of learning rates over the head of a frozen DistilBERT, against the plain loop in PyTorch. Both are whole commands.
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { speechSentences } from './pretrained.js';
import { inScratch, PIPE, printTable, ROOT, RUNTIME, scaled, timed, transformersPython } from './tools.js';

const MODEL = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english';
const ALL_RATES = [1e-5, 2e-5, 3e-5, 5e-5, 1e-4, 2e-4, 3e-4, 5e-4, 1e-3, 2e-3, 3e-3, 5e-3];
const RATES = ALL_RATES.slice(0, scaled(ALL_RATES.length, 2));
const [EPOCHS, BATCH_SIZE] = [5, 16];
const SENTENCES = { train: scaled(128, 2), valid: scaled(32, 2) };
const THREADS = `${availableParallelism()}`;

const NODES = {
  data: {
    type: 'loadData',
    format: { type: 'jsonl', text: 'text' },
    target: 'label',
    splits: { train: 'train.jsonl', valid: 'valid.jsonl' },
  },
  net: { type: 'buildModel', weights: `hf:${MODEL}` },
  head: { type: 'freeze', model: 'net', preset: 'frozenTrunk', evalMode: true },
  train: {
    type: 'trainEpoch',
    model: 'net',
    data: 'data',
    freeze: 'head',
    epochs: EPOCHS,
    batchSize: BATCH_SIZE,
    optimizer: { type: 'adamw' },
    matrix: { 'optimizer.lr': RATES },
  },
  valid: { type: 'validate', model: 'train', data: 'data' },
};

/** The labels are made up, but can be learned: they say whether a sentence speaks of "us". */
function writeData(folder) {
  const sentences = speechSentences();
  const lineOf = (text) =>
    JSON.stringify({ text, label: /\b(we|our|us)\b/i.test(text) ? 'POSITIVE' : 'NEGATIVE' });
  for (const [split, count] of Object.entries(SENTENCES))
    writeFileSync(join(folder, `${split}.jsonl`), sentences.splice(0, count).map(lineOf).join('\n'));
  writeFileSync(join(folder, 'pipeline.yaml'), JSON.stringify({ nodes: NODES }));
}

function inPipe(folder) {
  const { seconds, stdout } = timed(
    [...PIPE, 'run', 'pipeline.yaml', '--runtime', RUNTIME, '--json'],
    folder,
  );
  const { steps } = JSON.parse(stdout);
  const metricsOf = (name) =>
    steps.filter(({ node, status }) => node === name && status === 'ran').map(({ metrics }) => metrics);
  const losses = metricsOf('valid').map(({ loss }) => loss);
  const trained = metricsOf('train');
  return { seconds, epochs: trained.length, trainable: trained[0].trainable, loss: Math.min(...losses) };
}

function inPyTorch(python, folder) {
  const setting = { model: MODEL, rates: RATES, epochs: EPOCHS, batchSize: BATCH_SIZE, threads: +THREADS };
  const { seconds, stdout } = timed(
    [python, join(ROOT, 'bench/heads_torch.py'), JSON.stringify(setting)],
    folder,
  );
  return { seconds, ...JSON.parse(stdout) };
}

export function heads() {
  const python = transformersPython();
  return inScratch((folder) => {
    writeData(folder);
    // Downloads the model, if need be. The timed run starts from an empty store.
    timed([...PIPE, 'run', 'pipeline.yaml', 'net', '--store', 'download'], folder, process.env);
    const [ours, theirs] = [inPipe(folder), inPyTorch(python, folder)];
    if (ours.epochs !== theirs.epochs || Math.abs(ours.trainable / theirs.trainable - 1) > 1e-3)
      throw new Error(`The two did different work: ${JSON.stringify([ours, theirs])}`);
    const row = (name, { seconds, loss }) => ({
      '': name,
      seconds,
      'times as fast': theirs.seconds / seconds,
      'lowest validation loss': loss,
    });
    printTable(
      `${RATES.length} rates × ${EPOCHS} epochs of a head on frozen DistilBERT, with ${SENTENCES.train} sentences and ${SENTENCES.valid} to validate, on ${THREADS} threads`,
      [row('pipe', ours), row('PyTorch', theirs)],
    );
  });
}
