import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inflateSync } from 'node:zlib';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { decodeSmallPng } from '../../src/data/formats/png.ts';
import { npy, seeded } from '../support/data.ts';
import { FIXTURES } from '../support/project.ts';
import { bytesOf, loaded, newFiles, picture, png, refusal, rowsOf } from './support.ts';

const NOISE = readFileSync(join(FIXTURES, 'data/noise.png'));
const { pictures: TORCHVISION } = JSON.parse(readFileSync(join(FIXTURES, 'data/references.json'), 'utf8'));
const [RED, BLUE, GREY] = await Promise.all([png([255, 0, 0]), png([0, 0, 255]), png([90])]);

const images = (format = {}, more) => ({
  format: { type: 'images', ...format },
  splits: { train: 'pets' },
  ...more,
});
const pixelsOf = (batch) => bytesOf(rowsOf(batch.image));

describe.each([
  ['resize then crop', { size: 7, resize: 8 }],
  ['crop', { size: 6 }],
  ['stretch', { size: [30, 4], fit: 'stretch' }],
  ['grey', { size: 5, fit: 'stretch', channels: 1 }],
])('%s', (name, format) => {
  test("gives torchvision's bytes in training, on other data, and on new files", async () => {
    const { batch, columns, project } = await loaded({ 'pets/cat/1.png': NOISE }, images(format));
    const other = await loaded({ 'pets/cat/1.png': NOISE }, images({}, { splits: { test: 'pets' } }));
    expect(pixelsOf(batch())).toEqual([TORCHVISION[name]]);
    expect(pixelsOf(other.batch('test', columns))).toEqual([TORCHVISION[name]]);
    expect(bytesOf((await newFiles([project.path('pets')], columns)).rows)).toEqual([TORCHVISION[name]]);
  });
});

test('every kind of picture comes out as what a person sees', async () => {
  const solid = (colour) => picture(20, 30, () => colour);
  const kinds = {
    'a.PNG': [solid([200, 100, 50]).png(), [200, 100, 50]],
    'b.JPG': [solid([200, 100, 50]).jpeg({ quality: 100 }), [200, 100, 50]],
    'c.webp': [solid([200, 100, 50]).webp({ lossless: true }), [200, 100, 50]],
    'd-grey.png': [solid([90]).toColourspace('b-w').png(), [90, 90, 90]],
    'e-clear.png': [solid([10, 20, 30, 0]).png(), [255, 255, 255]],
    'f-half-clear-grey.png': [solid([0, 128]).toColourspace('b-w').png(), [127, 127, 127]],
    'g-16-bits.png': [solid([200, 100, 50]).toColourspace('rgb16').png(), [200, 100, 50]],
    'h-grey-16-bits.png': [solid([90]).toColourspace('grey16').png(), [90, 90, 90]],
    'i-palette.png': [solid([200, 100, 50]).png({ palette: true }), [200, 100, 50]],
    'j-png-called.jpeg': [solid([1, 2, 3]).png(), [1, 2, 3]],
    'k-photograph.jpg': [solid([200, 100, 50]).resize(1500, 1000).jpeg({ quality: 100 }), [200, 100, 50]],
  };
  const files = await Promise.all(
    Object.entries(kinds).map(async ([name, [made]]) => [`pets/x/${name}`, await made.toBuffer()]),
  );
  const pixels = pixelsOf((await loaded(Object.fromEntries(files), images({ size: 1 }))).batch());
  for (const [row, [name, [, colour]]] of Object.entries(kinds).entries()) {
    for (const channel of range(3))
      expect(Math.abs(pixels[row][channel] - colour[channel]), name).toBeLessThanOrEqual(1);
  }
});

test('the short cut for small PNG files gives the pixels that sharp does, under every filter', async () => {
  const random = seeded(1);
  const filters = new Set();
  // Noise, ramps and plateaus, so that the encoder finds a use for each filter.
  const shades = [
    () => 256 * random(),
    (x) => 9 * x,
    (x, y) => x * y,
    (x, y) => 4 * (x + y) + 6 * random(),
    (x) => (x % 3) * 80,
    (x) => (x % 2) * 255 * +(random() < 0.1),
  ];
  for (const [shade, channels] of shades.flatMap((each) => [
    [each, 1],
    [each, 3],
  ])) {
    const made = picture(24, 19, (y, x) => range(channels).map((channel) => shade(x + channel, y)));
    const file = await made
      .toColourspace(channels === 1 ? 'b-w' : 'srgb')
      .png({ adaptiveFiltering: true })
      .toBuffer();
    const theirs = await sharp(file)
      .toColourspace(channels === 1 ? 'b-w' : 'srgb')
      .raw()
      .toBuffer();
    expect(decodeSmallPng(file)).toEqual({
      shape: [24, 19, channels],
      dtype: 'uint8',
      values: new Uint8Array(theirs),
    });
    const rows = inflateSync(file.subarray(file.indexOf('IDAT') + 4));
    for (const row of range(24)) filters.add(rows[row * (19 * channels + 1)]);
    expect(decodeSmallPng(file.fill(file[60] ^ 1, 60, 61))).toBeUndefined();
  }
  expect([...filters].sort()).toEqual(range(5));
});

