// Pictures of more than 8 bits, bitmaps, animations, metadata files, and arrays with names or with their channels first.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import sharp from 'sharp';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { readRecord } from '../../src/engine/store/records.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { npy } from '../support/data.ts';
import { run } from '../support/engine.ts';
import { inProcessProject } from '../support/in-process.ts';
import { FIXTURES } from '../support/project.ts';
import { EXPECTED, expectNear, media, mediaPath, reading } from './media.ts';
import { bytesOf, loaded, newFiles, png, refusal, rowsOf, tone, wav } from './support.ts';

const [RED, BLUE] = await Promise.all([png([255, 0, 0]), png([0, 0, 255])]);
const only = (name) => ({ [`in/a/${name.split('/')[1]}`]: media(name) });
const levels = (count) => range(count).map((at) => 1000 + 7 * at);
const FLOAT_ROUNDING = 2e-7;

describe('pictures of more than 8 bits', () => {
  test.each([
    ['grey.png', 1],
    ['colour.png', 3],
    ['grey.tif', 1],
    ['colour.tif', 3],
    ['planes.tif', 3],
    ['float.tif', 1],
    ['float-colour.tif', 3],
  ])('%s keeps every level, in training and in new files', async (name, channels) => {
    const { batch, columns, project, notices } = await loaded(only(`deep/${name}`), reading('images'));
    const wanted = [levels(24 * channels).map((level) => Math.fround(level / 65535))];
    expect(batch().image.shape).toEqual([1, 4, 6, channels]);
    expect(rowsOf(batch().image)).toEqual(wanted);
    expect((await newFiles([project.path('in')], columns)).rows).toEqual(wanted);
    expect(notices).toEqual([expect.stringMatching(/nearly black.*`levels`/)]);
  });

  test('are resized as Pillow resizes floats, when stored and in a batch', async () => {
    const files = only('deep/noise.png');
    const { batch, columns } = await loaded(files, reading('images', { size: [4, 5], fit: 'stretch' }));
    const other = await loaded(files, reading('images', {}, { splits: { test: 'in' } }));
    expectNear(batch().image.values, EXPECTED.resized, FLOAT_ROUNDING);
    expectNear(other.batch('test', columns).image.values, EXPECTED.resized, FLOAT_ROUNDING);
    expect((await loaded(files, reading('images', { shrinkTo: 4 }))).batch().image.shape).toEqual([
      1, 4, 6, 1,
    ]);
  });

  test.each([
    ['signed.tif', (level) => level - 1100, '[-100, 61]'],
    ['int32.tif', (level) => level * 100, '[100000, 116100]'],
    ['heights.tif', (level) => level, '[1000, 1161]'],
  ])('%s has no known white, so its numbers stay, and `levels` is named', async (name, number, advice) => {
    const { batch, notices } = await loaded(only(`deep/${name}`), reading('images'));
    expect(rowsOf(batch().image)).toEqual([levels(24).map(number)]);
    expect(notices).toEqual([expect.stringContaining(`\`levels: ${advice}\``)]);
  });

  test('`levels` travels with the model', async () => {
    const files = only('deep/grey.png');
    const { batch, columns, project, notices } = await loaded(
      files,
      reading('images', { levels: [1007, 1147] }),
    );
    const wanted = range(24).map((at) => Math.fround(Math.min(1, Math.max(0, (at - 1) / 20))));
    expect([rowsOf(batch().image), notices]).toEqual([[wanted], []]);
    expect((await newFiles([project.path('in')], columns)).rows).toEqual([wanted]);
    const other = await loaded(files, reading('images', {}, { splits: { test: 'in' } }));
    expect(() => other.batch('test', columns)).toThrow('Give its format `levels: [1007, 1147]`');
    const shallow = await loaded({ 'in/a/1.png': RED }, reading('images', { levels: [0, 9] }));
    expect(shallow.notices).toEqual([expect.stringContaining('`levels` changes no training picture')]);
  });

  test('may share a folder or a video with those of 8 bits, each on its own scale', async () => {
    const files = { 'in/a/1.png': media('deep/grey.png'), 'in/a/2.png': await png([51, 102, 255], 4, 6) };
    const pictures = await loaded(files, reading('images'));
    const video = await loaded(files, reading('videos', { frames: 2 }));
    const [deep, shallow] = rowsOf(pictures.batch().image);
    expectNear(
      deep.slice(0, 4),
      [1000, 1000, 1000, 1007].map((level) => level / 65535),
      1e-9,
    );
    expect(shallow.slice(0, 3)).toEqual([0.2, 0.4, 1].map(Math.fround));
    expect(pictures.notices[0]).toContain('in/a/1.png has more than 8 bits, and in/a/2.png has not');
    expect(rowsOf(video.batch().array)).toEqual([[...deep, ...shallow]]);
  });

  test('are white where they are transparent', async () => {
    const file = await sharp(RED).ensureAlpha(0).toColourspace('rgb16').png().toBuffer();
    expect(rowsOf((await loaded({ 'in/a/1.png': file }, reading('images'))).batch().image)).toEqual([
      [1, 1, 1, 1],
    ]);
  });

  test.each([
    ['nan.tif', 'in/a/nan.tif holds NaN'],
    ['bands.tif', 'in/a/bands.tif has more bands than a picture has'],
    ['double.tif', 'in/a/double.tif has levels of 64 bits'],
  ])('%s is refused', async (name, message) => {
    expect(await refusal(only(`deep/${name}`), reading('images'))).toContain(message);
  });
});

