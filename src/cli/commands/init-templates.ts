// The pipelines that `pipe init` writes for a user's own data.
import { UserError } from '../../common/errors.ts';
import { extensionOf, namesIn } from '../../data/formats/files.ts';
import { PICTURE_EXTENSIONS } from '../../data/formats/images.ts';
import { TABLE_EXTENSIONS, tableFormatOf } from '../../data/formats/tables/index.ts';
import { TEXT_EXTENSIONS } from '../../data/formats/text.ts';
import { findSplits } from '../found-splits.ts';

export interface DataSource {
  /** The data's path from the working directory. */
  path: string;
  /** The same path as the pipeline will write it. */
  spelled: string;
  target?: string;
}

/** As a YAML string. `${` is escaped, or it would be read as the start of a param. */
export const quoted = (text: string): string => JSON.stringify(text).replaceAll('${', '$$${');

function endsIn(extensions: readonly string[]): (name: string) => boolean {
  return (name) => extensions.includes(extensionOf(name));
}

export const isPicture = endsIn(PICTURE_EXTENSIONS);
const isTable = endsIn(Object.values(TABLE_EXTENSIONS).flat());
export const isText = endsIn(TEXT_EXTENSIONS);

export function splitLines({ path, spelled }: DataSource, isData: (name: string) => boolean): string {
  const splits = findSplits(path, spelled, isData);
  const missing = ['valid', 'test'].filter((split) => !splits.some(([name]) => name === split));
  const holdout = `    holdout: { ${missing.map((split) => `${split}: 0.1`).join(', ')} } # Carved out of train.`;
  return [
    '    splits:',
    ...splits.map(([split, file]) => `      ${split}: ${quoted(file)}`),
    ...(missing.length > 0 ? [holdout] : []),
  ].join('\n');
}

export function pipelineOf(name: string, title: string, epochs: number, nodes: string): string {
  return `# ${title}
#
#   pipe run ${name}.yaml                    trains, tests, and writes model/
#   pipe run ${name}.yaml --set epochs=${2 * epochs}    trains only the further epochs

params:
  epochs: ${epochs}

nodes:
${nodes}
  valid: { type: validate, model: train, data: data } # Runs on every epoch.
  best: { type: checkpoint, model: train, metric: valid.loss }
  test: { type: validate, model: best, data: data, split: test }
  ship: { type: export, model: best, to: model } # With \`format: onnx\`, for other programs.
`;
}

function images(source: DataSource): string {
  const nodes = `  data:
    type: loadData
    format: { type: images, size: 32 } # One folder for each class. A larger size sees more, and takes longer.
${splitLines(source, isPicture)}
  net: { type: buildModel, data: data, arch: { type: resnet, depth: 8 } }
  train:
    type: trainEpoch
    model: net
    data: data
    epochs: \${epochs}
    batchSize: 32
    optimizer: { type: adamw, lr: 2e-3 }
    preciseBatchNorm: 20 # Few pictures make few updates, too few for the running statistics to settle.
    # augment: [crop, flip] # Helps with photographs, but not with digits or letters.`;
  return pipelineOf('images', 'Classifies pictures with a small ResNet.', 10, nodes);
}

function table(source: DataSource): string {
  if (source.target === undefined) throw new UserError('Say which column to predict: --target COLUMN');
  const format = tableFormatOf(namesIn(source.path));
  const isOfFormat = endsIn(TABLE_EXTENSIONS[format]);
  const nodes = `  data:
    type: loadData
    format: { type: ${format} } # Add \`ignore: [id, name]\` for columns that should not be learned from.
    target: ${quoted(source.target)}
${splitLines(source, isOfFormat)}
  net: { type: buildModel, data: data, arch: { type: mlp, hidden: [64, 64] } }
  train:
    type: trainEpoch
    model: net
    data: data
    epochs: \${epochs}
    batchSize: 32
    optimizer: { type: adamw, lr: 3e-3 }
    earlyStopping: { metric: valid.loss, patience: 10 }`;
  return pipelineOf('table', 'Predicts one column of a table from the others.', 50, nodes);
}

function text(source: DataSource): string {
  const nodes = `  data:
    type: loadData
    format: { type: text, length: 64 } # By characters. For longer texts, add \`tokens: { type: bpe, size: 2000 }\`.
${splitLines(source, isText)}
  net: { type: buildModel, data: data, arch: { type: transformer, layers: 2, width: 64 } }
  train:
    type: trainEpoch
    model: net
    data: data
    epochs: \${epochs}
    batchSize: 32
    clipNorm: 1
    optimizer: { type: adamw, lr: 3e-3 }
    schedule: { type: inverseSqrt, warmupUpdates: 100 }`;
  return pipelineOf('text', 'Learns to continue a text, with a small Transformer.', 3, nodes);
}

const KINDS: [template: string, isOwn: (name: string) => boolean][] = [
  ['images', isPicture],
  ['table', (name) => isTable(name) && !isText(name)],
  ['text', endsIn(['txt'])],
];

/** Chooses the template for the kind of file that the data has most of. */
export function templateFor(path: string): string {
  const names = namesIn(path);
  const counts = KINDS.map(([, isOwn]) => names.filter(isOwn).length);
  if (counts.some(Boolean)) return KINDS[counts.indexOf(Math.max(...counts))][0];
  throw new UserError(
    `${path} holds no file that looks like a picture, a table or a text. Say which it is with --template.`,
  );
}

export const TEMPLATES: Record<string, (source: DataSource) => string> = { images, table, text };
