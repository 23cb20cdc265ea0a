// Updates of ResNet-18, BERT-base and GPT-2 with LoRA, through pipe's command line and in PyTorch, in alternation.
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { writePictures } from './pictures.js';
import { speechSentences } from './pretrained.js';
import {
  chosen,
  inScratch,
  loggedUpdates,
  median,
  PIPE,
  printTable,
  ROOT,
  RUNTIME,
  scaled,
  setting,
  timed,
  transformersPython,
} from './tools.js';

const ROUNDS = setting('ROUNDS', 2);
const WARM_UP = 2;
const UPDATES = WARM_UP + setting('UPDATES', 8);
const THREADS = availableParallelism();
const TORCH_WAYS = ['eager', 'fused', 'compiled'];
const [SIDE, TOKENS] = [scaled(224, 32), scaled(128, 8)];
const [LR, LORA_RANK] = [2e-5, 8];

/** Each text has more words than the model takes tokens, so no batch has padding. */
function writeTexts(folder, count) {
  const words = speechSentences().join(' ').split(' ');
  const lines = Array.from({ length: count }, (_, at) => {
    const start = (at * TOKENS) % (words.length - TOKENS);
    const text = words.slice(start, start + TOKENS).join(' ');
    return JSON.stringify({ text, label: at % 2 ? 'odd' : 'even' });
  });
  writeFileSync(join(folder, 'texts.jsonl'), lines.join('\n'));
}

const TEXTS = { format: { type: 'jsonl', text: 'text' }, splits: { train: 'texts.jsonl' } };

const WORKLOADS = {
  resnet: {
    batchSize: scaled(16, 5),
    write: (folder, count) => writePictures(folder, count, [SIDE, SIDE, 3]),
    data: { format: 'npy', splits: { train: { inputs: 'x.npy', targets: 'y.npy' } } },
    net: { arch: { type: 'resnet', depth: 18 } },
  },
  bert: {
    batchSize: scaled(8, 1),
    write: writeTexts,
    data: { ...TEXTS, target: 'label' },
    net: { weights: 'hf:google-bert/bert-base-uncased', maxLength: TOKENS },
  },
  gpt2: {
    batchSize: scaled(8, 1),
    write: writeTexts,
    data: TEXTS,
    net: {
      weights: 'hf:openai-community/gpt2',
      maxLength: TOKENS,
      lora: { rank: LORA_RANK, weights: ['c_attn'] },
    },
  },
};

function nodesOf({ batchSize, data, net }) {
  return {
    data: { type: 'loadData', ...data },
    net: { type: 'buildModel', data: 'data', ...net },
    added: net.lora && { type: 'freeze', model: 'net', preset: 'additions' },
    train: {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      freeze: net.lora && 'added',
      epochs: 1,
      batchSize,
      optimizer: { type: 'adamw', lr: LR },
      logEvery: 1,
    },
  };
}

const RUN = [...PIPE, 'run', 'pipeline.yaml', '--runtime', RUNTIME, '--threads', `${THREADS}`, '--json'];

async function inPipe(folder) {
  const { report, ends } = await loggedUpdates([...RUN, '--force', 'train'], folder, UPDATES);
  const metricsOf = (name) => report.steps.find(({ node }) => node === name).metrics;
  const { loss, trainable } = metricsOf('train');
  return { ends, loss, trained: trainable * metricsOf('net').parameters };
}

function inPyTorch(folder, workload, way) {
  const { batchSize, net } = WORKLOADS[workload];
  const given = { workload, way, batchSize, model: net.weights?.slice('hf:'.length) };
  const shared = { threads: THREADS, tokens: TOKENS, lr: LR, rank: LORA_RANK };
  const script = join(ROOT, 'bench/real_torch.py');
  return JSON.parse(
    timed([transformersPython(), script, JSON.stringify({ ...given, ...shared })], folder).stdout,
  );
}

/** Each contender's median seconds for an update. */
async function compete(folder, workload, contenders) {
  const { write, batchSize } = WORKLOADS[workload];
  write(folder, UPDATES * batchSize);
  writeFileSync(join(folder, 'pipeline.yaml'), JSON.stringify({ nodes: nodesOf(WORKLOADS[workload]) }));
  // Downloads the model, if need be.
  timed([...RUN, 'net'], folder, process.env);

  const gaps = contenders.map(() => []);
  const counts = [];
  for (let round = 0; round < ROUNDS; round++) {
    for (const [at, name] of contenders.entries()) {
      const { ends, loss, trained } =
        name === 'pipe' ? await inPipe(folder) : inPyTorch(folder, workload, name);
      const own = ends.slice(WARM_UP).map((end, update) => end - ends[WARM_UP + update - 1]);
      console.error(
        `${workload}, ${name}: ${median(own).toPrecision(3)} s an update, mean loss ${loss.toPrecision(3)}`,
      );
      gaps[at].push(...own);
      counts.push(trained);
    }
  }
  if (!(Math.max(...counts) / Math.min(...counts) < 1.01))
    throw new Error(
      `The contenders trained different numbers of ${workload}'s parameters: ${counts.join(', ')}.`,
    );
  return Object.fromEntries(contenders.map((name, at) => [name, median(gaps[at])]));
}

export async function real() {
  const [workloads, contenders] = chosen(Object.keys(WORKLOADS), ['pipe', ...TORCH_WAYS]);
  const rows = [];
  for (const workload of workloads) {
    const seconds = await inScratch((folder) => compete(folder, workload, contenders));
    const { pipe, ...theirs } = seconds;
    const best = Math.min(...Object.values(theirs));
    const ratio = pipe && contenders.length > 1 && { "times as fast as PyTorch's best": best / pipe };
    rows.push({ workload, ...seconds, ...ratio });
  }
  printTable(`Seconds an update, on ${THREADS} threads`, rows);
}
