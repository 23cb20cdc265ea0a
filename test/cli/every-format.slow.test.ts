// For every format: `pipe init --data`, then its pipeline with no edit, then predictions from the model that it ships.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { parquetWriteBuffer } from 'hyparquet-writer';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadModel } from '../../src/api/model.ts';
import { draftPipeline } from '../../src/cli/init/index.ts';
import { range } from '../../src/common/collections.ts';
import { readers } from '../../src/data/formats/index.ts';
import { png } from '../../src/data/formats/png.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { tone, wav } from '../data/support.ts';
import { clusters, npy, seeded, zip } from '../support/data.ts';
import { inProcessProject } from '../support/in-process.ts';
import { createProject, launch, PIPE } from '../support/project.ts';

const random = seeded(1);
const pick = (items) => items[Math.floor(random() * items.length)];
const lines = (rows) => `${rows.join('\n')}\n`;
const filesOf = async (count, make) => Object.fromEntries((await Promise.all(range(count).map(make))).flat());
const KINDS = ['low', 'high'];

const pixels = (n, size = 8 * 8) =>
  range(size * 3).map((at) => (at % 3 === n % 2 ? 0.7 : 0) + 0.3 * random());
const bytes = (n, size) => Buffer.from(pixels(n, size).map((value) => 255 * value));
const picture = (n) => png(floats([8, 8, 3], pixels(n)));
const recording = (n) => wav(tone((n % 2 ? 1500 : 300) + 5 * n, 0.2));
const measure = (n) => (n % 2) * 5 + random();
const remark = (n) =>
  `the ${pick(['film', 'book', 'play'])} was ${n % 2 ? 'great' : 'awful'} on day ${n} of our trip`;
const ffmpeg = (input, ...words) =>
  execFileSync('ffmpeg', ['-v', 'error', '-i', '-', ...words, '-'], { input });

/** For each ending: the words with which ffmpeg writes such a file to a pipe. */
const PICTURE_KINDS = Object.entries({
  bmp: '-c:v bmp -f image2pipe',
  tif: '-c:v tiff -pix_fmt rgb48le -f image2pipe',
  png: '-c:v png -pix_fmt rgb48be -f image2pipe',
});
const SOUND_KINDS = Object.entries({ flac: '-f flac', mp3: '-f mp3', ogg: '-f ogg' });
const VIDEO_KINDS = Object.entries({ mp4: '-movflags empty_moov -f mp4', webm: '-f webm' });

/** The first few files are converted, each to one of these kinds. */
function fileOf(n, kinds, stem, ending, contents) {
  const [other, words] = kinds[n] ?? [];
  return [[`${stem}.${other ?? ending}`, other ? ffmpeg(contents, ...words.split(' ')) : contents]];
}

function gif(n) {
  const raw = { width: 8, height: 32, channels: 3, pageHeight: 8 };
  return sharp(bytes(n, 8 * 32), { raw })
    .gif()
    .toBuffer();
}

function parquet(count, columns) {
  const columnData = Object.entries(columns).map(([name, [type, make]]) => ({
    name,
    type,
    data: range(count).map(make),
  }));
  return new Uint8Array(parquetWriteBuffer({ columnData }));
}

function idx(shape, values) {
  const head = Buffer.alloc(4 + 4 * shape.length);
  head.set([0, 0, 8, shape.length]);
  for (const [axis, length] of shape.entries()) head.writeUInt32BE(length, 4 + 4 * axis);
  return gzipSync(Buffer.concat([head, Buffer.from(values)]));
}

function digits(prefix, count) {
  const image = (n) => range(64).map((at) => (at < 32 === (n % 2 === 0) ? 200 : 0) + 50 * random());
  return {
    [`d/${prefix}-images-idx3-ubyte.gz`]: idx([count, 8, 8], range(count).flatMap(image)),
    [`d/${prefix}-labels-idx1-ubyte.gz`]: idx(
      [count],
      range(count).map((n) => n % 2),
    ),
  };
}

