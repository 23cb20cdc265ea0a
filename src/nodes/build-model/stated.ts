// A file with no definition does not say what its rows stand for. Shapes that fit are no proof, so the pipeline must say.
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import type { NodeLink } from '../../common/links.ts';
import type { Plan } from '../../engine/node-type.ts';
import { networkOf } from '../../models/network.ts';
import { type Design, inheritedHead } from './design.ts';
import type { Options } from './options.ts';

function checkClassOrder(options: Options, plan: Plan, { definition, inherited }: Design): void {
  const listsClasses = ({ id }: NodeLink): boolean =>
    !!(plan.node(id).options as { classes?: unknown }).classes;
  for (const head of [undefined, ...Object.keys(definition.heads ?? {})]) {
    const targets = (head ? definition.heads?.[head] : definition)?.targets;
    if (targets?.kind !== 'classes' || targets.names.every((name, at) => name === `${at}`)) continue;
    const links = [(head ? options.heads?.[head].data : options.data) ?? []].flat();
    const kept = inheritedHead(networkOf(definition).weights, inherited, head);
    if (kept.length === 0 || links.some(listsClasses)) continue;
    throw new UserError(
      `${options.weights?.text} does not say which class each output stands for. List them in the model's order on "${links[0].name}", ` +
        `as in \`classes: [${listed(targets.names)}]\`, or list the output layer under \`reset\`: ${listed(kept)}.`,
      [head ? 'heads' : 'data'],
    );
  }
}

/** pipe numbers a text's tokens itself, even with a Hugging Face tokenizer. */
function checkVocabulary({ weights }: Options, { definition, inherited }: Design): void {
  const tables = networkOf(definition).weights.filter(({ name, vocabularyOf }) => {
    const column = vocabularyOf === 'targets' ? definition.targets : definition.inputs.tokens;
    return vocabularyOf && column?.kind === 'text' && inherited.includes(name);
  });
  if (tables.length === 0) return;
  throw new UserError(
    `${weights?.text} does not say which token each row of ${listed(tables.map(({ name }) => name))} stands for. ` +
      'List that under `reset`, give data of ready-made token numbers, or put the definition that pipe wrote beside the file.',
    ['weights'],
  );
}

export function checkStated(options: Options, plan: Plan, made: Design): void {
  checkClassOrder(options, plan, made);
  checkVocabulary(options, made);
}
