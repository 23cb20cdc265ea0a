// Folders of pictures and masks: from their files to batches, and from a model's predictions back to files.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { loadModel } from '../../src/api/model.ts';
import { range } from '../../src/common/collections.ts';
import { augmenter } from '../../src/data/augmentation/augmenter.ts';
import { augmentations } from '../../src/data/augmentation/index.ts';
import { collator } from '../../src/data/batching/collate.ts';
import { maskPng } from '../../src/data/formats/masks/files.ts';
import { png } from '../../src/data/formats/png.ts';
import { encoderFor } from '../../src/data/modalities/index.ts';
import { samplesOf } from '../../src/nodes/load-data/samples.ts';
import { storedSplit } from '../../src/nodes/load-data/splits.ts';
import { floats, ints } from '../../src/tensors/arrays.ts';
import { inProcessProject } from '../support/in-process.ts';
import { masks, numbers } from '../support/networks.ts';
import { FIXTURES } from '../support/project.ts';

/** What each of the files in test/fixtures/dense/masks shows. */
const CLASSES = [...'001122031120003100200001'].map(Number);
const HOLED = CLASSES.map((id) => (id === 3 ? -1 : id));
const BINARY = CLASSES.map((id) => +(id === 1));

const fixture = (name) => readFileSync(join(FIXTURES, 'dense/masks', name));
const grey = (values, shape = [4, 6]) => png({ shape: [...shape, 1], dtype: 'uint8', values });
const PICTURE = grey(CLASSES.map((id) => 80 * id));
const FOLDERS = { inputs: 'pictures', targets: 'masks' };

const dataNode = (format, splits = { train: FOLDERS }) => ({
  type: 'loadData',
  format: { type: 'segmentation', ...format },
  splits,
});

async function load(files, format, splits) {
  const notices = [];
  const listener = (event) => event.kind === 'notice' && notices.push(event.message);
  const report = await inProcessProject(files).attempt({ data: dataNode(format, splits) }, { listener });
  const { error } = report.step('data');
  if (error) throw new Error(error);
  const split = storedSplit(report.store, report.digest('data', 'train'));
  const batch = collator(split, split)(split, range(split.count));
  return { split, column: split.targets, batch, classes: [...batch.targets.values], notices };
}

const loadMask = (name, format, bytes = fixture(name)) =>
  load({ 'pictures/a.png': PICTURE, [`masks/a.${name.split('.')[1]}`]: bytes }, format);

