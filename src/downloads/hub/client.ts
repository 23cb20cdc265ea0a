// Talks to the Hugging Face Hub. Its own client lists a model's files, over pipe's connections, which take proxies.
// Files come by pipe's `transfer`, since that client neither resumes, checks nor reports a download.
import { buffer } from 'node:stream/consumers';
import pRetry from 'p-retry';
import { UserError } from '../../common/errors.ts';
import {
  type Response as Answer,
  causeOf,
  isPermanent,
  isTemporary,
  libraries,
  proxyNote,
  type Request,
  request,
} from '../../common/http/client.ts';
import { COMMIT, type HubModel, hubName } from '../../common/hub-names.ts';
import { type Transfer, transfer } from '../http.ts';
import { endpoint, silenceMs, token } from './settings.ts';

const ANSWER_MS = 30_000;
const RETRIES = { retries: 2, minTimeout: 250, factor: 4 };

export interface HubFile {
  path: string;
  size: number;
  /** The SHA-256 of a large file, and git's SHA-1 of a small one. */
  hash: string;
}

/** The Hub gave no answer, so the cache may stand in for it. */
export class Unreachable extends UserError {}

const hubHost = (): string => new URL(endpoint()).host;

/** The token goes to the Hub alone, wherever its answers point. */
function authorization(url: string): string | undefined {
  const secret = token();
  return secret && new URL(url).origin === new URL(endpoint()).origin ? `Bearer ${secret}` : undefined;
}

/** Nothing unless the Hub says that the model is not to be had. Its own words are left out, since they may quote the token. */
function refusalOf(model: HubModel, { status, headers }: Answer): UserError | undefined {
  if (![401, 403, 404].includes(status)) return undefined;
  const [name, code, hasToken] = [hubName({ repo: model.repo }), headers['x-error-code'], !!token()];
  const page = `${new URL(endpoint()).origin}/${model.repo}`;
  const logIn = 'set HF_TOKEN to your access token, or run `hf auth login`';
  if (code === 'GatedRepo') {
    const advice = hasToken
      ? `and your token does not open it. Ask for access at ${page}, and see that the token may read gated repositories`
      : `so it needs an account. Ask for access at ${page}, and then ${logIn}`;
    return new UserError(`${name} is gated, ${advice}.`);
  }
  if (code === 'RevisionNotFound') {
    const revision = model.commit ?? model.revision ?? 'main';
    return new UserError(`${name} has no branch, tag or commit ${revision}. See ${page}/commits.`);
  }
  if (code === 'EntryNotFound') return undefined;
  if (status === 401 && hasToken)
    return new UserError(
      `${hubHost()} did not accept your token for ${name}. Check the name, and HF_TOKEN or what \`hf auth login\` saved.`,
    );
  // A mirror may not say whether the name or the revision is at fault.
  const asked = code ? name : hubName(model);
  const lead =
    status === 403 ? `${hubHost()} refuses access to ${asked}` : `There is no model ${asked} at ${hubHost()}`;
  const advice = hasToken ? 'your token must be allowed to read it' : logIn;
  return new UserError(`${lead}. Check the spelling. If it is private or gated, ${advice}.`);
}

function failureOf(model: HubModel, answer: Answer): Error {
  const cause = `the server answered ${answer.status} ${answer.statusText}`;
  if (isTemporary(answer.status)) return new Error(cause);
  return refusalOf(model, answer) ?? new UserError(`${hubName(model)} could not be looked up: ${cause}.`);
}

/** Repeats a question whose failure may pass. */
function ask<Result>(
  model: HubModel,
  url: string,
  { signal, ...how }: Pick<Request, 'method' | 'followsRedirects'> & { signal: AbortSignal },
  read: (answer: Answer) => Promise<Result>,
): Promise<Result> {
  async function once(): Promise<Result> {
    const silence = AbortSignal.timeout(silenceMs('HF_HUB_ETAG_TIMEOUT') ?? ANSWER_MS);
    const headers = { accept: 'application/json', authorization: authorization(url) };
    return request(url, { ...how, headers, signal: AbortSignal.any([signal, silence]) }, read).catch(
      (error) => {
        throw silence.aborted ? new Error('the server fell silent') : error;
      },
    );
  }
  const shouldRetry = ({ error }: { error: Error }): boolean =>
    !(error instanceof UserError) && !isPermanent(error);
  return pRetry(once, { ...RETRIES, signal, shouldRetry }).catch((error) => {
    if (signal.aborted || error instanceof UserError) throw error;
    const cause = causeOf(error) + proxyNote(endpoint());
    throw new Unreachable(`${hubHost()} could not be asked for ${hubName(model)}: ${cause}.`);
  });
}

/** What the Hub's client calls in place of fetch(). */
function fetcher(model: HubModel, signal: AbortSignal): typeof fetch {
  return (url) =>
    ask(model, String(url), { signal }, async (answer) => {
      if (answer.status !== 200) throw failureOf(model, answer);
      return new Response(await buffer(answer.body), { headers: { link: `${answer.headers.link ?? ''}` } });
    });
}

/** A captive portal answers every question, and so does a wrong HF_ENDPOINT. */
function notTheHub(model: HubModel): Unreachable {
  return new Unreachable(
    `${hubHost()} was asked for ${hubName(model)}, and did not answer as the Hub does. Check HF_ENDPOINT and your connection.`,
  );
}

function explained(model: HubModel, error: unknown): unknown {
  return error instanceof SyntaxError || error instanceof TypeError ? notTheHub(model) : error;
}

/** The commit whose config.json is served, as transformers finds it. A mirror may describe a newer one than it has files for. */
export async function commitOf(model: HubModel, signal: AbortSignal): Promise<string> {
  const url = `${endpoint()}/${model.repo}/resolve/${encodeURIComponent(model.revision ?? 'main')}/config.json`;
  const commitIn = (followsRedirects: boolean): Promise<string | undefined> =>
    ask(model, url, { method: 'HEAD', followsRedirects, signal }, async (answer) => {
      const commit = answer.headers['x-repo-commit']?.toString();
      // A model with no config.json has a commit all the same, and is refused once its files are known.
      if (answer.status < 400 || (commit && answer.headers['x-error-code'] === 'EntryNotFound'))
        return commit;
      throw failureOf(model, answer);
    });
  // The first answer names it, unless the model has been renamed.
  const commit = (await commitIn(false)) ?? (await commitIn(true));
  if (!commit || !COMMIT.test(commit)) throw notTheHub(model);
  return commit;
}

export async function filesOf(model: HubModel, signal: AbortSignal): Promise<HubFile[]> {
  const files: HubFile[] = [];
  const entries = libraries().listFiles({
    repo: { type: 'model', name: model.repo },
    revision: model.commit,
    recursive: true,
    hubUrl: endpoint(),
    fetch: fetcher(model, signal),
  });
  try {
    for await (const { type, path, size, oid = '', lfs } of entries)
      if (type === 'file') files.push({ path, size: lfs?.size ?? size, hash: lfs?.oid ?? oid });
  } catch (error) {
    throw explained(model, error);
  }
  return files;
}

export function transferFile(model: HubModel, file: HubFile, to: Omit<Transfer, 'url'>): Promise<void> {
  const url = `${endpoint()}/${model.repo}/resolve/${model.commit}/${file.path}`;
  return transfer({
    ...to,
    url,
    authorization: authorization(url),
    silenceMs: silenceMs('HF_HUB_DOWNLOAD_TIMEOUT'),
    explain: (answer) => refusalOf(model, answer),
  });
}
