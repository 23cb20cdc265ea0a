// Reads every blob, record and download of a store, and its features. What is damaged is removed, so that the next run that needs it rebuilds it.
import { existsSync, rmSync } from 'node:fs';
import type { Digest } from '../../common/identity.ts';
import { allBlobs, blobState, digestFile, removeBlob } from './blobs.ts';
import { allDownloads, downloadedCopies, downloadFolder } from './downloads.ts';
import { allFeatures, featuresPath, readFeatures } from './features.ts';
import { allKeys, readRecord, recordPath } from './records.ts';
import type { Store } from './store.ts';
import { blobsAmong, blobsOf } from './trees.ts';

export interface Verified {
  blobs: number;
  records: number;
  /** `usedBy` names the outputs that were stored as this blob. */
  damagedBlobs: { digest: Digest; usedBy: string[] }[];
  damagedRecords: string[];
  /** By checksum. */
  damagedDownloads: string[];
  /** The keys of the features whose entry, or one of whose blobs, is damaged. */
  damagedFeatures: string[];
}

async function damagedAmongDownloads(store: Store): Promise<string[]> {
  const damaged = new Set<string>();
  for (const sha256 of allDownloads(store)) {
    for (const path of downloadedCopies(store, sha256))
      if ((await digestFile(path)).digest !== `sha256:${sha256}`) damaged.add(sha256);
  }
  return [...damaged];
}

export async function verifyStore(store: Store): Promise<Verified> {
  const [digests, keys] = [allBlobs(store), allKeys(store)];
  const damaged = new Map<Digest, string[]>();
  for (const digest of digests)
    if ((await blobState(store, digest, true)) === 'damaged') damaged.set(digest, []);

  const damagedRecords: string[] = [];
  for (const key of keys) {
    const record = readRecord(store, key, () => damagedRecords.push(key));
    for (const [name, output] of Object.entries(record?.outputs ?? {})) {
      for (const digest of blobsOf(store, output))
        damaged.get(digest)?.push(`${name} of ${record?.provenance.step}`);
    }
  }

  const damagedFeatures = allFeatures(store).filter((key) => {
    const outputs = readFeatures(store, key);
    const lost = blobsAmong(store, outputs).filter((digest) => damaged.has(digest));
    for (const digest of lost) damaged.get(digest)?.push('features');
    // A run may have evicted the entry meanwhile.
    return outputs ? lost.length > 0 : existsSync(featuresPath(store, key));
  });
  const damagedDownloads = await damagedAmongDownloads(store);

  for (const key of damagedFeatures) rmSync(featuresPath(store, key), { force: true });
  for (const sha256 of damagedDownloads)
    rmSync(downloadFolder(store, sha256), { recursive: true, force: true });
  for (const digest of damaged.keys()) removeBlob(store, digest);
  for (const key of damagedRecords) rmSync(recordPath(store, key), { force: true });
  const damagedBlobs = [...damaged].map(([digest, usedBy]) => ({ digest, usedBy }));
  return {
    blobs: digests.length,
    records: keys.length,
    damagedBlobs,
    damagedRecords,
    damagedDownloads,
    damagedFeatures,
  };
}