test('a pretrained model that is tuned on deep pictures keeps their `levels` for new files', async () => {
  const project = inProcessProject({
    'in/a/1.png': media('deep/grey.png'),
    'in/b/1.tif': media('deep/colour.tif'),
  });
  const { path, metrics } = await project.run({
    data: { type: 'loadData', format: { type: 'images', levels: [1000, 1161] }, splits: 'in' },
    net: { type: 'buildModel', data: 'data', weights: join(FIXTURES, 'pretrained/vit-classes') },
    train: {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      epochs: 1,
      batchSize: 2,
      augment: ['flip', { type: 'colour', brightness: 0.2 }],
    },
  });
  expect(metrics('train@1').loss).toBeGreaterThan(0);
  const definition = JSON.parse(readFileSync(path('net', 'definition'), 'utf8'));
  const [row] = (await newFiles([project.path('in/a/1.png')], definition)).rows;
  // Without `levels`, all would lie below 0.02.
  expect(Math.max(...row) - Math.min(...row)).toBeGreaterThan(0.5);
  expect(new Set(row.map((level) => Math.round(255 * level))).size).toBeLessThan(new Set(row).size);
});

test("every kind of BMP gives Pillow's pixels", async () => {
  const { columns } = await loaded({}, reading('images', {}, { splits: { train: mediaPath('bitmaps') } }));
  const { rows, samples } = await newFiles([mediaPath('bitmaps')], columns);
  expect(samples).toHaveLength(Object.keys(EXPECTED.bitmaps).length);
  const found = samples.map(({ name }, row) => [name.split('/').at(-1), bytesOf(rows)[row]]);
  const { 'v5-alpha.bmp': blended, ...opaque } = Object.fromEntries(found);
  expect({ ...opaque, 'v5-alpha.bmp': EXPECTED.bitmaps['v5-alpha.bmp'] }).toEqual(EXPECTED.bitmaps);
  // Pillow rounds a blend, and sharp rounds it down.
  expectNear(blended, EXPECTED.bitmaps['v5-alpha.bmp'], 1);
});

test.each(['RGB', 'rle8', 'os2'])('%s.bmp is refused if it was cut short', async (name) => {
  const files = { 'in/a/1.bmp': media(`bitmaps/${name}.bmp`).subarray(0, -6) };
  expect(await refusal(files, reading('images'))).toContain('in/a/1.bmp is not a whole picture');
});

