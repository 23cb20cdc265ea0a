// sharp reads a GIF file that was cut short up to the cut, and says nothing of the frames that are lost.

const [EXTENSION, FRAME] = [0x21, 0x2c];
const SCREEN_FLAGS = 10;
const FIRST_BLOCK = 13;
const FRAME_HEADER = 10;

function paletteBytes(flags: number): number {
  return flags & 0x80 ? 3 * 2 ** ((flags & 7) + 1) : 0;
}

/** Whether the file ends within a frame, or within what describes one. */
export function isCutGif(bytes: Buffer): boolean {
  let at = FIRST_BLOCK + paletteBytes(bytes[SCREEN_FLAGS]);
  while (bytes[at] === EXTENSION || bytes[at] === FRAME) {
    at += bytes[at] === FRAME ? FRAME_HEADER + paletteBytes(bytes[at + FRAME_HEADER - 1]) + 1 : 2;
    // Pieces follow, each behind its length, up to an empty one.
    while (at < bytes.length && bytes[at] > 0) at += bytes[at] + 1;
    at++;
  }
  return at > bytes.length;
}
