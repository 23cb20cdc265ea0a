// A remote cache on an S3 server. The AWS SDK finds the credentials, the region and the endpoint.
import type { IncomingMessage } from 'node:http';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { errorCode } from '../../common/errors.ts';
import { packageFolder } from '../../common/package.ts';
import { type Bucket, RemoteFailure } from './bucket.ts';

const PART_BYTES = 8 * 2 ** 20;
const MOST_PARTS = 10_000;
const CONNECT_MS = 5000;
const SILENCE_MS = 30_000;

const REFUSALS: Record<string, string> = {
  CredentialsProviderError:
    'there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE',
  NoSuchBucket: 'there is no such bucket',
  InvalidAccessKeyId: 'the server does not know the access key',
  SignatureDoesNotMatch: 'the secret key is wrong',
  ExpiredToken: 'the credentials have expired',
};

interface ServerError extends Error {
  $metadata?: { httpStatusCode?: number };
}

export function explainS3(error: unknown): RemoteFailure {
  const { name, $metadata: { httpStatusCode: status = 0 } = {} } = error as ServerError;
  if (Object.hasOwn(REFUSALS, name)) return new RemoteFailure(REFUSALS[name], true);
  if (status === 401 || status === 403) return new RemoteFailure('access is denied', true);
  if (status < 300) return new RemoteFailure(`the server cannot be reached (${errorCode(error) ?? name})`);
  const isPassing = status >= 500 || status === 408 || status === 429;
  return new RemoteFailure(`the server answered with status ${status}`, !isPassing);
}

function unlessMissing(error: ServerError): undefined {
  if (error.name === 'NoSuchKey' || error.name === 'NotFound') return undefined;
  throw error;
}

export async function openS3(bucket: string, prefix: string, abortSignal: AbortSignal): Promise<Bucket> {
  // The warning is about later releases of the SDK, and this one is part of pipe.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const aws: typeof import('./aws.ts') = createRequire(import.meta.url)(
    join(packageFolder, 'dist', 'aws.cjs'),
  );
  const client = new aws.S3Client({
    region: await new aws.S3Client().config.region().catch(() => 'us-east-1'),
    followRegionRedirects: true,
    forcePathStyle: true,
    maxAttempts: 2,
    // Not every server knows these checksums, and pipe has digests of its own.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: { connectionTimeout: CONNECT_MS, socketTimeout: SILENCE_MS },
  });
  const objectOf = (name: string): { Bucket: string; Key: string } => ({
    Bucket: bucket,
    Key: prefix + name,
  });

  return {
    async get(name) {
      const command = new aws.GetObjectCommand(objectOf(name));
      const found = await client.send(command, { abortSignal }).catch(unlessMissing);
      const body = found?.Body as IncomingMessage | undefined;
      const silence = Object.assign(new Error(), { code: 'ETIMEDOUT' });
      return body?.setTimeout(SILENCE_MS, () => body.destroy(silence));
    },
    async sizeOf(name) {
      const command = new aws.HeadObjectCommand(objectOf(name));
      return (await client.send(command, { abortSignal }).catch(unlessMissing))?.ContentLength;
    },
    async put(name, content, size) {
      const upload = new aws.Upload({
        client,
        params: { ...objectOf(name), Body: Readable.from(content) },
        partSize: Math.max(PART_BYTES, Math.ceil(size / MOST_PARTS)),
      });
      await upload.done();
    },
    close: () => client.destroy(),
  };
}