describe('a file with several frames', () => {
  const videos = reading('videos', { frames: 5, size: 1 });

  test.each(['gif', 'webp', 'tif'])('is a video (%s), and a picture only with a warning', async (ending) => {
    const clip = media(`videos/clip.${ending}`);
    const files = { [`in/a/x.${ending}`]: clip, [`in/a/y.${ending}`]: clip, [`in/b/1.${ending}`]: clip };
    const { batch, classesOf, columns, project, notices } = await loaded(files, videos);
    const shown = [30, 70, 110, 150, 190];
    expect(bytesOf(rowsOf(batch().array))).toEqual([shown, shown, shown]);
    expect([classesOf(), notices]).toEqual([['a', 'a', 'b'], []]);
    expect(bytesOf((await newFiles([project.path(`in/a/x.${ending}`)], columns)).rows)).toEqual([shown]);
    expect((await loaded(files, reading('images'))).notices).toEqual([
      expect.stringMatching(/has 5 frames. Only the first.*`videos`/),
    ]);
  });

  test('keeps its depth, and is shrunk frame by frame', async () => {
    const { batch } = await loaded(only('deep/stack.tif'), reading('videos', { frames: 2 }));
    const wanted = [...levels(24), ...levels(24).map((level) => level + 1000)];
    expect(rowsOf(batch().array)).toEqual([wanted.map((level) => Math.fround(level / 65535))]);
    const { array } = (
      await loaded(only('videos/clip.gif'), reading('videos', { frames: 5, shrinkTo: 3 }))
    ).batch();
    expect(array.shape).toEqual([1, 5, 3, 6, 1]);
    expect(bytesOf(rowsOf(array))).toEqual([range(90).map((at) => 30 + 40 * Math.floor(at / 18))]);
  });

  test('does not make frames of the stills beside it', async () => {
    const still = await sharp(RED).gif().toBuffer();
    const frames = await loaded({ 'in/a/v/1.gif': still, 'in/a/v/2.gif': still }, videos);
    const mixed = await loaded({ ...only('videos/clip.gif'), 'in/a/still.gif': still }, videos);
    expect([frames.metrics, mixed.metrics]).toEqual([{ 'train.count': 1 }, { 'train.count': 2 }]);
    expect(mixed.notices).toEqual([expect.stringContaining('in/a/still.gif has only one frame')]);
    expect(await refusal({ ...only('videos/clip.gif'), 'in/a/1.png': RED }, videos)).toContain(
      'in/a/clip.gif is a whole video, but in/a/1.png beside it is one picture. Choose which are meant with a pattern',
    );
  });

  test.each(['gif', 'webp', 'tif'])('is refused if it was cut short (%s)', async (ending) => {
    const clip = media(`videos/clip.${ending}`);
    for (const share of [0.3, 0.9]) {
      const files = { [`in/a/x.${ending}`]: clip.subarray(0, share * clip.length) };
      expect(await refusal(files, videos)).toContain(`in/a/x.${ending} is not a whole picture`);
    }
  });

  test('is not passed over in silence if it is a PNG file', async () => {
    const { notices } = await loaded(only('videos/clip.png'), reading('images'));
    expect(notices).toEqual([expect.stringContaining('in/a/clip.png is animated')]);
  });
});

describe('without ffmpeg', () => {
  afterEach(() => vi.unstubAllEnvs());

  test.each([
    ['sounds/tone.flac', 'wav'],
    ['videos/clip.mp4', 'videos'],
  ])('%s says what to install', async (name, type) => {
    vi.stubEnv('PATH', '');
    expect(await refusal(only(name), reading(type))).toMatch(/needs the program ffmpeg.*apt install ffmpeg/);
  });
});

