// An epoch on two ranks of one thread, against one process of one thread. It needs MPI.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inScratch, median, PIPE, printTable, ROOT, RUNTIME, timed } from './tools.js';

const ROUNDS = 3;
const SAMPLES = 12_800;
const RESNET = '{type: resnet, depth: 8, stem: small, widths: [16, 32, 64], blocks: [1, 1, 1]}';
const WORKLOADS = [
  { name: 'CNN, batch 64', batchSize: 64, updates: SAMPLES / 64 },
  { name: 'CNN, batch 256', batchSize: 256, updates: SAMPLES / 256 },
  { name: 'ResNet-8, batch 64', batchSize: 64, updates: 30, set: [`net.arch=${RESNET}`] },
];

/** The second epoch, since the first one also starts the ranks and compiles. */
function secondEpoch(store, { batchSize, updates, set = [] }, replicas, ...flags) {
  const sets = [
    ...set,
    `train.batchSize=${batchSize}`,
    `train.updatesPerEpoch=${updates}`,
    `train.replicas=${replicas}`,
  ];
  const words = [
    'run',
    join(ROOT, 'bench/whole.yaml'),
    'train',
    '--force',
    'train',
    '--store',
    store,
    '--json',
  ];
  const settings = ['--runtime', RUNTIME, '--threads', '1', ...sets.flatMap((each) => ['--set', each])];
  const { steps, folder } = JSON.parse(timed([...PIPE, ...words, ...settings, ...flags], ROOT).stdout);
  return { ...steps.find(({ id }) => id === 'train@2'), folder };
}

/** On the first rank. It includes waiting for the other. */
function communicationShare({ folder }) {
  const lines = readFileSync(join(folder, 'log.jsonl'), 'utf8').trim().split('\n');
  const { phases } = lines
    .map(JSON.parse)
    .find(({ message, step }) => message === 'profile' && step === 'train@2');
  // Profiling compiles each epoch anew.
  const { compiling: _, ...others } = phases;
  return phases.communication / Object.values(others).reduce((total, seconds) => total + seconds);
}

function compare(store, workload) {
  const rounds = Array.from({ length: ROUNDS }, () =>
    [1, 2].map((ranks) => secondEpoch(store, workload, ranks)),
  );
  const [alone, together] = rounds[0].map(({ metrics }) => metrics.loss);
  if (!(Math.abs(alone - together) < 0.05 * alone))
    throw new Error(`The losses differ: ${alone}, ${together}.`);
  const [one, two] = [0, 1].map(
    (at) => (1000 * median(rounds.map((round) => round[at].seconds))) / workload.updates,
  );
  return {
    workload: workload.name,
    'one rank, ms': one,
    'two ranks, ms': two,
    'times as fast': one / two,
    'in communication, %': 100 * communicationShare(secondEpoch(store, workload, 2, '--profile')),
  };
}

export function replicas() {
  return inScratch((store) =>
    printTable(
      'An update, with one thread for each rank',
      WORKLOADS.map((workload) => compare(store, workload)),
    ),
  );
}
