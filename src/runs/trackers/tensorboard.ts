// TensorBoard's event files: Event messages in TFRecord frames.
import { appendFileSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { mapValues, range } from '../../common/collections.ts';
import { encoderFor } from '../../common/protobuf.ts';
import type { Store } from '../../engine/store/store.ts';
import { type Picture, picturesOf } from '../outputs.ts';
import { pointFolder, pointOf } from '../records/folders.ts';
import type { NodeResult, StepResult } from '../records/results.ts';
import { type Parameters, parameterFinder, pngOf, scalarsOf, unseenFilter } from './series.ts';

/** The parts that pipe writes of TensorBoard's event.proto and summary.proto, and of its hparams plugin's plugin_data.proto. */
const encode = encoderFor(`
  syntax = "proto2";
  message Event { optional double wall_time = 1; optional int64 step = 2;
    oneof what { string file_version = 3; Summary summary = 5; } }
  message Summary { repeated SummaryValue value = 1; }
  message SummaryValue { optional string tag = 1; optional SummaryMetadata metadata = 9;
    oneof value { float simple_value = 2; Image image = 4; } }
  message Image { optional int32 height = 1; optional int32 width = 2; optional bytes encoded_image_string = 4; }
  message SummaryMetadata { optional PluginData plugin_data = 1; }
  message PluginData { optional string plugin_name = 1; optional bytes content = 2; }
  message HParamsPluginData { optional SessionStartInfo session_start_info = 3; }
  message SessionStartInfo { map<string, Value> hparams = 1; optional double start_time_secs = 5; }
  message Value { oneof kind { double number_value = 2; string string_value = 3; bool bool_value = 4; } }
`);

const CRC32C = Uint32Array.from(range(256), (byte) =>
  range(8).reduce((crc) => (crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1), byte),
);

function maskedCrc(bytes: Uint8Array): number {
  let crc = ~0;
  for (const byte of bytes) crc = CRC32C[(crc ^ byte) & 255] ^ (crc >>> 8);
  return (((~crc >>> 15) | (~crc << 17)) + 0xa282ead8) >>> 0;
}

function framed(seconds: number, fields: object): Buffer {
  const event = encode('Event', { wall_time: seconds, ...fields });
  const frame = Buffer.alloc(event.length + 16);
  frame.writeUInt32LE(event.length);
  frame.writeUInt32LE(maskedCrc(frame.subarray(0, 8)), 8);
  frame.set(event, 12);
  frame.writeUInt32LE(maskedCrc(event), event.length + 12);
  return frame;
}

function summary(seconds: number, step: number, tag: string, content: object): Buffer {
  return framed(seconds, { step, summary: { value: [{ tag, ...content }] } });
}

function hyperparameters(seconds: number, parameters: Parameters): Buffer {
  const hparams = mapValues(parameters, (value) => {
    if (typeof value === 'boolean') return { bool_value: value };
    return typeof value === 'number' ? { number_value: value } : { string_value: value };
  });
  const content = encode('HParamsPluginData', { session_start_info: { hparams, start_time_secs: seconds } });
  const metadata = { plugin_data: { plugin_name: 'hparams', content } };
  return summary(seconds, 0, '_hparams_/session_start_info', { metadata });
}

async function imageOf(store: Store, picture: Picture): Promise<object | undefined> {
  const png = await pngOf(store, picture);
  return png && { height: png.readUInt32BE(20), width: png.readUInt32BE(16), encoded_image_string: png };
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
  const [parametersOf, unseen] = [parameterFinder(nodes), unseenFilter()];
  const now = Math.floor(Date.now() / 1000);
  const files = new Set<string>();
  let writing = Promise.resolve();

  function append(matrix: NodeResult['matrix'], frames: Buffer[]): void {
    const name = join('tensorboard', pointFolder(matrix), `events.out.tfevents.${now}.pipe`);
    if (!files.has(name)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      const version = framed(now, { file_version: 'brain.Event:2' });
      frames.unshift(version, hyperparameters(now, parametersOf(pointOf(matrix))));
      files.add(name);
    }
    appendFileSync(join(folder, name), Buffer.concat(frames));
  }

  async function write(step: StepResult): Promise<void> {
    const { name, matrix } = byId.get(step.node) as NodeResult;
    const seconds = Date.parse(step.made?.finishedAt ?? '') / 1000;
    const frames = scalarsOf(store, name, step).map((scalar) =>
      summary(seconds, scalar.step, scalar.path.join('/'), { simple_value: scalar.value }),
    );
    for (const picture of picturesOf(step)) {
      const image = await imageOf(store, picture);
      if (image) frames.push(summary(seconds, step.epoch ?? 0, `${name}/${picture.name}`, { image }));
    }
    if (frames.length > 0) append(matrix, frames);
  }

  return {
    add(steps) {
      for (const step of unseen(steps)) writing = writing.then(() => write(step)).catch(onError);
    },
    async close() {
      await writing;
      if (files.size === 0) append({}, []);
      return [...files];
    },
  };
}