describe('a mask file', () => {
  const COLOURS = ['#000000', '#008000', '#800000', '#e0e0c0'];
  const BY_COLOUR = CLASSES.map((id) => [0, 2, 1, 3][id]);
  test.each([
    ...['voc.png', 'grey.png', 'grey.tif', 'grey.bmp'].map((name) => [name, {}, ['0', '1', '2'], HOLED]),
    ...['binary.png', 'binary.gif', 'one-bit.png', 'white-first.png'].map((name) => [
      name,
      {},
      ['0', '255'],
      BINARY,
    ]),
    ...['colour.png', 'alpha.png'].map((name) => [name, {}, COLOURS, BY_COLOUR]),
    ['two-bits.png', {}, ['0', '1', '2', '3'], CLASSES],
    ['sixteen-bits.png', {}, ['0', '300', '600', '900'], CLASSES],
    ['binary.jpg', { threshold: 128 }, ['0', '255'], BINARY],
    ['binary.png', { classes: ['ground', 'car'] }, ['ground', 'car'], BINARY],
    ['voc.png', { classes: [...'abcd'] }, [...'abcd'], HOLED],
    ['voc.png', { ignore: [] }, ['0', '1', '2', '255'], CLASSES],
    ['two-bits.png', { ignore: 3 }, ['0', '1', '2'], HOLED],
    [
      'two-bits.png',
      { classes: { thing: [2, 1], ground: 0 }, ignore: 'others' },
      ['ground', 'thing'],
      HOLED.map(Math.sign),
    ],
    [
      'voc.png',
      { classes: { z: '#000000', x: '#800000', y: '#008000' }, ignore: '#E0E0C0' },
      [...'zyx'],
      HOLED.map((id) => [0, 2, 1][id] ?? id),
    ],
  ])(
    '%s with %j has its classes, and a prediction is written as it was',
    async (name, format, names, wanted) => {
      const { column, classes } = await loadMask(name, format);
      expect([column.names, classes]).toEqual([names, wanted]);
      const predicted = range(24).map((at) => at % names.length);
      const again = await loadMask('again.png', format, maskPng(ints([4, 6], predicted), column));
      expect([again.column, again.classes]).toEqual([column, predicted]);
    },
  );

  test.each([
    ['binary.jpg', {}, 'masks/a.jpg is a JPEG file'],
    [
      'voc.png',
      { classes: ['a', 'b'] },
      'The mask of pictures/a.png has the value 2, and the classes have 0, 1',
    ],
    ['colour.png', { classes: { a: 0, b: '#800000' } }, 'has the value #008000'],
    [
      'small.png',
      {},
      'masks/a.png is 3 pixels wide and 2 high, and its picture pictures/a.png is 6 wide',
      grey(range(6), [2, 3]),
    ],
    ['black.png', {}, 'only the class 0', grey(Array(24).fill(0))],
    ['cut.png', {}, 'masks/a.png cannot be read as a mask', fixture('voc.png').subarray(0, 100)],
    [
      'voc.png',
      { classes: [...'abc'], ignore: 0 },
      '0 belongs to two classes, or to a class and to `ignore`',
    ],
    ['voc.png', { ignore: 'others' }, 'needs `classes`'],
  ])('%s with %j is refused', async (...[name, format, message, bytes]) => {
    await expect(loadMask(name, format, bytes)).rejects.toThrow(message);
  });

  test('with blended edges, or with a class that train lacks, is refused', async () => {
    const ramp = grey(range(256), [16, 16]);
    await expect(load({ 'pictures/a.png': ramp, 'masks/a.png': ramp })).rejects.toThrow('`threshold`');
    const files = { 'pictures/a.png': PICTURE, 'masks/a.png': grey(BINARY), 'more/a.png': grey(CLASSES) };
    const splits = { train: FOLDERS, test: { ...FOLDERS, targets: 'more' } };
    await expect(load(files, {}, splits)).rejects.toThrow('the value 2, which train lacks');
  });

  test('in which 255 may be a class gets a warning', async () => {
    const { notices } = await loadMask('a.png', {}, grey(CLASSES.map((id) => [0, 128, 255, 0][id])));
    expect(notices).toEqual([expect.stringContaining('`ignore: []`')]);
    expect((await loadMask('voc.png')).notices).toEqual([]);
  });

  test('whose palette disagrees with that of another gets a warning', async () => {
    const other = maskPng(ints([4, 6], CLASSES), masks(4, 4, 6));
    const pictures = { 'pictures/a.png': PICTURE, 'pictures/b.png': PICTURE };
    const withFirst = (bytes) => load({ ...pictures, 'masks/a.png': bytes, 'masks/b.png': other });
    expect((await withFirst(fixture('voc.png'))).notices).toEqual([]);
    expect((await withFirst(fixture('two-bits.png'))).notices).toEqual([expect.stringContaining('palettes')]);
  });

  test("passes through a plugin's node as it was", async () => {
    const { column, split } = await loadMask('voc.png', { classes: [...'cba'] });
    const [{ target }] = samplesOf(split, 'data', '');
    const encoder = encoderFor(target, 'a', { hasTraining: true, warn: expect.fail });
    const stored = encoder.encode(target, { name: 'a', split: 'train', isForFitting: true });
    expect([encoder.column([split.inputs.image]), stored]).toEqual([column, split.read([0])[0].targets]);
  });

  test('fits a photograph as that is shown', async () => {
    const turned = await sharp(PICTURE).withMetadata({ orientation: 6 }).jpeg().toBuffer();
    const withMask = (mask) => load({ 'pictures/a.jpg': turned, 'masks/a.png': mask });
    await expect(withMask(grey(CLASSES))).rejects.toThrow('EXIF');
    expect((await withMask(grey(CLASSES, [6, 4]))).column.shape).toEqual([6, 4]);
  });

  test('is stretched with its picture, whatever size that has', async () => {
    const halves = (level, [height, width]) =>
      grey(
        range(height * width).map((at) => (at % width < width / 4 ? level : 0)),
        [height, width],
      );
    const sizes = Object.entries({ a: [3, 16], b: [40, 8] });
    const files = sizes.flatMap(([name, size]) => [
      [`pictures/${name}.png`, halves(255, size)],
      [`masks/${name}.png`, halves(1, size)],
    ]);
    for (const [format, shape] of [
      [{}, [2, 64, 64]],
      [{ size: [2, 4] }, [2, 2, 4]],
    ]) {
      const { batch, classes } = await load(Object.fromEntries(files), format);
      expect(batch.targets.shape).toEqual(shape);
      expect(classes).toEqual(Array.from(batch.image.values, Math.round));
    }
  });
});

