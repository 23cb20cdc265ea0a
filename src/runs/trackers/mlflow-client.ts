// The few calls of MLflow's REST API that logging needs.
import { unescape as percentDecoded } from 'node:querystring';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { suppress } from '../../common/errors.ts';
import {
  basicAuthorization,
  causeOf,
  isPermanent,
  isTemporary,
  proxyNote,
  type Response,
  request,
  retryAfterMs,
} from '../../common/http/client.ts';
import type { MlflowSettings } from './mlflow-settings.ts';
import { TrackerError, type UploadStatus } from './uploader.ts';

const LONGEST_BACKOFF_MS = 120_000;

export class MlflowError extends TrackerError {
  /** MLflow's own word for it, if the server answered. */
  readonly code?: string;
  /** After how long another try is worth while, if it is at all. */
  readonly retryMs?: number;

  constructor(message: string, { code, retryMs }: { code?: string; retryMs?: number } = {}) {
    super(message);
    this.code = code;
    this.retryMs = retryMs;
  }
}

type Method = 'GET' | 'POST' | 'PUT';

export interface MlflowClient {
  /** With no credentials in it. */
  address: string;
  call<Answer = unknown>(method: Method, path: string, body?: object): Promise<Answer>;
}

/** In MLflow's order: the URL's, then a user with a password, then a token. `secrets` must never show in a message. */
function credentials(
  { username, password }: URL,
  settings: MlflowSettings,
): { header?: string; secrets: string[] } {
  const inUrl = { user: percentDecoded(username), password: percentDecoded(password) };
  const login = username || password ? inUrl : settings.login;
  const header = login
    ? basicAuthorization(login.user, login.password)
    : settings.token && `Bearer ${settings.token}`;
  // A user with no password is a token.
  const secrets = [header?.replace(/^\w+ /, ''), login?.password || login?.user];
  return { header, secrets: secrets.flatMap((secret) => secret || []) };
}

export function mlflowClient(
  uri: string,
  settings: MlflowSettings,
  onStatus: (status: UploadStatus) => void,
): MlflowClient {
  const url = new URL(uri);
  const address = url.origin + url.pathname.replace(/\/+$/, '');
  const { header: authorization, secrets } = credentials(url, settings);
  const { tls, followsRedirects, timeoutMs, retries, backoffMs, jitterMs, heedsRetryAfter } = settings;
  let hasAnswered = false;

  async function ask(method: Method, path: string, given?: object): Promise<[Response, string]> {
    const isBytes = given instanceof Uint8Array;
    const headers = {
      authorization,
      'content-type': isBytes ? 'application/octet-stream' : 'application/json',
      'x-mlflow-workspace': settings.destination.workspace,
    };
    const body = isBytes ? Buffer.from(given) : JSON.stringify(given);
    const signal = AbortSignal.timeout(timeoutMs);
    try {
      return await request(
        `${address}/api/2.0/${path}`,
        { method, headers, body, tls, followsRedirects, signal },
        async (response) => [response, await text(response.body)],
      );
    } catch (error) {
      const cause = signal.aborted ? `waited ${timeoutMs / 1000} s` : causeOf(error);
      const message = `MLflow at ${address} did not answer (${cause}${proxyNote(address)}).`;
      // Said at the first try, since a short run would be over before the last one.
      if (!hasAnswered) onStatus({ kind: 'failed', message });
      throw new MlflowError(message, { retryMs: isPermanent(error) ? undefined : 0 });
    }
  }

  async function tryOnce(method: Method, path: string, body?: object): Promise<unknown> {
    const [response, content] = await ask(method, path, body);
    const { status, statusText } = response;
    const answer: Record<string, string> | undefined = content.startsWith('{')
      ? suppress(() => JSON.parse(content))
      : undefined;
    if (status < 300 && answer) {
      hasAnswered = true;
      onStatus({ kind: 'answered' });
      return answer;
    }
    const said = String(answer?.message ?? (status < 300 ? 'it does not speak its API' : statusText));
    // A server may repeat the credential that it turns down.
    const why = secrets.reduce((rest, secret) => rest.replaceAll(secret, '***'), said);
    const askedMs = heedsRetryAfter ? retryAfterMs(response) : 0;
    throw new MlflowError(`MLflow at ${address} answered ${status}: ${why}${proxyNote(address)}.`, {
      code: answer?.error_code,
      retryMs: isTemporary(status) ? askedMs : undefined,
    });
  }

  const shouldRetry = ({ error }: { error: Error }): false | Promise<boolean> =>
    error instanceof MlflowError &&
    error.retryMs !== undefined &&
    sleep(error.retryMs + Math.random() * jitterMs, true);
  const policy = { retries, minTimeout: backoffMs, maxTimeout: LONGEST_BACKOFF_MS, shouldRetry };

  return {
    address,
    call: <Answer>(method: Method, path: string, body?: object) =>
      pRetry(() => tryOnce(method, path, body), policy) as Promise<Answer>,
  };
}