describe('a metadata file', () => {
  const pictures = { 'in/x/1.png': RED, 'in/x/2.png': BLUE };
  const table = 'file_name,label,weight\nx/2.png,sea,0.5\n./x/1.png,rose,1.5\n';

  test('gives the column `label`, or the `target`', async () => {
    const files = { ...pictures, 'in/metadata.csv': table };
    const usual = await loaded(files, reading('images'));
    expect([usual.classesOf(), usual.notices]).toEqual([['rose', 'sea'], []]);
    const weights = await loaded(files, reading('images', {}, { target: 'weight' }));
    expect(rowsOf(weights.batch().targets)).toEqual([[1.5], [0.5]]);
    expect((await newFiles([usual.project.path('in')], usual.columns)).rows).toEqual(
      rowsOf(usual.batch().image),
    );
  });

  test('has classes in `label`, however many numbers those are', async () => {
    const files = Object.fromEntries(range(8).map((at) => [`in/${at}.png`, RED]));
    const text = ['file_name,label', ...range(8).map((at) => `${at}.png ,${at}`)].join('\n');
    const { classesOf } = await loaded({ ...files, 'in/metadata.csv': text }, reading('images'));
    expect(classesOf()).toEqual(range(8).map(String));
    const aged = { ...files, 'in/metadata.csv': text.replace('label', 'age') };
    const { notices } = await loaded(aged, reading('images', {}, { target: 'age' }));
    expect(notices).toEqual([expect.stringContaining('If they are classes, list them under `classes`')]);
    const classed = await loaded(aged, reading('images', {}, { target: 'age', classes: range(8) }));
    expect(classed.classesOf()).toEqual(classesOf());
  });

  test('may be JSON Lines in a subfolder, and is not used without a word', async () => {
    const files = {
      'in/x/1.wav': wav(tone(440)),
      'in/x/metadata.jsonl': '{"file_name": "1.wav", "bird": "owl"}',
    };
    expect((await loaded(files, reading('wav', {}, { target: 'bird' }))).classesOf()).toEqual(['owl']);
    const unused = await loaded(files, reading('wav'));
    expect(unused.classesOf()).toEqual(['x']);
    expect(unused.notices).toEqual([expect.stringContaining('its columns (bird), name it under `target`')]);
  });

  test('takes the options that its messages name', async () => {
    const files = (label) => ({
      ...pictures,
      'in/x/3.png': RED,
      'in/metadata.csv': `${table}x/3.png,${label},1`,
    });
    const { notices } = await loaded(files('None'), reading('images'));
    expect(notices).toEqual([expect.stringMatching(/`missing`.* goes under `metadata`/)]);
    const settled = await loaded(files('NA'), reading('images', { metadata: { missing: [] } }));
    expect([settled.classesOf(), settled.notices]).toEqual([['rose', 'sea', 'NA'], []]);
  });

  test.each([
    [{}, {}, 'in has no metadata file'],
    [{ 'in/metadata.jsonl': '{"file_name": "x/1.png"}' }, {}, 'in/metadata.jsonl takes no `delimiter`'],
    [{ 'in/metadata.csv': table }, { classFrom: 'x' }, 'no metadata file is read'],
  ])('refuses options that it would not use', async (files, more, message) => {
    const options = { metadata: { delimiter: ',' }, ...more };
    expect(await refusal({ ...pictures, ...files }, reading('images', options))).toContain(message);
  });

  test.each([
    [`${table}x/3.png,sea,1`, 'in/metadata.csv, line 4 is about "x/3.png", and there is no such file'],
    [`${table}x/2.png,sea,1`, 'are both about "x/2.png"'],
    ['file_name,label\nx/1.png,rose', 'in/x/2.png has no row in in/metadata.csv'],
  ])('must have one row for each file', async (text, message) => {
    expect(await refusal({ ...pictures, 'in/metadata.csv': text }, reading('images'))).toContain(message);
  });
});

