// BMP files, which sharp does not read.
import { LIMITS } from '../../common/limits.ts';

const FILE_HEADER = 14;
/** The lengths of the header that follows: OS/2's, the usual one, and the least that has a mask for alpha. */
const HEADER = { core: 12, info: 40, withAlpha: 56 };
const AT = { size: 2, pixels: 10, header: 14, compression: 30, masks: 54 };

export function isBmp(bytes: Buffer): boolean {
  return bytes.toString('latin1', 0, 2) === 'BM';
}

/** The same picture under the usual header, which is all that bmp-ts reads correctly when there are no masks. */
function withInfoHeader(bytes: Buffer): Buffer {
  const [length, start] = [bytes.readUInt32LE(AT.header), bytes.readUInt32LE(AT.pixels)];
  const head = Buffer.alloc(FILE_HEADER + HEADER.info);
  let palette = bytes.subarray(FILE_HEADER + length, start);
  if (length === HEADER.core) {
    bytes.copy(head, 0, 0, FILE_HEADER);
    head.writeUInt32LE(bytes.readUInt16LE(18), 18);
    head.writeUInt32LE(bytes.readUInt16LE(20), 22);
    bytes.copy(head, 26, 22, 26);
    // Its colours take three bytes each, and not four.
    palette = Buffer.from([...palette].flatMap((byte, at) => (at % 3 === 2 ? [byte, 0] : byte)));
    head.writeUInt32LE(Math.floor(palette.length / 4), 46);
  } else bytes.copy(head);
  head.writeUInt32LE(HEADER.info, AT.header);
  head.writeUInt32LE(head.length + palette.length, AT.pixels);
  return Buffer.concat([head, palette, bytes.subarray(start)]);
}

/** Red, green, blue and alpha. */
export async function decodeBmp(bytes: Buffer): Promise<{ data: Buffer; width: number; height: number }> {
  const { decode } = await import('bmp-ts');
  const length = bytes.readUInt32LE(AT.header);
  const compression = length === HEADER.core ? 0 : bytes.readUInt32LE(AT.compression);
  // bmp-ts fills in what is missing from run-length encoded pixels.
  if ([1, 2].includes(compression) && bytes.length < bytes.readUInt32LE(AT.size))
    throw new Error('it was cut short');
  const hasMasks = [3, 6].includes(compression);
  const { data, width, height, bitPP } = decode(hasMasks ? bytes : withInfoHeader(bytes), {
    toRGBA: true,
    maxResolutionInMP: LIMITS.picturePixels / 1e6,
  });

  // bmp-ts only shifts a level of fewer than 8 bits, so that white would be grey.
  const maskOf = (channel: number): number =>
    hasMasks ? bytes.readUInt32LE(AT.masks + 4 * channel) : bitPP === 16 ? 0x1f : 0xff;
  const hasAlpha = hasMasks && (length >= HEADER.withAlpha || compression === 6) && maskOf(3) !== 0;
  for (let channel = 0; channel < (hasAlpha ? 4 : 3); channel++) {
    const bits = maskOf(channel).toString(2).replaceAll('0', '').length;
    for (let at = channel; bits < 8 && at < data.length; at += 4)
      data[at] = ((data[at] >> (8 - bits)) * 255) / (2 ** bits - 1);
  }
  // Many programs declare an alpha channel, and leave it at 0.
  const isOpaque = !hasAlpha || data.every((level, at) => at % 4 < 3 || level === 0);
  for (let at = 3; isOpaque && at < data.length; at += 4) data[at] = 255;
  return { data, width, height };
}
