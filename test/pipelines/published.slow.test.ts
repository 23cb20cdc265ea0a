// The commands of pipelines/published/README.md, on small files of the published forms and with tiny random models.
// Their claims are false at this size, but each is checked. PIPE_TEST_PYTHON names a Python that has transformers.
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { expectClose } from '../support/numbers.ts';
import { createProject, FIXTURES, ROOT } from '../support/project.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;

const WORDS = ['the', 'film', 'was', 'not', 'good', 'at', 'all'];
const sentence = (number) =>
  `${range(3 + (number % 4))
    .map((at) => WORDS[(number + at) % WORDS.length])
    .join(' ')} ${number}`;
const lines = (count, line) =>
  range(count)
    .map((row) => `${line(row)}\n`)
    .join('');
const tiny = (name) => `model=${join(FIXTURES, 'pretrained', name)}`;

async function follow(command, files, ...settings) {
  const project = createProject(files);
  cpSync(join(ROOT, 'pipelines/published'), project.path('pipelines/published'), { recursive: true });
  const paths = Object.keys(files).map((name) => `${name}=${project.path(name)}`);
  const sets = [...paths, ...settings].flatMap((setting) => ['--set', setting]);
  const report = await project.json(...command.split(' ').slice(1), ...sets);
  expect([...report.having('failed'), ...report.having('skipped')], report.stderr).toEqual([]);
  expect(new Set(report.claims.map(({ holds }) => typeof holds))).toEqual(new Set(['boolean']));
  return { project, metrics: (id) => report.step(id).metrics };
}

test('SST-2 scores a classifier on numbered labels', async () => {
  const dev = `sentence\tlabel\n${lines(12, (row) => `${sentence(row)} \t${row % 2}`)}`;
  // The tiny model has a third class, and its names are in lower case.
  const { metrics } = await follow(
    'pipe run published/sst2.yaml',
    { dev },
    tiny('distilbert-classes'),
    'net.data=reviews',
  );
  expect(metrics('reviews')).toEqual({ 'valid.count': 12 });
  expect(Object.keys(metrics('score')).sort()).toEqual(['accuracy', 'auroc', 'loss', 'precision', 'recall']);
});

test('STS-B reads a file with no header, and ranks equal sentences first', async () => {
  const content = `"good, not bad","good, not bad",5.0\r\n${sentence(1)},${sentence(2)},0.4\r\n`;
  const { metrics } = await follow('pipe run published/stsb.yaml', { test: content }, tiny('sentences'));
  expect(metrics('pairs')).toEqual({ 'test.count': 2 });
  expectClose([metrics('score').spearman, metrics('score').pearson], [1, 1]);
});

test('MRPC fine-tunes on every row of files that quote nothing', async () => {
  const row = (number) =>
    `${number % 2}\t${7000 + 3 * number}\t${9000 + 5 * number}\t${sentence(number)}\t${number % 5 ? '' : '"'}${sentence(number + 1)}`;
  const header = '\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n';
  const files = { train: header + lines(70, row), dev: header + lines(10, (number) => row(100 + number)) };
  const { metrics } = await follow(
    'pipe run published/mrpc.yaml',
    files,
    tiny('bert-masked'),
    'net.maxLength=32',
  );
  expect(metrics('pairs')).toEqual({ 'train.count': 70, 'valid.count': 10 });
  expect(metrics('tune@3').updates).toBe(9);
  expect(metrics('score@3')).toHaveProperty('f1');
});

test('nanoGPT learns running text', async () => {
  const { metrics } = await follow(
    'pipe run published/nanogpt.yaml',
    { text: lines(200, (row) => sentence(row % 7)) },
    'net.arch.family.n_embd=32',
    'net.arch.family.n_layer=1',
    'train.epochs=1',
  );
  // A guess among the 27 tokens has a loss of 3.3.
  expect(metrics('score').loss).toBeLessThan(2);
});

test(`LAMBADA scores last words${PYTHON ? ' as transformers does' : ' (set PIPE_TEST_PYTHON to compare)'}`, async () => {
  const endings = [' film', '\n\n"Zoë', '  good', ' e\u0301t\u00a0al'];
  const content = lines(12, (row) => JSON.stringify({ text: sentence(row) + endings[row % 4] }));
  const { project, metrics } = await follow(
    'pipe run published/lambada.yaml',
    { test: content },
    tiny('gpt2-causal'),
  );
  const { lastWordAccuracy, lastWordPerplexity, perplexity } = metrics('score');
  expect(lastWordPerplexity).toBeGreaterThan(perplexity);
  if (!PYTHON) return;
  const script = [
    join(FIXTURES, 'metrics/last_word.py'),
    join(FIXTURES, 'pretrained/gpt2-causal'),
    project.path('test'),
  ];
  const wanted = JSON.parse(execFileSync(PYTHON, script, { encoding: 'utf8' }));
  expectClose([lastWordAccuracy, lastWordPerplexity], Object.values(wanted), 1e-4);
});
