// Writes Fashion-MNIST out as PNG files, in FOLDER/train/CLASS/ and FOLDER/test/CLASS/.
// It reads the files of Debian's dataset-fashion-mnist, or of the folder that FASHION_MNIST names.
//
//   node fashion.js FOLDER [MOST]     MOST: how many pictures of each split. Default: all.
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import sharp from 'sharp';

const SOURCE = process.env.FASHION_MNIST ?? '/usr/share/datasets/fashion-mnist';
const CLASSES = ['top', 'trouser', 'pullover', 'dress', 'coat', 'sandal', 'shirt', 'sneaker', 'bag', 'boot'];
const SIDE = 28;
const AT_ONCE = 8;

const [folder, most = Number.POSITIVE_INFINITY] = process.argv.slice(2);
if (!folder || !existsSync(SOURCE)) {
  console.error(
    folder
      ? `There is no ${SOURCE}. Run: apt-get install dataset-fashion-mnist`
      : 'Name a folder to write to.',
  );
  process.exit(2);
}

for (const [split, prefix] of Object.entries({ train: 'train', test: 't10k' })) {
  const read = (name, headerBytes) =>
    gunzipSync(readFileSync(join(SOURCE, `${prefix}-${name}-ubyte.gz`))).subarray(headerBytes);
  const [pixels, labels] = [read('images-idx3', 16), read('labels-idx1', 8).subarray(0, Number(most))];
  for (const name of CLASSES) mkdirSync(join(folder, split, name), { recursive: true });

  const queue = labels.entries();
  async function writeSome() {
    for (const [index, label] of queue) {
      const picture = pixels.subarray(index * SIDE ** 2, (index + 1) * SIDE ** 2);
      await sharp(picture, { raw: { width: SIDE, height: SIDE, channels: 1 } })
        .toColourspace('b-w')
        .toFile(join(folder, split, CLASSES[label], `${index}.png`));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, writeSome));
}
