// The YAML that `pipe init` writes, as a person would have.
import { mapValues } from '../../common/collections.ts';
import { isPlainObject } from '../../common/identity.ts';
import type { Layout } from './layout.ts';

/** Turns a path from the working directory into one from the pipeline's folder. */
export type Spell = (path: string) => string;

/** The part of a pipeline that depends on its model. */
export interface Recipe {
  title: string;
  epochs: number;
  /** The nodes `net` and `train`, and any that they need. */
  nodes: string;
  /** More options of the nodes `valid` and `test`. */
  valid?: string;
  test?: string;
}

/** As a YAML string. `${` is escaped, or it would be read as the start of a param. */
export const quoted = (text: string): string => JSON.stringify(text).replaceAll('${', '$$${');

function flow(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(flow).join(', ')}]`;
  if (!isPlainObject(value)) return typeof value === 'string' ? quoted(value) : String(value);
  const entries = Object.entries(value).filter(([, each]) => each !== undefined);
  return `{ ${entries.map(([name, each]) => `${name}: ${name === 'type' ? each : flow(each)}`).join(', ')} }`;
}

export function dataNode(
  { format, splits, target, holdoutFrom, comment }: Omit<Layout, 'notes'>,
  spell: Spell,
  holdsOut = true,
): string {
  const missing = holdsOut ? ['valid', 'test'].filter((split) => !splits[split]) : [];
  const filesOf = (given: Layout['splits'][string]): string =>
    flow(typeof given === 'string' ? spell(given) : mapValues(given, (path) => spell(path)));
  return [
    '  data:',
    '    type: loadData',
    `    format: ${flow(format)}${comment ? ` # ${comment}` : ''}`,
    target !== undefined && `    target: ${quoted(target)}`,
    '    splits:',
    ...Object.entries(splits).map(([split, given]) => `      ${split}: ${filesOf(given)}`),
    missing.length > 0 &&
      `    holdout: { ${missing.map((split) => `${split}: 0.1`).join(', ')} } # Carved out of train.`,
    missing.length > 0 && holdoutFrom && `    holdoutFrom: ${holdoutFrom} # Neighbouring samples are alike.`,
  ]
    .filter(Boolean)
    .join('\n');
}

export function pipelineText(
  name: string,
  data: string,
  { title, epochs, nodes, valid, test = valid }: Recipe,
): string {
  const commands = [
    [`pipe peek ${name}.yaml`, 'shows a few samples as the model will get them'],
    [`pipe run ${name}.yaml`, 'trains, tests, and writes model/'],
    [`pipe run ${name}.yaml --set epochs=${2 * epochs}`, 'trains only the further epochs'],
  ];
  const more = (options?: string): string => (options ? `, ${options}` : '');
  return `# ${title}
#
${commands.map(([command, does]) => `#   ${command.padEnd(commands[2][0].length)}    ${does}`).join('\n')}

params:
  epochs: ${epochs}

nodes:
${data}
    # limit: 1000 # For a quick first try, trains on only this many samples.
${nodes}
  valid: { type: validate, model: train, data: data${more(valid)} } # Runs on every epoch.
  best: { type: checkpoint, model: train, metric: valid.loss }
  test: { type: validate, model: best, data: data, split: test${more(test)} }
  ship: { type: export, model: best, to: model } # With \`format: onnx\`, for other programs.
`;
}
