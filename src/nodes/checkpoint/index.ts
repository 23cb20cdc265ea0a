import * as z from 'zod';
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { metricLink, nodeLink, pathLink } from '../../common/links.ts';
import { count, countFromZero, direction } from '../../common/schema.ts';
import { statIfPresent } from '../../common/walk.ts';
import { note } from '../../engine/reasons.ts';
import { defineNode } from '../define.ts';
import { type Candidate, checkRanking, epochsOf, scoredOutput } from '../shared/ranking.ts';
import { definitionOf, modelInputs, modelOutline } from '../shared/upstream.ts';
import { type Kept, manifestText, updateFolder } from './folder.ts';

const options = z.strictObject({
  model: nodeLink('model').describe('A trainEpoch node.'),
  metric: metricLink()
    .optional()
    .describe('Such as `valid.accuracy`. Without one, the last epoch is chosen.'),
  mode: direction
    .optional()
    .describe('Whether a higher or a lower `metric` is better. pipe knows this for its own metrics.'),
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
  const epochs = unique([...best.slice(0, keepBest), ...recent, ...regular].map(({ epoch }) => epoch)).sort(
    (a, b) => a - b,
  );
  return [
    { ...best[0], name: metric ? 'best' : 'last' },
    ...(metric && keepLast > 0 ? [{ ...all[all.length - 1], name: 'last' }] : []),
    ...epochs.map((epoch) => ({ ...all[epoch - 1], name: `epoch-${epoch}` })),
  ];
}

// The choice is made while planning. The step only names the chosen blobs, which is what makes `pipe gc` spare them.
export const checkpoint = defineNode<Options, { kept: Kept[] }>({
  type: 'checkpoint',
  version: 1,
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
      ...modelOutline(await definitionOf(plan, given.model), scored && { epoch: undefined, ...scored }),
      outputs: undefined,
    };
  },

  async plan({ options: given }, planner) {
    const { needs, all, best } = await epochsOf(given, planner);
    const output = scoredOutput(given, planner);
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
        return {
          options: { kept },
          inputs: { ...modelInputs(chosen[0].step, output), ...Object.fromEntries(others) },
          kept: true,
          restore: to && ((record, restorer) => updateFolder(to.absolute, kept, record.outputs, restorer)),
          explain: ({ inNode, before }) => {
            const moved =
              (before as Kept[])[0].epoch === kept[0].epoch
                ? []
                : [note(`the chosen epoch is now ${kept[0].epoch}`)];
            return [...inNode('metric', 'mode', 'keepBest', 'keepLast', 'keepEvery'), ...moved];
          },
        };
      },
    });
  },

  async run({ options: { kept }, inputs, write }) {
    const manifest = await write({ 'manifest.json': manifestText(kept, inputs) });
    return { outputs: { ...inputs, ...manifest }, metrics: { epoch: kept[0].epoch, ...kept[0].metrics } };
  },
});
