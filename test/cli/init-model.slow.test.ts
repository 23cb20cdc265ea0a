// From `pipe init --model` to predictions, with tiny models on a stand-in Hub.
import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { allWritten } from '../support/http.ts';
import { filesIn, startHub } from '../support/hub.ts';
import { createProject, FIXTURES, launch } from '../support/project.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;
const TOKEN = 'hf_aSecretOfSomeLength';
const WEIGHTS = 'model.safetensors';

const tiny = (name) => filesIn(join(FIXTURES, 'pretrained', name));
const table = (header, row) => [header, ...Array.from({ length: 40 }, (_, n) => row(n))].join('\n');
const REVIEWS = table(
  'id,review,verdict',
  (n) => `${n},the film was ${n % 2 ? 'good' : 'bad'} ${n},${n % 2}`,
);
const NAMING = { 'pipeline.yaml': { nodes: { net: { type: 'buildModel', weights: 'hf:acme/tiny' } } } };

async function succeeding(project, words, env) {
  const result = await project.start(words, { env }).done;
  expect(result.status, result.stderr).toBe(0);
  return result;
}

async function photos() {
  const files = {};
  for (let n = 0; n < 20; n++) {
    const background = n % 2 ? { r: 150 + n, g: 0, b: 0 } : { r: 0, g: 0, b: 150 + n };
    const picture = sharp({ create: { width: 40 + n, height: 40, channels: 3, background } });
    files[`photos/${n % 2 ? 'red' : 'blue'}/${n}.png`] = await picture.png().toBuffer();
  }
  return files;
}

const pairs = () => ({
  'pairs.tsv': table('a\tb\tscore', (n) => `it is one ${n}\tit is two ${n}\t${n / 8}`),
});
const book = () => ({ 'book.txt': readFileSync('LICENSE', 'utf8').repeat(4), 'new.txt': 'The software is' });

test.each([
  ['distilbert-masked', () => ({ 'a.csv': REVIEWS }), ['a.csv', '--target', 'verdict'], 'a.csv'],
  ['sentences', pairs, ['pairs.tsv', '--target', 'score'], 'pairs.tsv'],
  ['gpt2-causal', book, ['book.txt'], 'new.txt'],
  ['resnet-basic', photos, ['photos'], 'photos/red/1.png'],
])('%s is fine-tuned, and predicts, with no edit', async (name, files, words, input) => {
  const hub = await startHub();
  const commit = hub.publish('acme/tiny', tiny(name), { gated: TOKEN });
  const project = createProject(await files());
  const env = { ...hub.env, HF_TOKEN: TOKEN };
  await succeeding(project, ['init', '--model', 'hf:acme/tiny', '--data', ...words], env);
  const ran = await succeeding(project, ['run', 'finetune.yaml', '--json'], env);
  const { steps, folder } = JSON.parse(ran.stdout);
  const epochs = steps.filter(({ id }) => id.startsWith('train@')).map(({ metrics }) => metrics);
  expect(epochs[0].trainable).toBeLessThan(epochs[2].trainable);
  expect(epochs[3].trainable).toBe(1);
  expect(ran.stderr).toContain(`hf:acme/tiny is pinned to the commit ${commit}.`);
  expect(JSON.parse(readFileSync(join(folder, 'run.json'))).hubCommits).toEqual({ 'hf:acme/tiny': commit });

  const asked = hub.api.requests.length;
  const { stdout } = await succeeding(project, ['predict', 'finetune.yaml', 'best', input, '--json'], env);
  expect(JSON.parse(stdout.split('\n')[0])).toHaveProperty('prediction');
  expect(hub.api.requests).toHaveLength(asked);
  expect(allWritten(project, ran)).not.toContain(TOKEN);
});

test('a model in a folder is found from where the pipeline is written', async () => {
  const project = createProject(book());
  cpSync(join(FIXTURES, 'pretrained/bert-masked'), project.path('base'), { recursive: true });
  await succeeding(project, ['init', 'work', '--data', 'book.txt', '--model', 'base']);
  await succeeding(project, ['run', 'work/finetune.yaml', '--set', 'epochs=2']);
  expect(existsSync(project.path('work/model'))).toBe(true);
});

test('Ctrl-C stops a download, and the next run finishes it and reports the commit', async () => {
  const hub = await startHub();
  const commit = hub.publish('acme/tiny', tiny('bert-masked'));
  const project = createProject(NAMING);
  const whole = hub.send;
  const { child, done } = project.start(['run', 'pipeline.yaml'], { env: hub.env });
  hub.send = (response, bytes, path) =>
    path === WEIGHTS
      ? response.write(bytes.subarray(0, 1000), () => child.kill('SIGINT'))
      : whole(response, bytes);
  expect((await done).status).toBe(130);
  expect(existsSync(hub.home.path(`hub/models--acme--tiny/snapshots/${commit}/${WEIGHTS}`))).toBe(false);
  hub.send = whole;
  await succeeding(project, ['run', 'pipeline.yaml'], hub.env);
  await succeeding(project, ['report', '--output', 'report.html'], hub.env);
  expect(project.read('report.html')).toContain(`hf:acme/tiny at ${commit}`);
});

test('weights that were cut short before they were published are refused by name', async () => {
  const files = tiny('bert-masked');
  const hub = await startHub({ 'acme/tiny': { ...files, [WEIGHTS]: files[WEIGHTS].subarray(0, -100) } });
  const { status, stderr } = await createProject(NAMING).start(['run', 'pipeline.yaml'], { env: hub.env })
    .done;
  expect(status).toBe(2);
  expect(stderr).toContain('model.safetensors of hf:acme/tiny is not a whole safetensors file');
});

test.skipIf(!PYTHON)(
  "transformers loads what pipe downloaded, and pipe what Python's client did",
  async () => {
    const hub = await startHub({ 'acme/tiny': tiny('llama-sharded'), 'acme/other': tiny('bert-masked') });
    const project = createProject(NAMING);
    await succeeding(project, ['run', 'pipeline.yaml'], hub.env);
    const script = `
from huggingface_hub import scan_cache_dir, snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer
for kind in (AutoModelForCausalLM, AutoTokenizer): kind.from_pretrained("acme/tiny", local_files_only=True)
assert not scan_cache_dir().warnings
snapshot_download("acme/other")`;
    const python = await launch(PYTHON, ['-c', script], { env: hub.env }).done;
    expect(python.status, python.stderr).toBe(0);
    hub.sent.length = 0;
    await succeeding(project, ['run', 'pipeline.yaml', '--set', 'net.weights=hf:acme/other'], hub.env);
    expect(hub.sent).toEqual([]);
  },
);