test('a small PNG file is left to sharp unless it is plain', async () => {
  const plain = () => picture(3, 4, (row, column) => [60 * row, 60 * column, 7]);
  const others = [
    plain().png({ palette: true }),
    plain().png({ progressive: true }),
    plain().ensureAlpha(0.5).png(),
    plain().toColourspace('rgb16').png(),
    plain().withIccProfile('p3').png(),
    plain().resize(129, 128).png(),
  ];
  for (const other of others) expect(decodeSmallPng(await other.toBuffer())).toBeUndefined();
  const whole = await plain().png().toBuffer();
  expect(decodeSmallPng(whole).shape).toEqual([3, 4, 3]);
  for (const length of range(whole.length)) expect(decodeSmallPng(whole.subarray(0, length))).toBeUndefined();
});

test('a photograph is turned as its EXIF says', async () => {
  const lying = await picture(1, 2, (_, column) => [100 * column])
    .withMetadata({ orientation: 6 })
    .png()
    .toBuffer();
  const { columns, batch } = await loaded({ 'pets/x/1.png': lying }, images());
  expect(columns.inputs.image.shape).toEqual([2, 1, 1]);
  expect(pixelsOf(batch())).toEqual([[0, 100]]);
});

test('pictures keep a size that they share, and are grey unless one in train has colour', async () => {
  const shapeOf = async (files, more) => (await loaded(files, images({}, more))).columns.inputs.image.shape;
  expect(
    await shapeOf(
      { 'pets/a/1.png': GREY, 'other/a/1.png': RED },
      { splits: { train: 'pets', test: 'other' } },
    ),
  ).toEqual([2, 2, 1]);
  expect(await shapeOf({ 'pets/a/1.png': GREY, 'pets/a/2.png': RED })).toEqual([2, 2, 3]);
  const mixed = await loaded({ 'pets/a/1.png': GREY, 'pets/a/2.png': NOISE }, images());
  expect(mixed.batch().image.shape).toEqual([2, 64, 64, 3]);
  expect(mixed.notices).toEqual([expect.stringContaining('differ in size')]);
});

test('litter, the case of an extension and the spelling of an accent change no byte', async () => {
  const clean = await loaded(
    { 'pets/chat/9.png': RED, 'pets/chat/10.png': BLUE, 'pets/bébé/1.png': GREY },
    images(),
  );
  const litter = [
    '.DS_Store',
    'chat/.DS_Store',
    'chat/._9.png',
    '__MACOSX/chat/._9.png',
    'chat/Thumbs.db',
    '.ipynb_checkpoints/1.png',
  ];
  const messy = await loaded(
    {
      'pets/chat/9.PNG': RED,
      'pets/chat/10.png': BLUE,
      [`pets/${'bébé'.normalize('NFD')}/1.png`]: GREY,
      ...Object.fromEntries(litter.map((name) => [`pets/${name}`, 'x'])),
    },
    images(),
  );
  expect(messy.digests).toEqual(clean.digests);
  expect(messy.notices).toEqual([]);
  expect(pixelsOf(clean.batch()).map((row) => row[0])).toEqual([90, 255, 0]);
});

test('the stored bytes do not depend on how many pictures are decoded at a time', async () => {
  const sides = [600, 3, 300, 2, 150, 1, 700, 4];
  const files = await Promise.all(
    sides.map(async (side, at) => [
      `pets/${at % 2}/${at}.jpg`,
      await sharp(NOISE).resize(side).jpeg().toBuffer(),
    ]),
  );
  const { project, digests } = await loaded(
    Object.fromEntries(files),
    images({ size: 8 }, { holdout: { valid: 2 } }),
  );
  expect((await project.run('--threads', '4', '--store', 'other')).results.data).toMatchObject(digests);
});

test('files of another kind are left out aloud', async () => {
  const { notices } = await loaded({ 'pets/a/1.png': RED, 'pets/a/2.heic': 'x' }, images());
  expect(notices).toEqual([expect.stringMatching(/In pets, 1 file is left out.*a\/2\.heic/)]);
});

test('a test folder that lacks a class shifts no label', async () => {
  const train = { 'pets/ant/1.png': RED, 'pets/bee/1.png': BLUE, 'pets/cow/1.png': GREY };
  const other = { 'other/cow/1.png': await png([1, 2, 3]) };
  const both = await loaded({ ...train, ...other }, images({}, { splits: { train: 'pets', test: 'other' } }));
  const alone = await loaded(other, images({}, { splits: { test: 'other' } }));
  expect([...both.batch('test').targets.values]).toEqual([2]);
  expect([...alone.batch('test', both.columns).targets.values]).toEqual([2]);
  expect(() => both.batch('train', alone.columns)).toThrow('classes that the model does not know: ant, bee');
});

