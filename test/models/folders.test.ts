// Pretrained models on their way out. exported.slow.test.ts loads the folders in transformers and PEFT.
import { readdirSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filterEntries, mapValues, range } from '../../src/common/collections.ts';
import { inOrder } from '../../src/compute/ir/graph.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { trace } from '../../src/compute/trace/tracer.ts';
import { asOnnx } from '../../src/models/checkpoints/export.ts';
import { shardedFiles } from '../../src/models/checkpoints/shards.ts';
import { networkOf } from '../../src/models/network.ts';
import { loadCheckpoint, readCheckpoint } from '../../src/models/pretrained/checkpoint.ts';
import { describingFiles } from '../../src/models/pretrained/save.ts';
import { floats, ints, sameShape } from '../../src/tensors/arrays.ts';
import { openTensors } from '../../src/tensors/safetensors.ts';
import { CHECKPOINTS, fineTuning, SAMPLE_FILES } from '../support/fine-tuning.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { modelOf, predict } from '../support/networks.ts';
import { expectClose } from '../support/numbers.ts';
import { createProject } from '../support/project.ts';

const ort = createRequire(import.meta.url)('onnxruntime-node');

const TOKENS = ints([2, 5], [5, 9, 14, 7, 3, 6, 11, 4, -1, -1]);
const SEGMENTS = ints([2, 5], [0, 0, 1, 1, 1, 0, 1, 1, 0, 0]);
const open = (name) => loadCheckpoint(join(CHECKPOINTS, name), name);
const exporting = (options) => ({ type: 'export', model: 'train', to: 'out', ...options });

test("a folder is transformers' by default, loads again, and takes away only what would be read in its place", async () => {
  const project = inProcessProject({ ...SAMPLE_FILES, 'out/README.md': 'mine', 'out/modules.json': '[]' });
  const nodes = fineTuning('bert-masked', 'amounts', { lora: { rank: 2, weights: ['query', 'value'] } });
  await project.run({ ...nodes, out: exporting({ format: 'peft' }) });
  expect(JSON.parse(project.read('out/adapter_config.json'))).toMatchObject({
    base_model_name_or_path: nodes.net.weights,
    target_modules: [0, 1].flatMap((at) =>
      ['query', 'value'].map((name) => `bert.encoder.layer.${at}.attention.self.${name}`),
    ),
    modules_to_save: ['classifier', 'bert.pooler.dense'],
  });
  const back = { type: 'buildModel', weights: 'out' };
  expect(await project.refusal({ back })).toContain('is a PEFT adapter');

  const report = await project.run({ ...nodes, out: exporting(), back });
  expect(readdirSync(project.path('out')).sort()).toEqual([
    'README.md',
    'config.json',
    'model.safetensors',
    'tokenizer.json',
    'tokenizer_config.json',
  ]);
  const rescued = readdirSync(project.path('artifacts/rescued'), { recursive: true, encoding: 'utf8' });
  expect(rescued.filter((path) => path.endsWith('.json'))).toEqual([expect.stringContaining('modules.json')]);
  const [trained, loaded] = ['train@1', 'back'].map((id) => modelOf(report, id));
  const outputOf = async ({ network, weights }) =>
    (await predict(network, weights, { tokens: TOKENS })).output;
  expectClose(await outputOf(loaded), await outputOf(trained));
});

test('shards with their index load as the whole file does', async () => {
  const whole = open('gpt2-causal');
  const project = createProject(describingFiles(whole.network.definition as never));
  const files = shardedFiles(openTensors(join(CHECKPOINTS, 'gpt2-causal/model.safetensors'), 'it'), 3000);
  for (const [name, content] of Object.entries(files)) await writeFile(project.path(name), content);
  expect(Object.keys(files).slice(0, 1)).toEqual([expect.stringMatching(/^model-00001-of-0000[3-9]\./)]);
  expect(loadCheckpoint(project.folder, 'it').weights).toEqual(whole.weights);
});

test('an adapter is refused by the weights that it cannot hold', async () => {
  const nodes = fineTuning('gpt2-causal', 'texts', { lora: 1 });
  const only = {
    type: 'freeze',
    model: 'net',
    rules: [{ freeze: '*' }, { unfreeze: ['*lora*', '*ln_f.bias'] }],
  };
  const report = await inProcessProject(SAMPLE_FILES).attempt({
    ...nodes,
    only,
    out: exporting({ format: 'peft' }),
  });
  expect(report.step('out').error).toContain("not the checkpoint's: transformer.ln_f.bias.");
});

