import { randomFillSync } from 'node:crypto';
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const AT_ONCE = 1000;

export function startNpy(path, shape, type = '|u1') {
  const header = `${`{'descr': '${type}', 'fortran_order': False, 'shape': (${shape},), }`.padEnd(117)}\n`;
  writeFileSync(path, `\x93NUMPY\x01\x00${String.fromCharCode(header.length)}\x00${header}`, 'latin1');
}

/** Writes x.npy and y.npy: pictures of noise, in ten classes. */
export function writePictures(folder, count, shape) {
  startNpy(join(folder, 'x.npy'), [count, ...shape]);
  startNpy(join(folder, 'y.npy'), [count]);
  for (let done = 0; done < count; done += AT_ONCE) {
    const length = Math.min(AT_ONCE, count - done);
    const pixels = Buffer.alloc(shape.reduce((a, b) => a * b, length));
    const labels = Uint8Array.from({ length }, (_, index) => index % 10);
    appendFileSync(join(folder, 'x.npy'), randomFillSync(pixels));
    appendFileSync(join(folder, 'y.npy'), labels);
  }
}