test('classes may come from names, and pictures need none', async () => {
  const files = { 'pets/dog.1.png': RED, 'pets/cat.2.png': BLUE };
  expect((await loaded(files, images({ classFrom: '^[a-z]+' }))).classesOf()).toEqual(['cat', 'dog']);
  expect((await loaded(files, images())).columns.targets).toBeUndefined();
});

const JPEG = await picture(64, 64, (row, column) => [row * 4, column * 4, (row * column) % 256])
  .jpeg()
  .toBuffer();

test.each([
  [
    'a PNG that was cut short',
    { 'pets/a/2.png': NOISE.subarray(0, 2000) },
    'pets/a/2.png is not a whole picture',
  ],
  [
    'a JPEG that was cut short',
    { 'pets/a/2.jpg': JPEG.subarray(0, -100) },
    'pets/a/2.jpg is not a whole picture',
  ],
  ['an empty file', { 'pets/a/2.png': '' }, 'pets/a/2.png is not a whole picture (it is empty)'],
  ['a picture outside the classes', { 'pets/stray.png': BLUE }, 'pets/stray.png has no target'],
  ['splits for classes', { 'pets/train/a/1.png': RED, 'pets/val/a/1.png': BLUE }, 'are splits, not classes'],
])('a folder with %s is refused', async (_, files, message) => {
  expect(await refusal({ 'pets/a/1.png': RED, ...files }, images())).toContain(message);
});

test.each([
  [images({ resize: 8 }), '`resize` comes before a crop'],
  [images({ classFrom: '(' }), '`classFrom` must be a regular expression'],
  [images({ classFrom: 'dog' }), '`classFrom` (dog) finds nothing in "a/1.png"'],
  [
    images({}, { target: 'kind' }),
    '`target` names a column of a metadata.csv or metadata.jsonl, and pets has none',
  ],
  [images({}, { splits: { train: 'notes' } }), 'notes holds no file of this format'],
])('%j is refused', async (options, message) => {
  expect(await refusal({ 'pets/a/1.png': RED, 'notes/a.txt': 'x' }, options)).toContain(message);
});

test('a model of arrays of pixels reads new pictures, and names them', async () => {
  const files = {
    'x.npy': npy(Uint8Array.from(range(8)), [2, 2, 2]),
    'new/b/2.png': await png([90], 5, 9),
    'one.png': RED,
  };
  const { project, columns } = await loaded(files, { format: 'npy', splits: { train: 'x.npy' } });
  const { rows, samples } = await newFiles(['new', 'one.png', 'x.npy'].map(project.path), columns);
  expect(bytesOf(rows)).toEqual([
    [90, 90, 90, 90],
    [76, 76, 76, 76],
    [0, 1, 2, 3],
    [4, 5, 6, 7],
  ]);
  expect(samples.slice(0, 2).map(({ name }) => name)).toEqual(['new/b/2.png', 'one.png'].map(project.path));
});

describe('videos', () => {
  const videos = (more) => ({
    format: { type: 'videos', frames: 3, size: 1 },
    splits: { train: 'clips' },
    ...more,
  });
  const clip = (folder, numbers) =>
    Promise.all(numbers.map(async (number) => [`clips/${folder}/frame${number}.png`, await png([number])]));

  test('keep all of their frames in order, and show a model some, evenly spread', async () => {
    const frames = [
      ...(await clip('push/10', [8, 9, 10, 11, 100])),
      ...(await clip('push/9', [5])),
      ...(await clip('pull/1', [1, 2, 3])),
    ];
    const { batch, open, classesOf, columns, project } = await loaded(Object.fromEntries(frames), videos());
    const shown = [
      [1, 2, 3],
      [5, 5, 5],
      [8, 10, 100],
    ];
    expect(batch().array.shape).toEqual([3, 3, 1, 1, 1]);
    expect(bytesOf(rowsOf(batch().array))).toEqual(shown);
    expect(classesOf()).toEqual(['pull', 'push', 'push']);
    expect([...open().read([2])[0].array[0].values]).toEqual([8, 9, 10, 11, 100]);
    expect(bytesOf((await newFiles([project.path('clips')], columns)).rows)).toEqual(shown);
  });

  test.each([
    ['cover.png', 'clips/a/1/cover.png has no number'],
    ['frame01.png', 'are both frame 1'],
  ])('with %s among the frames are refused', async (name, message) => {
    expect(await refusal({ 'clips/a/1/frame1.png': RED, [`clips/a/1/${name}`]: BLUE }, videos())).toContain(
      message,
    );
  });
});
