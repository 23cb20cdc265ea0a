// Peak memory with a sharded checkpoint of over 2 GiB, beside transformers and PEFT. It needs about 15 GB of disk.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inScratch, PIPE, printTable, ROOT, RUNTIME, timed, transformersPython, watched } from './tools.js';

const SCRIPT = join(ROOT, 'bench/large_llama.py');
const TOKENIZER = join(ROOT, 'test/fixtures/pretrained/llama-tied');
const SENTENCE = 'The quick brown fox jumps over the lazy dog.';

const NODES = {
  data: { type: 'loadData', format: { type: 'jsonl', text: 'text' }, splits: { train: 'texts.jsonl' } },
  net: {
    type: 'buildModel',
    weights: 'llama',
    data: 'data',
    lora: { rank: 8, weights: ['q_proj', 'v_proj'] },
  },
  only: { type: 'freeze', model: 'net', preset: 'additions' },
  train: {
    type: 'trainEpoch',
    model: 'net',
    data: 'data',
    freeze: 'only',
    epochs: 2,
    batchSize: 1,
    optimizer: 'adamw',
  },
  score: { type: 'validate', model: 'train@2', data: 'data', split: 'train' },
  adapter: { type: 'export', model: 'train', format: 'peft', to: 'adapter' },
};

export function large() {
  const python = transformersPython();
  return inScratch(async (folder) => {
    timed([python, SCRIPT, 'make', 'llama', TOKENIZER], folder);
    const index = JSON.parse(readFileSync(join(folder, 'llama/model.safetensors.index.json'), 'utf8'));
    const size = index.metadata.total_size / 2 ** 20;
    const texts = ['One', 'Two', 'Three'].map((word) => `${word}. ${SENTENCE} ${SENTENCE}`);
    writeFileSync(join(folder, 'texts.txt'), texts.join('\n'));
    writeFileSync(join(folder, 'texts.jsonl'), texts.map((text) => JSON.stringify({ text })).join('\n'));
    writeFileSync(join(folder, 'pipeline.yaml'), JSON.stringify({ nodes: NODES }));

    const runtime = ['--runtime', RUNTIME];
    const commands = {
      'pipe: predict': [...PIPE, 'predict', 'llama', 'texts.txt', '--max-length', '8'],
      'transformers: predict': [python, SCRIPT, 'predict', 'llama', 'texts.txt'],
      'pipe: build, train LoRA, validate, export the adapter': [...PIPE, 'run', 'pipeline.yaml', ...runtime],
      'PEFT: train LoRA, save the adapter': [python, SCRIPT, 'train', 'llama', 'texts.txt'],
      'pipe: export it merged': [...PIPE, 'export', 'pipeline.yaml', 'train', '--to', 'merged', ...runtime],
    };
    const rows = [];
    for (const [name, words] of Object.entries(commands)) {
      const { seconds, megabytes } = await watched(words, folder);
      rows.push({
        '': name,
        'peak MB': Math.round(megabytes),
        'times the weights': megabytes / size,
        seconds,
      });
    }
    printTable(`large: a Llama of ${Math.round(size)} MB in float32`, rows);
  });
}
