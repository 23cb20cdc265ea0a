// Pretrained teachers, which read the samples in their own way.
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { fineTuning, SAMPLE_FILES } from '../support/fine-tuning.ts';
import { inProcessProject } from '../support/in-process.ts';

/** `student` learns from the checkpoint, which is first fitted to the data. */
function distilling(checkpoint, data, student, more) {
  const { train, ...nodes } = fineTuning(checkpoint, data);
  const objective = { type: 'distillation', weight: 1 };
  return {
    ...nodes,
    teacher: train,
    student,
    train: { ...train, model: 'student', models: { teacher: 'teacher' }, objective, epochs: 3, ...more },
  };
}

const own = (...layers) => ({ type: 'buildModel', data: 'data', arch: { type: 'sequential', layers } });

test.each([
  ['bert-masked', 'classes', own({ type: 'embedding', size: 4 }, 'globalAvgPool', 'dense')],
  ['vit-classes', 'pictures', own('globalAvgPool', 'dense')],
  ['bert-masked', 'pairs', fineTuning('roberta-masked', 'pairs').net],
  ['gpt2-causal', 'texts', fineTuning('gpt2-causal', 'texts').net],
  ['t5-relu', 'translations', fineTuning('t5-relu', 'translations').net],
  ['bert-masked', 'tags', fineTuning('bert-masked', 'tags').net],
])('a student comes closer to %s on %s', async (checkpoint, data, student) => {
  const nodes = distilling(checkpoint, data, student, {
    batchSize: 4,
    optimizer: { type: 'adam', lr: 0.003 },
  });
  const { metrics } = await inProcessProject(SAMPLE_FILES).run(nodes);
  expect(metrics('train@3').distillation).toBeLessThan(metrics('train@1').distillation);
});

test('a copy of the teacher without dropout has nothing to learn', async () => {
  const config = { resid_pdrop: 0, embd_pdrop: 0, attn_pdrop: 0 };
  const { data, net, train } = fineTuning('gpt2-causal', 'texts', { config });
  const still = { models: { teacher: 'net' }, objective: 'distillation', optimizer: { type: 'sgd', lr: 0 } };
  const { metrics } = await inProcessProject(SAMPLE_FILES).run({ data, net, train: { ...train, ...still } });
  expect(Math.abs(metrics('train@1').distillation)).toBeLessThan(1e-5);
  expect(metrics('train@1').supervised).toBeGreaterThan(1);
});

test('language models with two tokenizers are refused', async () => {
  const nodes = distilling('gpt2-causal', 'texts', fineTuning('llama-tied', 'texts').net);
  expect(await inProcessProject(SAMPLE_FILES).refusal(nodes)).toContain('they need one tokenizer');
});

test('`inputs` that a pretrained model would not read are refused', async () => {
  const nodes = fineTuning('bert-masked', 'classes', { inputs: [4] });
  expect(await inProcessProject(SAMPLE_FILES).refusal(nodes)).toContain('takes no "vector"');
});