function keras(split, count) {
  const x = Float32Array.from({ length: 3 * count }, (_, at) => 100 * measure(Math.floor(at / 3)));
  const y = Int32Array.from({ length: count }, (_, n) => n % 2);
  return { [`x_${split}.npy`]: npy(x, [count, 3]), [`y_${split}.npy`]: npy(y, [count]) };
}

function scene(n) {
  const mask = range(64).map((at) => +(Math.abs((at % 8) - (n % 8)) < 2));
  const seen = mask.flatMap((isIn) => range(3).map(() => 0.7 * isIn + 0.3 * random()));
  return [
    [`d/images/${n}.png`, png(floats([8, 8, 3], seen))],
    [`d/masks/${n}.png`, png(floats([8, 8, 1], mask))],
  ];
}

/** So few pairs cannot be generalised from, so every split has them all. */
function translations() {
  const side = (words) => lines(range(16).map((n) => `${words[n % 4]} ${words[n >> 2]}`));
  return filesOf(3, (at) => [
    [`d/${['train', 'dev', 'test'][at]}.de-en.de`, side(['eins', 'zwei', 'drei', 'vier'])],
    [`d/${['train', 'dev', 'test'][at]}.de-en.en`, side(['one', 'two', 'three', 'four'])],
  ]);
}

const sentence = () =>
  `${pick(['Ada', 'Alan'])} B-PER\n${pick(['likes', 'left'])} O\n${pick(['Oslo', 'Lima'])} B-LOC\n`;

/** Each is a format, what the files are, the files, the flags, and the first prediction for the input that init suggests. */
const CASES = [
  [
    'csv',
    'a list with identifiers, and a test file without the target',
    () => ({
      'd/train.csv': lines([
        'Id,Size,Kind',
        ...range(60).map((n) => `${n + 1},${measure(n)},${KINDS[n % 2]}`),
      ]),
      'd/test.csv': 'Id,Size\n61,5.5\n',
      'd/sample_submission.csv': 'Id,Kind\n61,low\n',
    }),
    {},
    { class: 'high', row: { Id: '61' } },
  ],
  [
    'tsv',
    'messages with no header',
    () => ({ 'd/all.tsv': lines(range(60).map((n) => `${KINDS[n % 2]}\t${remark(n)}`)) }),
    {},
    { class: 'low' },
  ],
  [
    'jsonl',
    'a text beside a number',
    () => ({
      'd/all.jsonl': lines(
        range(60).map((n) => JSON.stringify({ note: remark(n), price: n % 7, verdict: KINDS[n % 2] })),
      ),
    }),
    { target: 'verdict' },
    { class: 'low' },
  ],
  [
    'parquet',
    'a Hugging Face folder of pictures whose test labels are hidden',
    () => {
      const part = (count, label) =>
        parquet(count, { image: ['BYTE_ARRAY', picture], label: ['INT32', label] });
      return {
        'd/data/train-00000-of-00001.parquet': part(40, (n) => n % 2),
        'd/data/validation-00000-of-00001.parquet': part(8, (n) => n % 2),
        'd/data/test-00000-of-00001.parquet': part(4, () => -1),
        'd/README.md': '# Colours\n',
      };
    },
    {},
    { class: '0' },
  ],
  [
    'images',
    'a folder for each class, with BMP and pictures of 16 bits among them',
    () => filesOf(40, (n) => fileOf(n, PICTURE_KINDS, `d/${KINDS[n % 2]}/${n}`, 'png', picture(n))),
    {},
    { class: 'high' },
  ],
  [
    'segmentation',
    'a folder of pictures and one of masks',
    () => filesOf(40, scene),
    {},
    { mask: expect.anything() },
  ],
  [
    'videos',
    'folders of frames',
    () => filesOf(30, (n) => range(3).map((at) => [`d/${KINDS[n % 2]}/${n}/${at}.png`, picture(n)])),
    {},
    { class: 'high' },
  ],
  [
    'videos',
    'animated GIF files, an MP4 and a WebM',
    () => filesOf(30, async (n) => fileOf(n, VIDEO_KINDS, `d/${KINDS[n % 2]}/${n}`, 'gif', await gif(n))),
    {},
    { class: 'high' },
  ],
  [
    'wav',
    'recordings whose names hold their class, with FLAC, MP3 and Ogg among them',
    () => filesOf(30, (n) => fileOf(n, SOUND_KINDS, `d/${KINDS[n % 2]}_${n}`, 'wav', recording(n))),
    {},
    { class: 'high' },
  ],
  [
    'npy',
    'inputs and targets',
    () => {
      const { 'x.npy': x, 'y.npy': y } = clusters({ count: 60, noise: 0.5 });
      return { 'd/X_train.npy': x, 'd/y_train.npy': y };
    },
    {},
    { class: '0' },
  ],
  [
    'npz',
    'one archive with two splits',
    () => ({ 'd/all.npz': zip({ ...keras('train', 60), ...keras('test', 10) }) }),
    {},
    { class: '0' },
  ],
  [
    'idx',
    "MNIST's four files",
    () => ({ ...digits('train', 40), ...digits('t10k', 10) }),
    {},
    { class: '0' },
  ],
  [
    'conll',
    'tagged words in .txt files',
    () => ({
      'd/train.txt': lines(range(60).map(sentence)),
      'd/test.txt': lines(range(6).map(sentence)),
    }),
    {},
    { tags: ['B-PER', 'O', 'B-LOC'] },
  ],
  [
    'text',
    'running text',
    () => ({ 'd/song.txt': 'row your boat\n'.repeat(300) }),
    {},
    { text: expect.stringMatching(/^ boat\n/) },
  ],
  ['parallelText', 'two languages', translations, {}, { text: 'one one' }],
];