describe('names', () => {
  /** The picture and the mask at place n both hold n + 1 in their first pixel. */
  const filesOf = (...lists) =>
    Object.fromEntries(lists.flatMap((names) => names.map((name, at) => [name, grey([at + 1, 0], [1, 2])])));
  const inFolders = (pictures, own) =>
    filesOf(
      pictures.map((name) => `pictures/${name}`),
      own.map((name) => `masks/${name}`),
    );
  async function expectPaired(count, ...given) {
    const { batch, classes, notices } = await load(...given);
    expect(classes).toEqual(Array.from(batch.image.values, (level) => Math.round(255 * level)));
    expect(classes).toHaveLength(2 * count);
    return notices;
  }

  test.each([
    [
      ['10.jpg', '9.JPG'],
      ['10.png', '9.png'],
    ],
    [
      ['a.png', 'a_b.png'],
      ['a_mask.png', 'a_b_mask.png'],
    ],
    [
      ['x/1.png', 'y/1.png'],
      ['x/1-seg.png', 'y/1-seg.png'],
    ],
    [
      ['21_training.tif', '22_training.tif'],
      ['21_manual1.gif', '22_manual1.gif'],
    ],
    [['img_1.png', 'img_2.png'], ['mask_1.png', 'mask_2.png'], { pictureName: 'img_*', maskName: 'mask_*' }],
  ])('%j are matched with %j', async (...[pictures, own, format]) => {
    expect(await expectPaired(2, inFolders(pictures, own), format)).toEqual([]);
  });

  test('of pictures and masks may share a folder', async () => {
    const files = filesOf(['all/a.png', 'all/b.png'], ['all/a_mask.png', 'all/b_mask.png']);
    await expectPaired(2, files, {}, { train: { inputs: 'all', targets: 'all' } });
  });

  test('must say which of several masks is meant', async () => {
    const files = {
      ...inFolders(
        ['u_1_leftImg8bit.png', 'u_2_leftImg8bit.png'],
        ['u_1_gtFine_labelIds.png', 'u_2_gtFine_labelIds.png'],
      ),
      ...inFolders([], ['u_2_gtFine_color.png', 'u_1_gtFine_color.png']),
    };
    await expect(load(files)).rejects.toThrow(
      'several kinds of mask for each picture: *_gtFine_color, *_gtFine_labelIds',
    );
    await expectPaired(2, files, { maskName: '*_gtFine_labelIds' });
  });

  test('on a list choose among the pictures, which otherwise all need a mask', async () => {
    const files = inFolders(['a.jpg', 'b.jpg', 'c.jpg'], ['a_mask.png', 'b_mask.png']);
    await expect(load(files)).rejects.toThrow('pictures/c.jpg has no mask: masks holds no "c_mask"');
    const splits = { train: { ...FOLDERS, list: 'train.txt' } };
    await expectPaired(2, { ...files, 'train.txt': '# Names\r\nb 1 2\r\na.jpg\r\n' }, {}, splits);
    await expect(load({ ...files, 'train.txt': 'a\nd\n' }, {}, splits)).rejects.toThrow(
      'train.txt, line 2: no picture',
    );
  });

  test('that do not correspond are refused, and a mask without a picture is reported', async () => {
    await expect(load(inFolders(['x1.png'], ['y1.png']))).rejects.toThrow('names such as y1.png');
    await expect(load(inFolders(['a.png'], ['a.gif', 'a.png']))).rejects.toThrow('are both masks of');
    await expect(load(inFolders(['a.png'], []), {}, { train: 'pictures' })).rejects.toThrow(
      'targets: FOLDER',
    );
    const notices = await expectPaired(1, inFolders(['a.png'], ['a.png', 'b.png']));
    expect(notices).toEqual(['1 mask has no picture, and is left out: masks/b.png.']);
  });
});

