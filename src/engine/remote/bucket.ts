// What a remote cache needs of the place that holds it: whole files, by name.
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { UserError } from '../../common/errors.ts';

export interface Bucket {
  /** Nothing if there is no such file. */
  get(name: string): Promise<AsyncIterable<Uint8Array> | undefined>;
  sizeOf(name: string): Promise<number | undefined>;
  /** A reader sees all of the file or none of it. */
  put(name: string, content: AsyncIterable<Uint8Array>, size: number): Promise<void>;
  close(): void;
}

/** Its message is in pipe's own words, since a server's may repeat a credential. */
export class RemoteFailure extends Error {
  override name = 'RemoteFailure';
  /** Trying again would not help. */
  readonly isRefusal: boolean;

  constructor(message: string, isRefusal = false) {
    super(message);
    this.isRefusal = isRefusal;
  }
}

export type Address = { text: string } & ({ folder: string } | { bucket: string; prefix: string });

export function parseAddress(text: string): Address {
  const [, scheme, rest] = /^([a-z][a-z0-9+.-]+):\/\/(.*)$/is.exec(text) ?? [];
  if (text === '') throw new UserError('The remote is empty. Give a folder, or s3://BUCKET/PREFIX.');
  // A mistyped URL must not become a folder, whose name would be shown and kept with any password in it.
  const isLikeUrl = /:\/\/|^(s3|https?):|^[^/]*:.*@/is.test(text);
  if (!isLikeUrl) return { text, folder: resolve(text) };
  if (/^file:\/\/\/[^?#]*$/i.test(text)) return { text, folder: fileURLToPath(text) };
  // No message repeats the address, which may hold a secret.
  if (scheme?.toLowerCase() !== 's3') {
    throw new UserError(
      'A remote is a folder, or s3://BUCKET/PREFIX. For a server of your own, put its address in AWS_ENDPOINT_URL.',
    );
  }
  const [bucket, ...prefix] = rest.split('/');
  if (!/^[\w.-]+$/.test(bucket) || /[@?#]/.test(rest)) {
    throw new UserError(
      'Write the remote as s3://BUCKET/PREFIX. Credentials belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in a profile, and a server in AWS_ENDPOINT_URL.',
    );
  }
  return { text, bucket, prefix: prefix.flatMap((part) => (part ? `${part}/` : [])).join('') };
}
