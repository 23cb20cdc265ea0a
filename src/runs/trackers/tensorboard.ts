// TensorBoard's event files: Event messages in TFRecord frames. The field numbers are those of its event.proto,
// summary.proto and the hparams plugin's plugin_data.proto.
import { appendFileSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { range } from '../../common/collections.ts';
import { encodeMessage, type Field, field } from '../../common/protobuf.ts';
import type { Store } from '../../engine/store/store.ts';
import { bytesIfKept, type Picture, picturesOf } from '../outputs.ts';
import { pointFolder, pointOf } from '../records/folders.ts';
import type { NodeResult, StepResult } from '../records/results.ts';
import { newsFilter, type Parameters, parameterFinder, scalarsOf } from './series.ts';

const CRC32C = Uint32Array.from(range(256), (byte) =>
  range(8).reduce((crc) => (crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1), byte),
);
const MOST_PIXELS = 4096 * 4096;

function maskedCrc(bytes: Uint8Array): number {
  let crc = ~0;
  for (const byte of bytes) crc = CRC32C[(crc ^ byte) & 255] ^ (crc >>> 8);
  return (((~crc >>> 15) | (~crc << 17)) + 0xa282ead8) >>> 0;
}

function framed(seconds: number, fields: Field[]): Buffer {
  const event = encodeMessage([[1, { double: seconds }], ...fields]);
  const frame = Buffer.alloc(event.length + 16);
  frame.writeUInt32LE(event.length);
  frame.writeUInt32LE(maskedCrc(frame.subarray(0, 8)), 8);
  frame.set(event, 12);
  frame.writeUInt32LE(maskedCrc(event), event.length + 12);
  return frame;
}

function summary(seconds: number, step: number, tag: string, content: Field): Buffer {
  return framed(seconds, [field(2, step), field(5, [field(1, [field(1, tag), content])])]);
}

function hyperparameters(seconds: number, parameters: Parameters): Buffer {
  const asValue = (value: Parameters[string]): Field => {
    if (typeof value === 'boolean') return field(4, Number(value));
    return typeof value === 'number' ? field(2, { double: value }) : field(3, value);
  };
  const entries = Object.entries(parameters).map(([name, value]) =>
    field(1, [field(1, name), field(2, [asValue(value)])]),
  );
  const session = encodeMessage([field(3, [...entries, field(5, { double: seconds })])]);
  const metadata = field(9, [field(1, [field(1, 'hparams'), field(2, session)])]);
  return summary(seconds, 0, '_hparams_/session_start_info', metadata);
}

/** TensorBoard shows no SVG, so that is drawn first. A picture that cannot be read is left out. */
async function imageOf(store: Store, { kind, digest }: Picture): Promise<Field | undefined> {
  try {
    let png = bytesIfKept(store, digest);
    if (png && kind === 'svg') {
      const { default: sharp } = await import('sharp');
      png = await sharp(png, { limitInputPixels: MOST_PIXELS })
        .flatten({ background: 'white' })
        .png()
        .toBuffer();
    }
    if (png?.toString('latin1', 1, 4) !== 'PNG') return undefined;
    return field(4, [field(1, png.readUInt32BE(20)), field(2, png.readUInt32BE(16)), field(4, png)]);
  } catch {
    return undefined;
  }
}

export interface EventFiles {
  /** Appends those that are new, whether they ran or were cached. */
  add(steps: readonly StepResult[]): void;
  /** Gives the files, below the run's folder. */
  close(): Promise<string[]>;
}

export function createEventFiles(
  store: Store,
  folder: string,
  nodes: readonly NodeResult[],
  onError: (error: unknown) => void,
): EventFiles {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const [parametersOf, news] = [parameterFinder(nodes), newsFilter()];
  const now = Math.floor(Date.now() / 1000);
  const files = new Set<string>();
  let writing = Promise.resolve();

  function append(matrix: NodeResult['matrix'], frames: Buffer[]): void {
    const name = join('tensorboard', pointFolder(matrix), `events.out.tfevents.${now}.pipe`);
    if (!files.has(name)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      frames.unshift(
        framed(now, [field(3, 'brain.Event:2')]),
        hyperparameters(now, parametersOf(pointOf(matrix))),
      );
      files.add(name);
    }
    appendFileSync(join(folder, name), Buffer.concat(frames));
  }

  async function write(step: StepResult): Promise<void> {
    const { name, matrix } = byId.get(step.node) as NodeResult;
    const seconds = Date.parse(step.made?.finishedAt ?? '') / 1000;
    const frames = scalarsOf(store, name, step).map((scalar) =>
      summary(seconds, scalar.step, scalar.path.join('/'), field(2, { float: scalar.value })),
    );
    for (const picture of picturesOf(step)) {
      const image = await imageOf(store, picture);
      if (image) frames.push(summary(seconds, step.epoch ?? 0, `${name}/${picture.name}`, image));
    }
    if (frames.length > 0) append(matrix, frames);
  }

  return {
    add(steps) {
      for (const step of news(steps)) writing = writing.then(() => write(step)).catch(onError);
    },
    async close() {
      await writing;
      if (files.size === 0) append({}, []);
      return [...files];
    },
  };
}