test('every format has a case', () => {
  expect(new Set(CASES.map(([format]) => format))).toEqual(new Set(readers.all().map(({ type }) => type)));
});

test.each(CASES)('%s: %s', async (format, _, files, flags, expected) => {
  const project = inProcessProject(await files());
  const draft = await draftPipeline(project.folder, { data: project.path('d'), ...flags });
  expect(draft.format).toBe(format);

  const report = await project.run(draft.text);
  expect(report.step('data').status).toBe('cached');
  // Chance would give 0.5 or less.
  const { accuracy, meanIoU = accuracy } = report.metrics('test');
  expect(meanIoU).toBeGreaterThan(0.8);

  const model = await loadModel(project.path('model/model.safetensors'), { threads: 1 });
  const { path, prompt } = draft.example;
  const predictions = [];
  for await (const prediction of model.predict([path ?? { text: prompt }])) predictions.push(prediction);
  model.close();
  expect(predictions[0]).toMatchObject(expected);
});

test('init says what it found, and the commands that it prints work in a shell', async () => {
  const rows = range(60).map((n) => `${n + 1};${KINDS[n % 2]};${measure(n).toFixed(2).replace('.', ',')}`);
  const project = createProject({ "Ann's data.csv": lines(['PassengerId;label;Größe', ...rows]) });
  const { stdout } = await project.pipe('init', 'my work', '--data', "Ann's data.csv");
  expect(stdout).toMatch(/samples +48 +6 +6\n +high +24 +3 +3/);
  expect(stdout).toMatch(/PassengerId +left out +it is an identifier\n +label +target\n +Größe +number/);
  expect(parse(project.read('my work/table.yaml')).nodes.data.splits).toEqual({ train: "../Ann's data.csv" });

  const script = `set -e\npipe() { "${process.execPath}" "${PIPE}" "$@"; }\n${stdout.split('Next:')[1]}`;
  const ran = await launch('sh', ['-c', script], { cwd: project.folder }).done;
  expect(ran.status, ran.stderr).toBe(0);
  expect(readFileSync(project.path('predictions.csv'), 'utf8')).toMatch(
    /Größe,prediction,probability\n1,low,"0,\d\d",low,/,
  );
});
