// Learning rates, against those that fairseq's and Classy Vision's own schedulers gave.
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { check } from '../../src/common/schema.ts';
import { schedules } from '../../src/training/schedules/index.ts';
import { casesOf, expectClose } from '../support/numbers.ts';

const UPDATES = 60;

const scalesOf = (values) => values.map((value) => value / values[0]);
const warmup = (given) => ({ warmupUpdates: given.warmup_updates, warmupFrom: given.warmup_init_lr });

/** Each upstream scheduler's options in pipe's words. */
const FAIRSEQ = {
  inverse_sqrt: (given) => ({ type: 'inverseSqrt', ...warmup(given) }),
  polynomial_decay: (given) => ({
    type: 'polynomial',
    ...warmup(given),
    warmupRatio: given.warmup_ratio,
    totalUpdates: given.total_num_update,
    endLr: given.end_learning_rate,
    power: given.power,
  }),
  cosine: (given) => ({
    type: 'cosine',
    ...warmup(given),
    minLr: given.min_lr,
    period: given.lr_period_updates,
    periodFactor: given.t_mult,
    restartFactor: given.lr_shrink,
  }),
  tri_stage: (given) => ({
    type: 'triStage',
    warmupUpdates: given.warmup_steps,
    holdUpdates: given.hold_steps,
    decayUpdates: given.decay_steps,
    ratios: given.phase_ratio,
    totalUpdates: given.max_update,
    startScale: given.init_lr_scale,
    endScale: given.final_lr_scale,
  }),
  triangular: (given) => ({
    type: 'triangular',
    maxLr: given.max_lr,
    period: given.lr_period_updates,
    factor: given.lr_shrink,
    shrinkMin: given.shrink_min,
  }),
  fixed: (given) => ({
    type: 'fixed',
    scales: scalesOf(given.lr),
    annealFrom: given.force_anneal,
    factor: given.lr_shrink,
    warmupUpdates: given.warmup_updates,
  }),
  reduce_lr_on_plateau: (given) => ({
    type: 'plateau',
    metric: 'valid.loss',
    ...warmup(given),
    factor: given.lr_shrink,
    patience: given.lr_patience,
    threshold: given.lr_threshold,
  }),
};

const CLASSY = {
  constant: (given) => [given.value, 'constant'],
  linear: (given) => [given.start_value, { type: 'linear', endLr: given.end_value }],
  cosine: (given) => [given.start_value, { type: 'cosine', minLr: given.end_value }],
  polynomial: (given) => [given.base_value, { type: 'polynomial', power: given.power }],
  step: ({ values }) => [values[0], { type: 'step', scales: scalesOf(values) }],
  multistep: ({ values, milestones }) => [
    values[0],
    { type: 'multistep', scales: scalesOf(values), milestones },
  ],
  step_with_fixed_gamma: (given) => [
    given.base_value,
    { type: 'step', drops: given.num_decays, factor: given.gamma },
  ],
  composite({ schedulers, lengths, interval_scaling: scaling = [] }) {
    const parts = schedulers.map((each, index) => {
      const [lr, schedule] = CLASSY[each.name](each);
      return { schedule, lr, share: lengths[index], rescale: scaling[index] !== 'fixed' };
    });
    return [1, { type: 'composite', parts }];
  },
};

function ratesOf(schedule, lr, { epochs = 12, scores = [], direction = 'min' } = {}) {
  return range(UPDATES).map((update) => {
    const done = Math.floor((update * epochs) / UPDATES);
    const seen = range(scores.length && done).map((index) => ({
      epoch: index + 1,
      updates: ((index + 1) * UPDATES) / epochs,
      value: scores[index],
    }));
    const course = { lr, epoch: done + 1, totalUpdates: () => UPDATES, totalEpochs: () => epochs };
    return schedules.create(schedules.choose(schedule))({ ...course, watched: { scores: seen, direction } })(
      update,
    );
  });
}

test.each(casesOf('values/schedules', /^fairseq/))(
  '$name is matched',
  ({ name, options, inputs, expected }) => {
    const direction = options.maximize_best_checkpoint_metric ? 'max' : 'min';
    const schedule = FAIRSEQ[name.split('/')[1]](options);
    expectClose(
      ratesOf(schedule, options.lr[0], { scores: inputs.valid_scores, direction }),
      expected.lr,
      1e-8,
    );
  },
);

test.each(casesOf('values/schedules', /^classy/))('$name is matched', ({ options, expected }) => {
  const [lr, schedule] = CLASSY[options.name](options);
  expectClose(ratesOf(schedule, lr, { epochs: options.num_epochs }), expected.lr, 1e-8);
});

describe('where upstream has no value', () => {
  test('cosine stays at minLr after totalUpdates', () => {
    const rates = ratesOf({ type: 'cosine', totalUpdates: 10, minLr: 0.25 }, 1);
    expect(rates.slice(10)).toEqual(Array(50).fill(0.25));
  });

  test('step drops by epochs or by updates', () => {
    const at = (schedule) => [0, 9, 10, 20].map((update) => ratesOf(schedule, 1)[update]);
    expect(at({ type: 'step', everyEpochs: 2, factor: 0.5 })).toEqual([1, 1, 0.5, 0.25]);
    expect(at({ type: 'step', everyUpdates: 9, factor: 0.5 })).toEqual([1, 0.5, 0.5, 0.25]);
  });

  test('a warm-up ratio that rounds down to nothing divides by no zero', () => {
    for (const type of ['constant', 'linear', 'polynomial', 'cosine', 'inverseSqrt'])
      expect(ratesOf({ type, warmupRatio: 0.001 }, 0.5)[0], type).toBe(0.5);
  });

  test('plateau never goes below minLr, and NaN is no improvement', () => {
    const schedule = { type: 'plateau', metric: 'valid.loss', factor: 0.5, minLr: 0.2 };
    const rates = ratesOf(schedule, 1, { scores: [1, ...Array(11).fill(Number.NaN)] });
    expect([5, 10, 15, 20, 59].map((update) => rates[update])).toEqual([1, 0.5, 0.25, 0.2, 0.2]);
  });

  test('a part of a composite that is given in updates starts from its own update 0', () => {
    const parts = [{ schedule: 'constant', updates: 50 }, { schedule: 'linear' }];
    expectClose(ratesOf({ type: 'composite', parts }, 1).slice(49, 53), [1, 1, 0.9, 0.8]);
  });
});

test.each([
  [{ type: 'constant', warmupFrom: 0.1 }, /needs a warm-up/],
  [{ type: 'cosine', warmupFrom: 0.1 }, /needs a warm-up/],
  [{ type: 'constant', warmupUpdates: 2, warmupRatio: 0.1 }, /not both/],
  [{ type: 'cosine', periodFactor: 2 }, /need a `period`/],
  [{ type: 'cosine', period: 5, totalUpdates: 9 }, /Remove `totalUpdates`/],
  [{ type: 'step', everyEpochs: 2, totalUpdates: 9 }, /Remove `totalUpdates`/],
  [{ type: 'step', scales: [1, 0.5], factor: 0.5 }, /`factor` would do nothing/],
  [{ type: 'fixed', factor: 0.5 }, /`annealFrom`/],
  [{ type: 'triangular', maxLr: 1, shrinkMin: true }, /`factor`/],
])('%j is refused, since an option would do nothing', (schedule, message) => {
  expect(check(schedules.schema, schedule).complaints?.[0].message).toMatch(message);
});
