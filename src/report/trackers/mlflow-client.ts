// The few calls of MLflow's REST API that logging needs, with the credentials that its own client reads.
import { errorCode, errorMessage, UserError } from '../../common/errors.ts';

const TIMEOUT_MS = 20_000;

export class MlflowError extends UserError {
  /** MLflow's own word for it, if the server answered. */
  readonly code?: string;

  constructor(message: string, code?: string) {
    super(message);
    this.code = code;
  }
}

export interface MlflowClient {
  /** With no credentials in it. */
  address: string;
  call<Answer = unknown>(method: 'GET' | 'POST' | 'PUT', path: string, body?: object): Promise<Answer>;
}

function authorization({ username, password }: URL): Record<string, string> {
  const {
    MLFLOW_TRACKING_TOKEN: token,
    MLFLOW_TRACKING_USERNAME,
    MLFLOW_TRACKING_PASSWORD = '',
  } = process.env;
  const pair = username
    ? decodeURIComponent(`${username}:${password}`)
    : MLFLOW_TRACKING_USERNAME && `${MLFLOW_TRACKING_USERNAME}:${MLFLOW_TRACKING_PASSWORD}`;
  if (pair) return { authorization: `Basic ${Buffer.from(pair).toString('base64')}` };
  return token ? { authorization: `Bearer ${token}` } : {};
}

export function mlflowClient(uri: string, onAnswer: () => void): MlflowClient {
  const url = new URL(uri);
  const address = url.origin + url.pathname.replace(/\/$/, '');

  async function ask(method: string, path: string, body?: object): Promise<[Response, string]> {
    const isBytes = body instanceof Uint8Array;
    const type = isBytes ? 'application/octet-stream' : 'application/json';
    try {
      const response = await fetch(`${address}/api/2.0/${path}`, {
        method,
        headers: { 'content-type': type, ...authorization(url) },
        body: isBytes ? body : JSON.stringify(body),
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      return [response, await response.text()];
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      throw new MlflowError(
        `MLflow at ${address} did not answer (${errorMessage(cause) || errorCode(cause)}).`,
      );
    }
  }

  return {
    address,
    async call(method, path, body) {
      const [response, text] = await ask(method, path, body);
      const answer = text.startsWith('{') ? JSON.parse(text) : undefined;
      if (!response.ok || !answer) {
        const why = answer?.message ?? (response.ok ? 'it does not speak its API' : response.statusText);
        throw new MlflowError(
          `MLflow at ${address} answered ${response.status}: ${why}.`,
          answer?.error_code,
        );
      }
      onAnswer();
      return answer;
    },
  };
}
