// A whole sweep as one input: a row for each copy of a node, with its metrics and the paths of its outputs.
import * as z from 'zod';
import { mapValues } from '../../common/collections.ts';
import { UserError, withinAsync } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import { inKeyOrder } from '../../common/identity.ts';
import { findLinks, type NodeLink, nodeLink } from '../../common/links.ts';
import { oneOrMany, withShorthand } from '../../common/schema.ts';
import { hasEnded, type Input, type PipelineNode, type Plan, type Step } from '../../engine/node-type.ts';
import { settingsOf } from '../../expressions/axes.ts';

/** One copy of a swept node. */
export interface SweepRow {
  id: string;
  node: string;
  /** Its value on each axis, with those that a random search drew. */
  matrix: Record<string, unknown>;
  status: 'done' | 'stopped' | 'diverged';
  /** Those of its last step that has a result. */
  metrics: Record<string, number>;
  /** For a node with epochs: the metrics of each that has a result. */
  epochs?: { epoch: number; metrics: Record<string, number> }[];
  /** The paths of copies of that last step's outputs, by name. */
  outputs: Record<string, string>;
}

export const sweepLink: z.ZodType<NodeLink> = withShorthand(
  'node',
  z.strictObject({
    node: nodeLink(undefined, 'gather').describe('A swept node, such as `valid` or `valid[way=frozen]`.'),
    over: oneOrMany(z.string())
      .optional()
      .describe(
        'The axes to gather along. This node gets a copy for each value of the others. Default: all.',
      ),
    outputs: oneOrMany(z.string(), 0)
      .optional()
      .describe('The outputs to take. Default: all, but none of a model or a data set.'),
  }),
).transform(({ node, over, outputs }) => ({ ...node, over, table: { outputs } }));

const sweepsIn = ({ options }: PipelineNode) => findLinks(options, 'node').filter(({ link }) => link.table);

function checkOutputs({ name, table }: NodeLink, known: readonly string[]): void {
  const absent = table?.outputs?.find((output) => !known.includes(output));
  if (absent) throw new UserError(`${name} has no output "${absent}". ${suggestion(absent, known)}`);
}

export async function checkGathered(node: PipelineNode, plan: Plan): Promise<void> {
  for (const { link, path } of sweepsIn(node)) {
    const checked = plan
      .outline(link.id)
      .then((outline) => outline?.outputs && checkOutputs(link, outline.outputs));
    await withinAsync(path, checked);
  }
}

/** A copy's steps, up to the epoch that the link names. */
async function stepsOf(id: string, { epoch }: NodeLink, plan: Plan): Promise<Step[]> {
  const [steps, last] = [await plan.steps(id), await plan.result({ id, epoch })];
  return steps.slice(0, steps.indexOf(last) + 1);
}

/** What a node that gathers waits for. A trial that diverged or was stopped is a row like any other. */
export async function gatheredSteps(node: PipelineNode, plan: Plan): Promise<Step[]> {
  const copies = sweepsIn(node).flatMap(({ link }) => (link.ids ?? []).map((id) => stepsOf(id, link, plan)));
  return (await Promise.all(copies)).flat().filter((step) => !hasEnded(step));
}

/** The rows, as they go into a key. Each output is added to `inputs`, and its name there stands for its path. */
export async function gatheredRows(
  link: NodeLink,
  plan: Plan,
  inputs: Record<string, Input>,
): Promise<SweepRow[]> {
  const rows: SweepRow[] = [];
  for (const id of link.ids ?? []) {
    const [node, steps] = [plan.node(id), await stepsOf(id, link, plan)];
    const [last, step] = [steps[steps.length - 1], steps.findLast(({ record }) => record)];
    const known = Object.keys(step?.record?.outputs ?? {}).sort();
    if (step) checkOutputs(link, known);
    const usual = ['model', 'state', 'data'].includes(node.type.offers) ? [] : known;
    const outputs: SweepRow['outputs'] = {};
    for (const output of step ? (link.table?.outputs ?? usual) : []) {
      outputs[output] = `gathered${Object.keys(inputs).length}`;
      inputs[outputs[output]] = { step: step as Step, output };
    }
    const epochs = steps.flatMap(({ epoch, record }) =>
      record && epoch !== undefined ? { epoch, metrics: record.metrics } : [],
    );
    rows.push({
      id,
      node: node.name,
      matrix: settingsOf(node),
      status: hasEnded(last) ? last.status : 'done',
      metrics: step?.record?.metrics ?? {},
      epochs: node.series ? epochs : undefined,
      outputs,
    });
  }
  return rows;
}

/** The rows as a program gets them. `paths` are those of the copies of the step's inputs. */
export function withPaths(rows: readonly SweepRow[], paths: Record<string, string>): SweepRow[] {
  return inKeyOrder(rows).map((row) => ({
    ...row,
    outputs: mapValues(row.outputs, (input) => paths[input]),
  }));
}