describe('arrays', () => {
  const pair = (format = {}) => ({
    format: { type: 'npy', ...format },
    splits: { train: { inputs: 'x', targets: 'y' } },
  });
  const single = (format = {}) => ({ format: { type: 'npy', ...format }, splits: { train: 'x' } });
  const X = npy(Float32Array.from(range(4)), [4]);

  test.each(['names', 'big-endian', 'bytes'])('have the names in %s.npy as classes', async (name) => {
    const { classesOf } = await loaded({ x: X, y: media(`arrays/${name}.npy`) }, pair());
    expect(classesOf()).toEqual(['dog', 'chât', 'dog', '猫']);
  });

  test('have names in an npz file too, but never pickled ones', async () => {
    const { classesOf } = await loaded({ in: media('arrays/named.npz') }, reading('npz'));
    expect(classesOf()).toEqual(['dog', 'chât', 'dog', '猫']);
    expect(await refusal({ x: X, y: media('arrays/objects.npy') }, pair())).toMatch(
      /Python objects.*astype\(str\)/,
    );
  });

  /** One sample whose numbers count up when its channels are last, saved in the order `axes`. */
  function saved(axes, sizes, Type = Float32Array) {
    const shape = [...axes].map((axis) => sizes[axis]);
    const places = [...axes].reduce(
      (all, axis) => all.flatMap((place) => range(sizes[axis]).map((index) => ({ ...place, [axis]: index }))),
      [{ T: 0, C: 0 }],
    );
    const numberOf = ({ T, H, W, C }) => ((T * sizes.H + H) * sizes.W + W) * (sizes.C ?? 1) + C;
    return npy(Type.from(places, numberOf), [1, ...shape]);
  }

  test.each([
    ['CHW', { H: 5, W: 6, C: 3 }, Uint8Array],
    ['CHW', { H: 5, W: 6, C: 1 }, Float32Array],
    ['TCHW', { T: 2, H: 5, W: 6, C: 3 }, Uint8Array],
    ['CTHW', { T: 2, H: 5, W: 6, C: 3 }, Float32Array],
  ])('in the order %s, of %j, are stored as with their channels last', async (axes, sizes, Type) => {
    const first = await loaded({ x: saved(axes, sizes, Type) }, single());
    const last = await loaded({ x: saved(sizes.T ? 'THWC' : 'HWC', sizes, Type) }, single());
    expect([first.digests, last.notices]).toEqual([last.digests, []]);
    expect(first.notices).toEqual([expect.stringContaining(`\`axes: ${axes}\``)]);
    for (const { project } of [first, last])
      expect((await newFiles([project.path('x')], first.columns)).rows).toEqual(
        rowsOf(Object.values(last.batch())[0]),
      );
  });

  test.each([
    ['CTHW', { T: 3, H: 5, W: 5, C: 3 }],
    ['TCHW', { T: 3, H: 5, W: 5, C: 3 }],
    ['CHW', { H: 3, W: 3, C: 3 }],
    ['CHW', { H: 6, W: 6, C: 13 }],
    ['THW', { T: 2, H: 6, W: 6 }],
  ])(
    'in the order %s, of %j, are in doubt until `axes` settles it, for new files too',
    async (axes, sizes) => {
      const files = { x: saved(axes, sizes) };
      const said = await loaded(files, single()).then(
        ({ notices }) => notices[0],
        ({ message }) => message,
      );
      expect(said).toMatch(/x have the shape.*`axes: /);
      const { batch, columns, project, notices } = await loaded(files, single({ axes }));
      const [array] = Object.values(batch());
      expect(array.shape).toEqual([1, sizes.T, sizes.H, sizes.W, sizes.C ?? 1].filter(Boolean));
      expect([rowsOf(array), notices]).toEqual([[range(array.values.length)], []]);
      expect((await newFiles([project.path('x')], columns)).rows).toEqual(rowsOf(array));
    },
  );

  test('move targets that are pictures with the inputs', async () => {
    const x = saved('CHW', { H: 5, W: 6, C: 3 });
    const { image, targets } = (await loaded({ x, y: x }, pair())).batch();
    expect(targets).toEqual(image);
  });

  test('stay as they are for a model that was built on them so', async () => {
    const files = { x: saved('HWC', { H: 3, W: 5, C: 6 }) };
    const { project } = await loaded(files, single());
    const model = { inputs: { image: { kind: 'values', shape: [3, 5, 6] } } };
    expect((await newFiles([project.path('x')], model)).rows).toEqual([range(90)]);
  });

  test('get a new key only if they are read in a new way', async () => {
    async function ingredientsOf(x) {
      const { project } = await loaded({ x }, single());
      const { keys } = await run(project);
      return readRecord(openStore(project.path('artifacts')), keys.data).ingredients.options;
    }
    const sizes = { H: 5, W: 6, C: 3 };
    expect(await ingredientsOf(saved('HWC', sizes))).not.toHaveProperty('filesVersion');
    expect(await ingredientsOf(gzipSync(saved('CHW', sizes)))).toHaveProperty('filesVersion', 2);
  });

  test('refuse `axes` that do not fit', async () => {
    expect(await refusal({ x: X }, single({ axes: 'CHW' }))).toContain('`axes: CHW` names 3 axes');
  });
});
