// Checks that inherited weights go on standing for the same classes and tokens. Shapes that fit are no proof of that.
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import type { NodeLink } from '../../common/links.ts';
import { describeColumn } from '../../data/columns.ts';
import type { Plan } from '../../engine/node-type.ts';
import type { Definition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { type Design, inheritedHead } from './design.ts';
import type { Options } from './options.ts';

/** The outputs that predict classes with inherited weights. The main one has no `head`. */
function inheritedClassifiers({ definition, inherited }: Design) {
  return [undefined, ...Object.keys(definition.heads ?? {})].flatMap((head) => {
    const targets = (head ? definition.heads?.[head] : definition)?.targets;
    const kept = inheritedHead(networkOf(definition).weights, inherited, head);
    return (targets?.kind === 'classes' || targets?.kind === 'masks') && kept.length > 0
      ? { head, targets, kept }
      : [];
  });
}

/** If a class that the source knows had another number now, its answers would get a wrong name. */
export function checkSameClasses(made: Design, old: Definition): void {
  for (const { head, targets, kept } of inheritedClassifiers(made)) {
    const before = (head ? old.heads?.[head] : old)?.targets;
    if (before?.kind !== targets.kind) continue;
    if (targets.names.every((name, at) => [-1, at].includes(before.names.indexOf(name)))) continue;
    throw new UserError(
      `The source learned ${describeColumn(before)}, and the data has ${describeColumn(targets)}. List its output layer under \`reset\`: ${listed(kept)}.`,
      [head ? 'heads' : 'data'],
    );
  }
}

/** A file with no definition does not name its classes, so the pipeline must list them. */
export function checkClassesListed(options: Options, plan: Plan, made: Design): void {
  const listsClasses = ({ id }: NodeLink): boolean =>
    !!(plan.node(id).options as { classes?: unknown }).classes;
  for (const { head, targets, kept } of inheritedClassifiers(made)) {
    // The values in the masks give their classes an order.
    if (targets.kind === 'masks' || targets.names.every((name, at) => name === `${at}`)) continue;
    const links = [(head ? options.heads?.[head].data : options.data) ?? []].flat();
    if (links.some(listsClasses)) continue;
    throw new UserError(
      `${options.weights?.text} does not say which class each output stands for. List them in the model's order on "${links[0].name}", ` +
        `as in \`classes: [${listed(targets.names)}]\`, or list the output layer under \`reset\`: ${listed(kept)}.`,
      [head ? 'heads' : 'data'],
    );
  }
}

/** Nor does it name its tokens, and pipe numbers those itself unless a tokenizer brings its ids. */
export function checkVocabulary({ weights }: Options, { definition, inherited }: Design): void {
  const tables = networkOf(definition).weights.filter(({ name, vocabularyOf }) => {
    const column = vocabularyOf === 'targets' ? definition.targets : definition.inputs.tokens;
    return vocabularyOf && column?.kind === 'text' && !column.own && inherited.includes(name);
  });
  if (tables.length === 0) return;
  throw new UserError(
    `${weights?.text} does not say which token each row of ${listed(tables.map(({ name }) => name))} stands for. ` +
      'List that under `reset`, give data of ready-made token numbers, or put the definition that pipe wrote beside the file.',
    ['weights'],
  );
}
