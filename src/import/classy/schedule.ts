// Classy Vision's parameter schedulers, each a function of the share of training that is done.
import * as z from 'zod';
import { range, sum } from '../../common/collections.ts';
import { count, countFromZero, nonNegative, positive } from '../../common/schema.ts';
import { nameOf, type Options, type Section, tidy, unless } from '../section.ts';

export interface Rates {
  /** The rate that `schedule` starts from, or scales. */
  lr: number;
  schedule?: Options;
}

interface Span {
  epochs: number;
  /** It is a part of a composite, which decides when the rate may change. */
  isPart?: boolean;
  /** It takes its own part of training for the whole. */
  rescaled?: boolean;
}

const values = z.array(nonNegative).min(1);

/** Early releases said `start_lr` for `start_value`. */
function rateOf(section: Section, prefix: string): number {
  return section.get(section.has(`${prefix}_lr`) ? `${prefix}_lr` : `${prefix}_value`, nonNegative);
}

function scaled(rates: number[]): { lr: number; scales: number[] } {
  const lr = Math.max(...rates);
  return { lr, scales: rates.map((rate) => (lr > 0 ? tidy(rate / lr) : 1)) };
}

function evenSteps(rates: number[], epochs: number, byEpoch: boolean): Rates {
  const { lr, scales } = scaled(rates);
  if (!byEpoch || epochs % rates.length === 0) return { lr, schedule: { type: 'step', scales } };
  const milestones = range(rates.length - 1).map((drop) => Math.ceil(((drop + 1) * epochs) / rates.length));
  return { lr, schedule: { type: 'multistep', milestones, scales } };
}

function multistep(section: Section, { epochs, rescaled }: Span): Rates {
  const rates = section.get('values', values);
  const evenly = range(rates.length - 1).map((drop) => (drop + 1) * Math.ceil(epochs / rates.length));
  const milestones = section.get('milestones', z.array(count).default(evenly));
  if (milestones.length !== rates.length - 1)
    section.fail('milestones', 'There must be one fewer than `values`.');
  const { lr, scales } = scaled(rates);
  if (milestones.length === 0) return { lr };
  if (!rescaled) return { lr, schedule: { type: 'multistep', milestones, scales } };
  // Within a rescaled part, a milestone is a share of that part, and no longer an epoch.
  const ends = [...milestones.map((milestone) => Math.min(milestone, epochs)), epochs];
  const parts = rates
    .map((rate, at) => ({
      schedule: 'constant',
      share: tidy((ends[at] - (ends[at - 1] ?? 0)) / epochs),
      lr: rate,
    }))
    .filter(({ share }) => share > 0);
  return parts.length > 1 ? { lr, schedule: { type: 'composite', parts } } : { lr: parts[0].lr };
}

function composite(section: Section, span: Span): Rates {
  const schedulers = section.children('schedulers');
  const each = <Item>(item: z.ZodType<Item>): z.ZodType<Item[]> =>
    z.array(item).length(schedulers.length, 'needs one entry for each of `schedulers`.');
  const lengths = section.get('lengths', each(positive));
  if (Math.abs(sum(lengths) - 1) > 1e-3) section.fail('lengths', 'They must add up to 1.');
  const scaling = section.get('interval_scaling', each(z.enum(['rescaled', 'fixed'])).optional());
  const translated = schedulers.map((part, at) =>
    ratesOf(part, { ...span, isPart: true, rescaled: span.rescaled || scaling?.[at] !== 'fixed' }),
  );
  if (translated.length === 1) return translated[0];
  const lr = Math.max(...translated.map((part) => part.lr));
  const parts = translated.map((part, at) => ({
    schedule: part.schedule ?? 'constant',
    share: at < lengths.length - 1 ? lengths[at] : undefined,
    lr: unless(lr, part.lr),
    rescale: unless(true, scaling?.[at] !== 'fixed'),
  }));
  return { lr, schedule: { type: 'composite', parts } };
}

/** The rate of a scheduler that pipe lacks, which is the default of Classy Vision's `sgd`. */
const STAND_IN = 0.1;

export function ratesOf(section: Section, span: Span): Rates {
  const name = nameOf(section);
  section.skip('num_epochs');
  const interval = section.get(
    'update_interval',
    z.enum(['step', 'epoch']).default(name === 'step' ? 'epoch' : 'step'),
  );
  const byEpoch = interval === 'epoch' && !span.isPart;
  if (byEpoch && ['linear', 'cosine', 'polynomial', 'composite'].includes(name))
    section.note('update_interval', 'The rate changes with every update, and not once an epoch.');
  switch (name) {
    case 'constant':
      return { lr: section.get('value', nonNegative) };
    case 'linear':
    case 'cosine': {
      const lr = rateOf(section, 'start');
      const end = unless(0, rateOf(section, 'end'));
      return { lr, schedule: { type: name, [name === 'linear' ? 'endLr' : 'minLr']: end } };
    }
    case 'polynomial':
      return { lr: rateOf(section, 'base'), schedule: { type: name, power: section.get('power', positive) } };
    case 'step':
      return evenSteps(section.get('values', values), span.epochs, byEpoch);
    case 'step_with_fixed_gamma': {
      const [base, gamma] = [rateOf(section, 'base'), section.get('gamma', positive)];
      const rates = range(section.get('num_decays', countFromZero.max(1000)) + 1).map(
        (drop) => base * gamma ** drop,
      );
      return evenSteps(rates, span.epochs, byEpoch);
    }
    case 'multistep':
      return multistep(section, span);
    case 'composite':
      return composite(section, span);
    default:
      section.leaveOut(`pipe has no scheduler "${name}". A constant rate of ${STAND_IN} stands in.`);
      return { lr: STAND_IN };
  }
}
