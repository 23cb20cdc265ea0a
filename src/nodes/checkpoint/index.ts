import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { metricLink, modelOrStateLink, pathLink } from '../../common/links.ts';
import { count, countFromZero } from '../../common/schema.ts';
import { statIfPresent } from '../../common/walk.ts';
import { note } from '../../engine/reasons.ts';
import { asFile } from '../../engine/store/parts.ts';
import { defineNode } from '../define.ts';
import { type Candidate, checkRanking, epochsOf, modeOption } from '../shared/ranking.ts';
import { definitionOf, modelInputs } from '../shared/upstream.ts';
import { type Kept, manifestText, updateFolder } from './folder.ts';

const options = z.strictObject({
  model: modelOrStateLink().describe('A trainEpoch or trainCommand node.'),
  metric: metricLink()
    .optional()
    .describe('Such as `valid.accuracy`. Without one, the last epoch is chosen.'),
  mode: modeOption,
  keepBest: count.optional().describe('Also keeps the best so many epochs, as `epoch-N`.'),
  keepLast: countFromZero.default(0).describe('Also keeps the last so many.'),
  keepEvery: count.optional().describe('Also keeps every Nth.'),
  to: pathLink('write').optional().describe('A folder for copies under plain names, with a manifest.'),
});

type Options = z.output<typeof options>;

function keptEpochs(
  { metric, keepBest = 0, keepLast, keepEvery }: Options,
  all: Candidate[],
  best: Candidate[],
): (Candidate & { name: string })[] {
  const recent = all.slice(Math.max(0, all.length - keepLast));
  const regular = all.filter(({ epoch }) => keepEvery && epoch % keepEvery === 0);
  const wanted = new Set([...best.slice(0, keepBest), ...recent, ...regular].map(({ epoch }) => epoch));
  return [
    { ...best[0], name: metric ? 'best' : 'last' },
    ...(metric && keepLast > 0 ? [{ ...all[all.length - 1], name: 'last' }] : []),
    ...all.filter(({ epoch }) => wanted.has(epoch)).map((each) => ({ ...each, name: `epoch-${each.epoch}` })),
  ];
}

// The choice is made while planning. The step only names the chosen blobs, which is what makes `pipe gc` spare them.
export const checkpoint = defineNode<Options, { kept: Kept[]; hashesFiles?: true }>({
  type: 'checkpoint',
  description:
    "Chooses an epoch, and keeps it from `pipe gc`. Reports `epoch`, and that epoch's metrics from the node that `metric` names.",
  offers: 'model',
  runsIn: 'engine',
  isLight: true,
  sharesFolder: true,
  options,

  async outline({ options: given }, plan) {
    await checkRanking(given, plan);
    if (given.keepBest && !given.metric) throw new UserError('`keepBest` needs a `metric`.', ['keepBest']);
    if (given.to && statIfPresent(given.to.absolute)?.isFile())
      throw new UserError(`${given.to.text} is a file, and \`to\` needs a folder.`, ['to']);
    const scored = (await plan.outline((given.metric ?? given.model).id))?.metrics;
    // Its outputs are not listed, since they depend on which epochs are kept.
    return {
      facts: await definitionOf(plan, given.model),
      metrics: scored && { epoch: undefined, ...scored },
    };
  },

  async plan({ options: given }, planner) {
    const { needs, all, best, output } = await epochsOf(given, planner);
    return planner.step({
      needs,
      async action() {
        const chosen = keptEpochs(given, all, await best());
        const kept = chosen.map(({ name, epoch, step, evaluation }) => ({
          name,
          epoch,
          metrics: (given.metric ? evaluation : step)?.record?.metrics ?? {},
        }));
        const others = chosen.map(({ epoch, step }) => [`epoch-${epoch}`, { step, output }]);
        const { to } = given;
        // A folder's manifest needs the digests of whole files, and for weights in parts those take time.
        const hasParts = chosen.some(({ step }) => step.record?.outputs[output]?.inParts);
        return {
          options: { kept, hashesFiles: to && hasParts ? true : undefined },
          inputs: { ...modelInputs(chosen[0].step, output), ...Object.fromEntries(others) },
          kept: true,
          restore: to && ((record, restorer) => updateFolder(to.absolute, kept, record.outputs, restorer)),
          explain: ({ name, inNode, before }) => {
            if (name === 'hashesFiles') return inNode('to');
            const causes = inNode('metric', 'mode', 'keepBest', 'keepLast', 'keepEvery');
            const hasMoved = (before as Kept[])[0].epoch !== kept[0].epoch;
            return hasMoved ? [...causes, note(`the chosen epoch is now ${kept[0].epoch}`)] : causes;
          },
        };
      },
    });
  },

  async run({ options: { kept, hashesFiles }, inputs, write, store }) {
    const files = { ...inputs };
    for (const name of hashesFiles ? Object.keys(files) : []) files[name] = await asFile(store, files[name]);
    const manifest = await write({ 'manifest.json': manifestText(kept, files) });
    return { outputs: { ...inputs, ...manifest }, metrics: { epoch: kept[0].epoch, ...kept[0].metrics } };
  },
});
