// Knowledge distillation (Hinton et al., 2015). Like every file here, it uses only what `pipe-ml` gives to any plugin.
import * as z from 'zod';
import { defineObjective, type ModelFacts, matchClasses, tf, UserError } from '../plugins/component-kit.ts';

function givesLogits({ columns: { targets }, shape }: ModelFacts): boolean {
  return !!targets && targets.kind !== 'values' && shape.at(-1) !== 1;
}

/** A student that was built on unlabelled data has no classes of its own, and learns the teacher's. */
function areLogits(student: ModelFacts, teacher: ModelFacts): boolean {
  return givesLogits(student.columns.targets ? student : teacher);
}

/** The teacher's number for each of the student's classes. Nothing if their outputs are in one order already. */
function classOrder(student: ModelFacts, teacher: ModelFacts): number[] | undefined {
  const [own, known] = [student, teacher].map(
    ({ columns: { targets } }) => targets && 'names' in targets && targets.names,
  );
  if (!own || !known || `${own}` === `${known}`) return undefined;
  const order = matchClasses(own, known);
  if (order && givesLogits(student) && givesLogits(teacher)) return order;
  throw new UserError(
    `The student's classes are ${own.slice(0, 12)}, and the teacher's ${known.slice(0, 12)}.`,
  );
}

function vocabularyOf({ columns: { inputs, targets } }: ModelFacts): string {
  const text = targets?.kind === 'text' ? targets : inputs.tokens;
  return text?.kind === 'text' ? JSON.stringify([text.vocabulary, text.merges, text.tokenizer]) : '';
}

function checkComparable(student: ModelFacts, teacher: ModelFacts): void {
  const activation = areLogits(student, teacher) && (teacher.finalActivation ?? student.finalActivation);
  if (activation) throw new UserError(`A model ends in a ${activation}. For logits, give it \`data\`.`);
  if (student.shape.includes(-1) && vocabularyOf(student) !== vocabularyOf(teacher))
    throw new UserError(
      'The student and the teacher are compared token by token, so they need one tokenizer.',
    );
  const wanted = teacher.shape.with(-1, classOrder(student, teacher)?.length ?? Number(teacher.shape.at(-1)));
  if (`${wanted}` !== `${student.shape}`)
    throw new UserError(
      `The student gives [${student.shape}] for a sample, and the teacher [${teacher.shape}].`,
    );
}

export const distillation = defineObjective({
  type: 'distillation',
  description: 'The model learns the outputs of a frozen `teacher`. Reports `distillation` and `supervised`.',
  options: {
    weight: z
      .number()
      .gt(0)
      .max(1)
      .default(0.5)
      .describe("The teacher's share of the loss. At 1, no targets are read."),
    temperature: z.number().positive().optional().describe("Divides both models' logits. Default: 2."),
  },
  create: ({ weight, temperature }) => ({
    models: { teacher: { role: 'frozen' } },
    usesLoss: weight < 1,
    reports: { distillation: 'min', ...(weight < 1 && { supervised: 'min' }) },
    check({ model, teacher }) {
      checkComparable(model, teacher);
      if (temperature && !areLogits(model, teacher))
        throw new UserError('The models give no logits of classes or tokens. Remove this.', ['temperature']);
    },
    compute({ models: { model, teacher }, loss, mean }) {
      const [output, order, softening] = [model(), classOrder(model, teacher), temperature ?? 2];
      const wanted = order ? tf.gather(teacher(), order, output.rank - 1) : teacher();
      const [own, theirs] = [output, wanted].map((logits) => tf.logSoftmax(tf.div(logits, softening)));
      // The square keeps the size of the gradient the same at any temperature.
      const divergence = tf.mul(tf.sum(tf.mul(tf.exp(theirs), tf.sub(theirs, own)), -1), softening ** 2);
      const terms = areLogits(model, teacher) ? divergence : tf.squaredDifference(output, wanted);
      const distillation = mean(terms);
      const metrics = { distillation, ...(weight < 1 && { supervised: loss(output) }) };
      const supervised = tf.mul(metrics.supervised ?? 0, 1 - weight);
      return { loss: tf.add(tf.mul(distillation, weight), supervised), metrics };
    },
  }),
});