describe('augmentation', () => {
  const columns = { inputs: { image: numbers(4, 6, 1) }, targets: masks(4, 4, 6) };
  const make = (choice) => augmenter([augmentations.choose(choice)], 1, columns);

  test.each([
    { type: 'crop', padding: 2 },
    { type: 'flip', probability: 1 },
    { type: 'cutmix', alpha: 50 },
  ])('%j moves a mask with its picture, and what it pads is ignored', (choice) => {
    const classes = [...HOLED, ...HOLED.toReversed()];
    const given = {
      image: floats(
        [2, 4, 6, 1],
        classes.map((id) => id + 1),
      ),
      targets: ints([2, 4, 6], classes),
    };
    const { image, targets } = make(choice)(given, [1]);
    expect([...targets.values]).not.toEqual(classes);
    expect(targets).toEqual(
      ints(
        [2, 4, 6],
        image.values.map((level) => level - 1),
      ),
    );
  });

  test('cannot blend masks', () => {
    expect(() => make('mixup')).toThrow('masks cannot be blended');
  });
});

describe('a model', () => {
  const files = { 'pictures/a.png': PICTURE, 'masks/a.png': fixture('voc.png') };
  const nodesWith = (layers, train) => ({
    data: dataNode({ classes: [...'abc'] }),
    net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers } },
    train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 1, ...train },
  });
  const LAYERS = [{ type: 'conv2d', kernel: 1, filters: 8 }, 'tanh', { type: 'conv2d', kernel: 1 }];

  test("learns masks, and predicts one at each picture's own size", async () => {
    const large = await sharp(PICTURE).resize(18, 12, { kernel: 'nearest' }).toBuffer();
    const project = inProcessProject({ ...files, 'new/same.png': PICTURE, 'new/thrice.png': large });
    const loss = { type: 'dice', crossEntropy: 1 };
    const report = await project.run({
      ...nodesWith(LAYERS, { loss, updatesPerEpoch: 100, optimizer: { type: 'adam', lr: 0.1 } }),
      score: { type: 'validate', model: 'train', data: 'data', split: 'train', metrics: ['f1', 'confusion'] },
      seen: { type: 'downstreamEval', model: 'train', data: 'data', split: 'train', evaluators: 'masks' },
    });
    expect(report.metrics('score@1')).toMatchObject({ accuracy: 1, meanIoU: 1, f1: 1 });
    const { counts } = JSON.parse(readFileSync(report.path('score@1', 'confusion')));
    expect(counts).toEqual([
      [12, 0, 0],
      [0, 6, 0],
      [0, 0, 4],
    ]);
    expect(Object.keys(report.step('seen@1').outputs)).toEqual(['masks.predicted']);

    const model = await loadModel(report.step('train@1'), { threads: 1 });
    const found = [];
    for await (const prediction of model.predict(project.path('new'))) found.push(prediction);
    expect(model.classes).toEqual([...'abc']);
    expect(found.map(({ mask }) => mask.shape)).toEqual([
      [4, 6],
      [12, 18],
    ]);
    expect(HOLED.map((id, at) => (id < 0 ? id : found[0].mask.values[at]))).toEqual(HOLED);
    expect(found[0].areas.a).toBe(0.5);
  });

  test('must give a score for each pixel, and keeps the meaning of its outputs', async () => {
    const project = inProcessProject(files);
    expect(await project.refusal(nodesWith(['flatten', 'dense']))).toContain(
      'its targets need [4, 6, 3]. Use `arch: unet`',
    );
    const other = {
      other: dataNode({ classes: [...'bac'] }),
      next: { type: 'buildModel', from: 'net', data: 'other' },
    };
    expect(await project.refusal({ ...nodesWith(LAYERS), ...other })).toContain(
      'List its output layer under `reset`',
    );
  });
});
