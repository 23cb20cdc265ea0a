// A remote cache on an S3 server. The AWS SDK finds the credentials, the region and the endpoint.
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import type { S3Client } from '@aws-sdk/client-s3';
import { errorCode, UserError } from '../../common/errors.ts';
import { isTemporary, openAgents } from '../../common/http/client.ts';
import { packageFolder, requireOwn } from '../../common/package.ts';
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
  if (error instanceof UserError) return new RemoteFailure(error.message, true);
  const { name, $metadata: { httpStatusCode: status = 0 } = {} } = error as ServerError;
  if (Object.hasOwn(REFUSALS, name)) return new RemoteFailure(REFUSALS[name], true);
  if (status === 401 || status === 403) return new RemoteFailure('access is denied', true);
  if (status === 407) return new RemoteFailure('the proxy wants another user or password', true);
  if (status < 300) return new RemoteFailure(`the server cannot be reached (${errorCode(error) ?? name})`);
  return new RemoteFailure(`the server answered with status ${status}`, !isTemporary(status));
}

function unlessMissing(error: ServerError): undefined {
  if (error.name === 'NoSuchKey' || error.name === 'NotFound') return undefined;
  throw error;
}

type Aws = typeof import('./aws.ts');

/** Services word this in many ways, so it is any refusal that is not about the key, the bucket or the user. */
function mayRefusePaths(error: ServerError): boolean {
  const { name, message } = error;
  // A server that is out of reach has said nothing either way.
  if (!explainS3(error).isRefusal) throw error;
  if (name === 'AccessDenied') return /virtual|path.?style/i.test(message);
  return name !== 'NoSuchKey' && !Object.hasOwn(REFUSALS, name);
}

/**
 * Whether the bucket goes in the path, and not in the host's name. Amazon prefers the host, and some services insist on it.
 * But a server of one's own seldom has a name for each bucket, so any other endpoint is asked by path first.
 */
async function usesPaths(
  aws: Aws,
  usual: S3Client,
  tryWith: (byPath: boolean) => Promise<unknown>,
): Promise<boolean> {
  const style = await aws.loadConfig<string>({
    environmentVariableSelector: () => undefined,
    configFileSelector: (profile) => profile['s3.addressing_style'],
    default: 'auto',
  })();
  if (style === 'path' || style === 'virtual') return style === 'path';
  const endpoint = await usual.config.serviceConfiguredEndpoint?.();
  if (!endpoint) return false;
  const url = URL.parse(endpoint);
  if (!url || !/^https?:$/.test(url.protocol) || url.href.includes('@')) {
    throw new UserError(
      'its endpoint must be like https://HOST:PORT. Credentials belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY',
    );
  }
  if (isIP(url.hostname) || !(await tryWith(true).then(() => false, mayRefusePaths))) return true;
  return tryWith(false).then(
    () => false,
    (error: ServerError) => error.name !== 'NoSuchKey' && error.name !== 'AccessDenied',
  );
}

export async function openS3(bucket: string, prefix: string, abortSignal: AbortSignal): Promise<Bucket> {
  // The warning is about later releases of the SDK, and this one is part of pipe.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const aws: Aws = requireOwn(join(packageFolder, 'dist', 'aws.cjs'));
  const usual = new aws.S3Client();
  const region = await usual.config.region().catch(() => 'us-east-1');
  const { http, https, close } = openAgents(true);
  const clientWith = (forcePathStyle: boolean): S3Client =>
    new aws.S3Client({
      region,
      followRegionRedirects: true,
      forcePathStyle,
      maxAttempts: 2,
      // http-proxy-agent garbles a request that has it.
      expectContinueHeader: false,
      // Not every server knows these checksums, and pipe has digests of its own.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      requestHandler: {
        connectionTimeout: CONNECT_MS,
        socketTimeout: SILENCE_MS,
        httpAgent: http,
        httpsAgent: https,
      },
    });
  const objectOf = (name: string): { Bucket: string; Key: string } => ({
    Bucket: bucket,
    Key: prefix + name,
  });
  // There is no such key. Not with HEAD, whose answer would not say what is wrong.
  const tryWith = (byPath: boolean): Promise<unknown> =>
    clientWith(byPath).send(new aws.GetObjectCommand(objectOf('v1/none')), { abortSignal });
  const client = await usesPaths(aws, usual, tryWith).then(clientWith, (error) => {
    close();
    throw error;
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
    close,
  };
}
