// The pipelines that `pipe init` writes for a user's own data.
import { readdirSync } from 'node:fs';
import { extname, join } from 'node:path';
import { UserError } from '../common/errors.ts';
import { statIfPresent, walk } from '../common/walk.ts';

export interface Subject {
  /** Where the data is, from here, and as the pipeline will spell it. */
  path: string;
  spelled: string;
  target?: string;
}

/** A param's `${` would be read as one. */
const quoted = (text: string): string => JSON.stringify(text).replaceAll('${', '$$${');

const SPLIT_FOLDERS = {
  train: /^train(ing)?$/i,
  valid: /^(val|valid|validation|dev)$/i,
  test: /^test(ing)?$/i,
};

/** A folder that holds train/ and test/ has its splits already, and they must not be taken for classes. */
function splitLines({ path, spelled }: Subject): string {
  const entries = statIfPresent(path)?.isDirectory() ? readdirSync(path) : [];
  const nameOf = (entry: string): string =>
    statIfPresent(join(path, entry))?.isFile() ? entry.replace(/\..*/, '') : entry;
  const found = Object.entries(SPLIT_FOLDERS).flatMap(([split, pattern]) => {
    const entry = entries.find((each) => pattern.test(nameOf(each)));
    return entry ? [[split, `${spelled}/${entry}`]] : [];
  });
  const splits = found[0]?.[0] === 'train' ? found : [['train', spelled]];
  const missing = ['valid', 'test'].filter((split) => !splits.some(([name]) => name === split));
  const holdout = `    holdout: { ${missing.map((split) => `${split}: 0.1`).join(', ')} } # Carved out of train.`;
  return [
    '    splits:',
    ...splits.map(([split, file]) => `      ${split}: ${quoted(file)}`),
    ...(missing.length > 0 ? [holdout] : []),
  ].join('\n');
}

function pipelineOf(name: string, title: string, epochs: number, nodes: string): string {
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

function images(subject: Subject): string {
  const nodes = `  data:
    type: loadData
    format: { type: images, size: 32 } # One folder for each class. A larger size sees more, and takes longer.
${splitLines(subject)}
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

const TABLE_FORMATS: Record<string, string> = {
  '.jsonl': 'jsonl',
  '.ndjson': 'jsonl',
  '.parquet': 'parquet',
};

function table(subject: Subject): string {
  if (subject.target === undefined) throw new UserError('Say which column to predict: --target COLUMN');
  const [file = ''] = statIfPresent(subject.path)?.isDirectory()
    ? readdirSync(subject.path).filter((name) => !name.startsWith('.'))
    : [subject.path];
  const format = TABLE_FORMATS[extname(file.toLowerCase().replace(/\.gz$/, ''))] ?? 'csv';
  const nodes = `  data:
    type: loadData
    format: { type: ${format} } # Add \`ignore: [id, name]\` for columns that should not be learned from.
    target: ${quoted(subject.target)}
${splitLines(subject)}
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

function text(subject: Subject): string {
  const nodes = `  data:
    type: loadData
    format: { type: text, length: 64 } # By characters. For longer texts, add \`tokens: { type: bpe, size: 2000 }\`.
${splitLines(subject)}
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

const ENDINGS: [template: string, endings: RegExp][] = [
  ['images', /\.(png|jpe?g|webp|gif|tiff?|avif)$/i],
  ['table', /\.(csv|tsv|jsonl|ndjson|parquet)(\.gz)?$/i],
  ['text', /\.txt(\.gz)?$/i],
];

/** By the kind of file that the data has most of. */
export function templateFor(path: string): string {
  const names = statIfPresent(path)?.isDirectory() ? [...walk(path)].map(({ name }) => name) : [path];
  const counts = ENDINGS.map(([, endings]) => names.filter((name) => endings.test(name)).length);
  if (counts.some(Boolean)) return ENDINGS[counts.indexOf(Math.max(...counts))][0];
  throw new UserError(
    `${path} holds no file that looks like a picture, a table or a text. Say which it is with --template.`,
  );
}

export const TEMPLATES: Record<string, (subject: Subject) => string> = { images, table, text };
