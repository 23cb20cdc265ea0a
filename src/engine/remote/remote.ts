// Moves records and blobs between the store and a remote cache. docs/cluster.md has the layout.
import { createReadStream, statSync } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { allOf, remember, unique } from '../../common/collections.ts';
import { type Digest, digestOf, hexOf, sameValue } from '../../common/identity.ts';
import { blobPath, blobState, LostBlob, receiveBlob } from '../store/blobs.ts';
import { type Output, type StepRecord, toCheckedJson } from '../store/records.ts';
import type { Store } from '../store/store.ts';
import { blobsAmong, blobsOf } from '../store/trees.ts';
import type { Address } from './bucket.ts';
import { connect } from './connection.ts';
import { parseRecord } from './records.ts';

export interface RemoteOptions {
  address: Address;
  isReadOnly: boolean;
}

export interface Amount {
  records: number;
  blobs: number;
  bytes: number;
}

export interface Traffic {
  downloaded: Amount;
  uploaded: Amount;
}

/** `first`: a record that is there already stays. `replace`: this one wins. `all`: every blob goes up again, too. */
export type Overwrite = 'first' | 'replace' | 'all';

export interface Remote {
  record(key: string): Promise<StepRecord | undefined>;
  /** Brings those of an output's blobs that the remote has into the store, unless they are there. */
  download(output: Output): Promise<void>;
  /** These two leave the store alone. */
  has(digest: Digest): Promise<boolean>;
  read(digest: Digest): Promise<Uint8Array | undefined>;
  upload(key: string, record: StepRecord, overwrite: Overwrite): Promise<void>;
  traffic: Traffic;
  close(): Promise<void>;
}

export interface RemoteContext {
  store: Store;
  signal: AbortSignal;
  warn(message: string): void;
}

interface Found {
  name: string;
  record: StepRecord;
}

const nameIn = (area: string, hex: string): string => `${area}/${hex.slice(0, 2)}/${hex.slice(2)}`;
const blobName = (digest: Digest): string => nameIn('v1/blobs', hexOf(digest));

/** A record with an output in parts lies where a pipe that knows only format 1 does not look. If both exist, it counts. */
function recordNames(key: string): [inParts: string, whole: string] {
  return [`${nameIn('v2/records', key)}.json`, `${nameIn('v1/records', key)}.json`];
}

function add(amount: Amount, bytes: number): void {
  amount.blobs++;
  amount.bytes += bytes;
}

/** Its functions throw a RemoteFailure if the remote cannot be used. */
export function openRemote({ address, isReadOnly }: RemoteOptions, context: RemoteContext): Remote {
  const { store, signal, warn } = context;
  const { attempt, close } = connect(address, isReadOnly, signal);
  const nothing = (): Amount => ({ records: 0, blobs: 0, bytes: 0 });
  const traffic = { downloaded: nothing(), uploaded: nothing() };
  const damaged = new Set<Digest>();
  const downloads = new Map<Digest, Promise<void>>();
  const uploads = new Map<Digest, Promise<void>>();

  function noteDamage(digest: Digest): undefined {
    damaged.add(digest);
    uploads.delete(digest);
    warn(`The blob ${blobName(digest)} on ${address.text} is damaged, and is not used.`);
  }

  async function downloadBlob(digest: Digest): Promise<void> {
    if (damaged.has(digest) || (await blobState(store, digest, true)) === 'sound') return;
    return attempt('read', async (bucket) => {
      const content = await bucket.get(blobName(digest));
      if (!content) return;
      try {
        add(traffic.downloaded, (await receiveBlob(store, digest, content)).size);
      } catch (error) {
        if (!(error instanceof LostBlob)) throw error;
        noteDamage(digest);
      }
    });
  }

  const downloadOnce = (digest: Digest): Promise<void> =>
    remember(downloads, digest, () => downloadBlob(digest).finally(() => downloads.delete(digest)));

  async function* chunksOf(path: string): AsyncGenerator<Uint8Array> {
    yield* createReadStream(path, { signal });
  }

  function uploadBlob(digest: Digest, overwrite: Overwrite): Promise<void> {
    return attempt('write', async (bucket) => {
      // One that was collected here stays missing there, and whoever needs it rebuilds it.
      if ((await blobState(store, digest)) !== 'sound') return;
      const path = blobPath(store, digest);
      const { size } = statSync(path);
      const isWanted = overwrite === 'all' || damaged.has(digest);
      if (!isWanted && (await bucket.sizeOf(blobName(digest))) === size) return;
      if ((await blobState(store, digest, true)) !== 'sound')
        return warn(`The blob ${digest} is damaged here, so it is not uploaded.`);
      await bucket.put(blobName(digest), chunksOf(path), size);
      add(traffic.uploaded, size);
    });
  }

  async function findRecord(key: string, onDamage?: (name: string) => void): Promise<Found | undefined> {
    const read = (name: string): Promise<Found | undefined> =>
      attempt('read', async (bucket) => {
        const content = await bucket.get(name);
        const record = content && parseRecord(await text(content), key);
        if (content && !record) onDamage?.(name);
        return record && { name, record };
      });
    return (await allOf(recordNames(key).map(read))).find(Boolean);
  }

  return {
    traffic,
    close,
    async record(key) {
      const found = await findRecord(key, (name) =>
        warn(`The record ${name} on ${address.text} is damaged, and is not used.`),
      );
      if (found) traffic.downloaded.records++;
      return found?.record;
    },
    async download(output) {
      // A listing comes first, since it names the rest.
      await downloadOnce(output.digest);
      await allOf(unique(blobsOf(store, output).slice(1)).map(downloadOnce));
    },
    has: async (digest) => (await attempt('read', (bucket) => bucket.sizeOf(blobName(digest)))) !== undefined,
    read: (digest) =>
      attempt('read', async (bucket) => {
        const content = await bucket.get(blobName(digest));
        const bytes = content && (await buffer(content));
        return bytes && (digestOf(bytes) === digest ? bytes : noteDamage(digest));
      }),
    async upload(key, record, overwrite) {
      if (isReadOnly) return;
      if (record.isPrivate)
        return warn(
          `An output of ${record.provenance.step} holds a credential, so its result is not uploaded.`,
        );
      const { record: theirs, name: theirName } = (await findRecord(key)) ?? {};
      const isSame = theirs && sameValue([theirs.outputs, theirs.metrics], [record.outputs, record.metrics]);
      if (theirs && !isSame && overwrite === 'first') return;
      const blobs = unique(blobsAmong(store, record.outputs));
      await allOf(blobs.map((digest) => remember(uploads, digest, () => uploadBlob(digest, overwrite))));
      if (isSame) return;
      // The record goes last, so that nobody finds it before its blobs.
      const bytes = Buffer.from(toCheckedJson(record));
      const [inParts, whole] = recordNames(key);
      const hasParts = Object.values(record.outputs).some((output) => output.inParts);
      const name = hasParts ? inParts : (theirName ?? whole);
      await attempt('write', (bucket) => bucket.put(name, Readable.from([bytes]), bytes.length));
      traffic.uploaded.records++;
    },
  };
}
