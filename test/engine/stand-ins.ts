// Node types that use the engine as the real ones do, but whose work is a little arithmetic.
// There are few possible values, so different options often lead to the same bytes.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { metricLink, nodeLink, pathLink } from '../../src/common/links.ts';
import { Interrupted } from '../../src/engine/reasons.ts';
import { readBlob } from '../../src/engine/store/blobs.ts';

/** What each type computes: from its options and the texts that it reads, its outputs and its metrics. */
export const FUNCTIONS = {
  prepare: (_, texts) => ({ outputs: { file: `data ${total(texts) % 3}` } }),
  start: ({ seed }, texts) => ({ outputs: { weights: `weights ${(total(texts) + seed) % 4}` } }),
  train: ({ rate, epoch }, texts) => ({
    outputs: {
      weights: `weights ${(3 * total(texts) + rate + epoch) % 11}`,
      optimizer: `optimizer ${(total(texts) + rate) % 5}`,
    },
  }),
  score: ({ scale }, texts) => ({ outputs: {}, metrics: { value: (scale * total(texts)) % 7 } }),
  publish: (_, texts) => ({ outputs: { file: `model ${total(texts)}` } }),
};

const total = (texts) => texts.reduce((sum, text) => sum + Number(text.split(' ')[1]), 0);

/** Two steps with the same answer are the same work. */
export const workOf = (type, options, texts) => JSON.stringify([type, Object.entries(options).sort(), texts]);

/** The scores that did not beat the one before. Each raises the rate, and `patience` of them end the series. */
export const setbacksIn = (scores) => scores.filter((score, at) => at > 0 && score <= scores[at - 1]).length;

/** `hear(kind, work)` is told when work has `started` from nothing, and when it is `saved` or `finished`. */
export function standIns(hear) {
  const inputOf = (step, output) => ({ [output]: { step, output } });
  const writing = ({ absolute }) => ({
    details: absolute,
    writes: { file: absolute },
    restore: (record, restorer) => restorer.place(record.outputs.file, absolute),
  });

  async function run(step) {
    const { file, folder } = step.files;
    const paths = folder ? readdirSync(folder).map((name) => join(folder, name)) : file ? [file] : [];
    const texts = [
      ...paths.sort().map((path) => readFileSync(path, 'utf8')),
      ...['weights', 'optimizer'].filter((name) => step.inputs[name]).map((name) => `${step.read(name)}`),
    ];
    const work = workOf(step.type, step.options, texts);
    const save = step.saved()?.work;
    const saved = save && `${readBlob(step.store, save.digest)}`;
    if (saved && saved !== work) throw new Error(`${work} was given the save of ${saved}.`);
    if (!saved) hear('started', work);
    step.report({ kind: 'progress', progress: { done: 1, total: 2 } });
    if (step.type === 'train' && step.signal.aborted) {
      await step.save({ work });
      hear('saved', work);
      throw new Interrupted(1);
    }

    const { outputs, metrics } = FUNCTIONS[step.type](step.options, texts);
    if (step.details) {
      mkdirSync(dirname(step.details), { recursive: true });
      writeFileSync(step.details, outputs.file);
    }
    hear('finished', work);
    return { outputs: await step.write(outputs), metrics };
  }

  const define = (type, { options, ...rest }) => ({
    type,
    version: 1,
    runsIn: 'engine',
    options: z.strictObject(options),
    run,
    ...rest,
  });

  return {
    prepare: define('prepare', {
      offers: 'files',
      options: { folder: pathLink('search'), to: pathLink('write') },
      plan: ({ options: { folder, to } }, planner) =>
        planner.step({ action: () => ({ options: {}, files: { folder }, ...writing(to) }) }),
    }),

    start: define('start', {
      offers: 'model',
      seeded: true,
      options: { file: pathLink('read') },
      plan: ({ options: { file }, seed }, planner) =>
        planner.step({ action: () => ({ options: { seed }, files: { file } }) }),
    }),

    train: define('train', {
      offers: 'model',
      options: {
        model: nodeLink('model'),
        epochs: z.int(),
        rate: z.int(),
        watch: metricLink('feedback').optional(),
        patience: z.int(),
      },
      epochs: ({ epochs }) => epochs,
      async plan({ options: { model, epochs, rate, watch, patience } }, planner) {
        const scores = [];
        let previous = await planner.result(model);
        let needs = [previous];
        for (let epoch = 1; epoch <= epochs && setbacksIn(scores) < patience; epoch++) {
          const continues = epoch > 1 ? previous : undefined;
          const inputs = {
            ...inputOf(previous, 'weights'),
            ...(continues && inputOf(previous, 'optimizer')),
          };
          const options = { epoch, rate: rate + setbacksIn(scores) };
          previous = await planner.step({ epoch, needs, action: () => ({ options, inputs, continues }) });
          const scored = watch && (await planner.epoch(watch.id, epoch));
          needs = scored ? [previous, scored] : [previous];
          if (scored?.record) scores.push(scored.record.metrics.value);
        }
      },
    }),

    score: define('score', {
      offers: 'metrics',
      options: { model: nodeLink('model', 'perEpoch'), every: z.int(), scale: z.int() },
      outline: async () => ({ metrics: { value: 'max' } }),
      async plan({ series, options: { every, scale } }, planner) {
        for (let epoch = 1; ; epoch++) {
          const model = await planner.epoch(series, epoch);
          if (!model) return;
          const action = () => ({ options: { scale }, inputs: inputOf(model, 'weights') });
          if ((epoch - 1) % every === 0) planner.step({ epoch, needs: [model], action });
          else planner.pass(epoch);
        }
      },
    }),

    publish: define('publish', {
      offers: 'files',
      options: { model: nodeLink('model'), to: pathLink('write') },
      async plan({ options: { model: link, to } }, planner) {
        const model = await planner.result(link);
        const action = () => ({ options: {}, inputs: inputOf(model, 'weights'), ...writing(to) });
        await planner.step({ needs: [model], action });
      },
    }),
  };
}
