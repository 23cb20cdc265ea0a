// What MLflow's own client reads from the environment, and from ~/.mlflow/credentials.
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { errorCode, UserError } from '../../common/errors.ts';
import type { Request } from '../../common/http/client.ts';
import { readIfPresent } from '../../engine/store/store.ts';

/** Where on the server a run goes. */
export interface Destination {
  workspace?: string;
  experimentName?: string;
  experimentId?: string;
  /** A run that exists already, as under `mlflow run`. */
  runId?: string;
  tags: Record<string, unknown>;
}

export interface MlflowSettings {
  destination: Destination;
  login?: { user: string; password: string };
  token?: string;
  tls: Request['tls'];
  timeoutMs: number;
  retries: number;
  backoffMs: number;
  jitterMs: number;
  heedsRetryAfter: boolean;
  followsRedirects: boolean;
}

const text = (name: string): string | undefined => process.env[name] || undefined;

function flag(name: string, usual: boolean): boolean {
  const value = text(name)?.toLowerCase();
  if (value === undefined) return usual;
  if (!['true', 'false', '1', '0'].includes(value)) throw new UserError(`${name} must be true or false.`);
  return value === 'true' || value === '1';
}

function number(name: string, usual: number, least = 0): number {
  const value = Number(text(name) ?? usual);
  if (!(value >= least && value <= 1e6))
    throw new UserError(`${name} must be a number from ${least} to a million.`);
  return value;
}

function fileIn(name: string): Buffer | undefined {
  const path = text(name);
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (error) {
    throw new UserError(`${name} must name a PEM file, and ${path} cannot be read (${errorCode(error)}).`);
  }
}

/** As Python's configparser reads it. Parsers of INI for Node would cut a password at # or ;. */
function storedCredential(key: string): string | undefined {
  const sections = (readIfPresent(join(homedir(), '.mlflow', 'credentials')) ?? '').split(/^\uFEFF?\[/m);
  const section = sections.find((each) => each.startsWith('mlflow]')) ?? '';
  return new RegExp(`^\\s*${key}[ \\t]*[=:](.*)`, 'im').exec(section)?.[1].trim().replaceAll('%%', '%');
}

function login(): MlflowSettings['login'] {
  const [user, password] = ['MLFLOW_TRACKING_USERNAME', 'MLFLOW_TRACKING_PASSWORD'].map(
    (name) => text(name) ?? storedCredential(name),
  );
  return user && password ? { user, password } : undefined;
}

function tls(): MlflowSettings['tls'] {
  const isInsecure = flag('MLFLOW_TRACKING_INSECURE_TLS', false);
  const authority = fileIn('MLFLOW_TRACKING_SERVER_CERT_PATH');
  if (isInsecure && authority)
    throw new UserError('Set only one of MLFLOW_TRACKING_INSECURE_TLS and MLFLOW_TRACKING_SERVER_CERT_PATH.');
  // One file holds both.
  const own = fileIn('MLFLOW_TRACKING_CLIENT_CERT_PATH');
  return {
    ...(isInsecure ? { rejectUnauthorized: false } : { certificateAuthority: authority }),
    certificate: own,
    key: own,
  };
}

function tags(): Destination['tags'] {
  try {
    return { ...JSON.parse(text('MLFLOW_RUN_CONTEXT') ?? '{}') };
  } catch {
    throw new UserError('MLFLOW_RUN_CONTEXT must be a JSON object of tags.');
  }
}

/** Throws for a setting that pipe cannot honour. */
export function mlflowSettings(): MlflowSettings {
  const signer = flag('MLFLOW_TRACKING_AWS_SIGV4', false)
    ? 'MLFLOW_TRACKING_AWS_SIGV4'
    : 'MLFLOW_TRACKING_AUTH';
  if (text(signer))
    throw new UserError(
      `pipe cannot sign in to MLflow as ${signer} asks. Unset it, and give a token or a password.`,
    );
  return {
    destination: {
      workspace: text('MLFLOW_WORKSPACE')?.trim(),
      experimentName: text('MLFLOW_EXPERIMENT_NAME'),
      experimentId: text('MLFLOW_EXPERIMENT_ID'),
      runId: text('MLFLOW_RUN_ID'),
      tags: tags(),
    },
    login: login(),
    token: text('MLFLOW_TRACKING_TOKEN'),
    tls: tls(),
    timeoutMs: 1000 * number('MLFLOW_HTTP_REQUEST_TIMEOUT', 120, 1),
    // MLflow's own defaults would keep `pipe mlflow` at a dead server for four minutes.
    retries: Math.floor(number('MLFLOW_HTTP_REQUEST_MAX_RETRIES', 3)),
    backoffMs: 1000 * number('MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR', 0.25),
    jitterMs: 1000 * number('MLFLOW_HTTP_REQUEST_BACKOFF_JITTER', 0),
    heedsRetryAfter: flag('MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER', true),
    followsRedirects: flag('MLFLOW_ALLOW_HTTP_REDIRECTS', true),
  };
}