test.each([
  ['no LoRA', {}, { format: 'peft' }, 'has no `lora`'],
  [
    'another config',
    { lora: 1, config: { n_head: 1, attn_pdrop: 0 } },
    { format: 'peft' },
    'changes n_head.',
  ],
  ['LoRA on a tied table', { lora: { rank: 1, weights: 'wte' } }, { format: 'peft' }, 'wte.weight serves'],
  ['a file', {}, { format: 'transformers', to: 'net.safetensors' }, 'must be a folder'],
  ['a layout', {}, { format: 'transformers', layout: 'pipe' }, 'does not apply to transformers'],
])('an export with %s is refused before training', async (_, net, out, message) => {
  const nodes = { ...fineTuning('gpt2-causal', 'texts', net), out: exporting(out) };
  expect(await inProcessProject(SAMPLE_FILES).refusal(nodes)).toContain(message);
});

test("so is one of pipe's own models", async () => {
  const nodes = basics({ out: exporting({ format: 'transformers' }) });
  expect(await inProcessProject().refusal(nodes)).toContain('did not start from a pretrained');
});

test('LoRA computes nothing of the size of a matrix that it adapts', () => {
  const { definition } = readCheckpoint(join(CHECKPOINTS, 'llama-tied'), 'it');
  const network = networkOf({ ...definition, lora: { rank: 1, alpha: 1, weights: ['up_proj'] } });
  const specs = Object.fromEntries(network.weights.map((spec) => [spec.name, spec]));
  const program = (batch, effects) => {
    const added = filterEntries(specs, ({ part }) => part === 'added');
    const loss = () => tf.sum(network.body.forward(batch, network.pass(effects)));
    return valueAndGradients(
      loss,
      mapValues(added, ({ name }) => effects.read(name)),
    ).gradients;
  };
  const { graph } = trace(program, { previous: TOKENS }, (name) => specs[name]);
  const { shape } = specs['model.layers.0.mlp.up_proj.weight'];
  expect(Object.keys(graph.outputs)).toHaveLength(4);
  const alike = inOrder(graph).filter((operation) => sameShape(operation.shape, shape));
  expect(new Set(alike.map(({ op }) => op))).toEqual(new Set(['Variable']));
});

test.each([
  ['bert-pairs', { tokens: TOKENS, segments: SEGMENTS }],
  ['roberta-masked', { tokens: TOKENS }],
  ['llama-scaled', { previous: TOKENS }],
  ['t5-gated', { tokens: TOKENS, previous: TOKENS }],
  ['sentences', { tokens: TOKENS }],
  ['dinov2-classes', { image: floats([2, 20, 20, 3], range(2400).map(Math.sin)) }],
])('%s gives the same outputs as an ONNX file', async (name, batch) => {
  const { network: published, weights } = open(name);
  const { definition } = published;
  const inputs = { tokens: { ...definition.inputs.tokens, pair: 'joined' } };
  const network = 'segments' in batch ? networkOf({ ...definition, inputs } as never) : published;
  const session = await ort.InferenceSession.create(asOnnx(network, weights, { length: 5 }).model);
  expect(session.inputNames.toSorted()).toEqual(Object.keys(batch).sort());
  const { output } = await session.run(
    mapValues(batch, ({ dtype, values, shape }) => new ort.Tensor(dtype, values, shape)),
  );
  expectClose(output.data, (await predict(network, weights, batch, 'reference')).output);
  await session.release();
});

test('a pretrained model can be merged and quantized, and still goes out for transformers', async () => {
  const project = inProcessProject(SAMPLE_FILES);
  const report = await project.run({
    ...fineTuning('gpt2-causal', 'texts'),
    mixed: { type: 'mergeModels', models: ['net', 'train'] },
    small: { type: 'quantize', model: 'mixed' },
    out: exporting({ model: 'small' }),
    back: { type: 'buildModel', weights: 'out' },
  });
  const [mixed, small, back] = await Promise.all(
    ['mixed', 'small', 'back'].map(async (id) => {
      const { network, weights } = modelOf(report, id);
      return (await predict(network, weights, { previous: TOKENS }, 'reference')).output;
    }),
  );
  expectClose(back, small);
  expectClose(small, mixed, 0.1);
});
