// Hugging Face's own `tokenizers`, which transformers uses too. Its calls are asynchronous, and batches are made
// synchronously, so each tokenizer lives in a thread that this one waits for.
import { MessageChannel, receiveMessageOnPort, Worker } from 'node:worker_threads';
import { LRUCache } from 'lru-cache';
import { UserError } from '../../common/errors.ts';
import { digestOf } from '../../common/identity.ts';
import { requireOwn } from '../../common/package.ts';

const THREAD = `
const { library, json, port, answered } = require('node:worker_threads').workerData;
let tokenizer;
const calls = {
  async split(texts) {
    const encodings = await Promise.all(texts.map((text) => tokenizer.encode(text, null, { addSpecialTokens: false })));
    return encodings.map((encoding) => encoding.getIds());
  },
  decode: (ids, skipsSpecial) => tokenizer.decode(ids, skipsSpecial),
};
port.on('message', async ([name, ...given]) => {
  try {
    tokenizer ??= require(library).Tokenizer.fromString(json);
    port.postMessage({ value: await calls[name](...given) });
  } catch (error) {
    port.postMessage({ problem: String(error.message ?? error) });
  }
  Atomics.store(answered, 0, 1);
  Atomics.notify(answered, 0);
});`;

interface Thread {
  worker: Worker;
  call(...message: unknown[]): unknown;
}

function start(json: string): Thread {
  // Converters for browsers leave this out, and the library would end the process.
  if (/"precompiled_charsmap":(null|"")/.test(json))
    throw new UserError(
      "The tokenizer's `precompiled_charsmap` is empty. Use the original model's tokenizer.json.",
    );
  const { port1, port2: port } = new MessageChannel();
  const answered = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { library: requireOwn.resolve('tokenizers'), json, port, answered };
  const worker = new Worker(THREAD, { eval: true, execArgv: [], workerData, transferList: [port] });
  worker.unref();
  return {
    worker,
    call(...message) {
      Atomics.store(answered, 0, 0);
      port1.postMessage(message);
      // A late notice of the call before can wake this one too.
      while (Atomics.load(answered, 0) === 0) Atomics.wait(answered, 0, 0);
      const { value, problem } = receiveMessageOnPort(port1)?.message ?? {};
      if (problem !== undefined) throw new UserError(`The tokenizer failed: ${problem}`);
      return value;
    },
  };
}

/** Each step reads its model's columns anew, and a large tokenizer takes a second to build. */
const threads = new LRUCache<string, Thread, string>({
  max: 4,
  memoMethod: (_key, _stale, { context }) => start(context),
  dispose: ({ worker }) => void worker.terminate(),
});

export interface NativeTokenizer {
  /** The ids of each text, with no special token added. */
  split(texts: readonly string[]): number[][];
  decode(ids: readonly number[], skipsSpecial: boolean): string;
}

/** `json` is the text of a tokenizer.json. Nothing is loaded before the first call. */
export function nativeTokenizer(json: string): NativeTokenizer {
  const key = digestOf(json);
  const thread = (): Thread => threads.memo(key, { context: json });
  return {
    split: (texts) => thread().call('split', texts) as number[][],
    decode: (ids, skipsSpecial) => thread().call('decode', ids, skipsSpecial) as string,
  };
}
