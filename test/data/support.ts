// Loads data through the engine, and shows it as a model would get it. Also makes small files of each format.
import sharp from 'sharp';
import { range } from '../../src/common/collections.ts';
import { collator } from '../../src/data/batching/collate.ts';
import { readers } from '../../src/data/formats/index.ts';
import { inputsOfSample, rolesOf } from '../../src/data/formats/reader.ts';
import { readUnlabelled } from '../../src/data/loading/unlabelled.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { storedSplit } from '../../src/nodes/load-data/splits.ts';
import { attempt, run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

export function rowsOf({ shape, values }) {
  const width = values.length / shape[0];
  return range(shape[0]).map((row) => [...values.subarray(row * width, (row + 1) * width)]);
}

function projectWith(files, options) {
  return createProject({ ...files, 'pipeline.yaml': { nodes: { data: { type: 'loadData', ...options } } } });
}

export async function loaded(files, options) {
  const project = projectWith(files, options);
  const report = await run(project);
  const { metrics, outputs } = report.step('data');
  const store = openStore(project.path('artifacts'));
  const open = (name = 'train', heldWhole) => storedSplit(store, outputs[name].digest, heldWhole);
  const { inputs, targets } = open(Object.keys(outputs)[0]);
  /** All of a split as one batch, for a model with these columns. */
  function batch(name = 'train', model = { inputs, targets }) {
    const split = open(name);
    return collator(split, model)(split, range(split.count));
  }
  return {
    project,
    store,
    metrics,
    facts: report.events.findLast(({ step }) => step?.record)?.step.record.facts,
    notices: report.notices,
    digests: Object.fromEntries(Object.entries(outputs).map(([name, { digest }]) => [name, digest])),
    columns: { inputs, targets },
    open,
    batch,
    classesOf: (name) => [...batch(name).targets.values].map((id) => targets.names[id]),
  };
}

/** The message with which the data, or its options, are refused. */
export async function refusal(files, options) {
  const report = await (async () => attempt(projectWith(files, options)))().catch((error) => ({
    errors: error.message,
  }));
  if (!report.errors) throw new Error('The data was accepted.');
  if (/\n\s+at .*:\d+:\d+/.test(report.errors)) throw new Error(`It crashed: ${report.errors}`);
  return report.errors;
}

/** What a format makes of one file, without the engine. */
export async function readAs(content, format, target?: string) {
  const reader = readers.create(readers.choose(format));
  const sources = {
    [rolesOf(reader)[0]]: { path: createProject({ file: content }).path('file'), name: 'file' },
  };
  const notices = new Set<string>();
  const reading = { target, split: 'train', warn: (message) => notices.add(message) };
  const survey = await reader.survey?.(sources, reading);
  const samples = [];
  for await (const sample of reader.read(sources, { ...reading, survey }))
    samples.push({ inputs: await inputsOfSample(sample), target: sample.target, row: sample.row?.() });
  return {
    samples,
    rows: samples.map(({ row }) => row && Object.values(row)),
    names: Object.keys(samples[0]?.row ?? {}),
    roles: Object.fromEntries(survey?.roles.map(({ name, role }) => [name, role]) ?? []),
    notices: [...notices].join('\n'),
  };
}

export async function newFiles(paths, columns, options) {
  const batches = [];
  for await (const batch of readUnlabelled(paths, columns, options)) batches.push(batch);
  return {
    batches,
    rows: batches.flatMap(({ batch }) => rowsOf(Object.values(batch)[0])),
    samples: batches.flatMap(({ samples }) => samples),
  };
}

/** A picture, yet to be encoded, whose pixels are `colour(row, column)`. */
export function picture(height, width, colour) {
  const pixels = range(height * width).flatMap((at) => colour(Math.floor(at / width), at % width));
  return sharp(Buffer.from(pixels), { raw: { height, width, channels: pixels.length / height / width } });
}

export function png(colour, height = 2, width = height) {
  return picture(height, width, () => colour)
    .png()
    .toBuffer();
}

export function bytesOf(rows) {
  return rows.map((row) => row.map((value) => Math.round(value * 255)));
}

export function wav(samples, { rate = 8000, channels = 1, bits = 16, float = false } = {}) {
  const width = bits / 8;
  const sound = Buffer.alloc(samples.length * width);
  for (const [at, value] of samples.entries()) {
    if (float) sound.writeFloatLE(value, at * width);
    else if (bits === 8) sound[at] = Math.round(value * 128) + 128;
    else sound.writeIntLE(Math.round(value * 2 ** (bits - 1)), at * width, width);
  }
  const words = (...numbers) => Buffer.from(Uint32Array.from(numbers).buffer);
  const layout = words(
    16,
    (float ? 3 : 1) | (channels << 16),
    rate,
    rate * channels * width,
    (channels * width) | (bits << 16),
  );
  return Buffer.concat([
    Buffer.from('RIFF'),
    words(36 + sound.length),
    Buffer.from('WAVEfmt '),
    layout,
    Buffer.from('data'),
    words(sound.length),
    sound,
  ]);
}

export function tone(hertz, seconds = 0.1, rate = 8000) {
  return range(seconds * rate).map((at) => 0.5 * Math.sin((2 * Math.PI * hertz * at) / rate));
}

export function utf16(text, mark = '\ufeff') {
  return Buffer.from(mark + text, 'utf16le');
}
