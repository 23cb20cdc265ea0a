// The environment variables of the Hugging Face Hub's clients, with the meanings that huggingface_hub gives them.
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { suppress, UserError } from '../../common/errors.ts';

function isOn(name: string): boolean {
  return /^(1|on|yes|true)$/i.test(process.env[name] ?? '');
}

function pathIn(name: string): string | undefined {
  const text = process.env[name];
  return text ? resolve(text.replace(/^~(?=$|[/\\])/, homedir)) : undefined;
}

function home(): string {
  return pathIn('HF_HOME') ?? join(pathIn('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'huggingface');
}

export function cacheFolder(): string {
  return pathIn('HF_HUB_CACHE') ?? pathIn('HUGGINGFACE_HUB_CACHE') ?? join(home(), 'hub');
}

/** The variable that forbids the network, if one does. */
export function offlineBy(): string | undefined {
  return ['HF_HUB_OFFLINE', 'TRANSFORMERS_OFFLINE'].find(isOn);
}

export function endpoint(): string {
  const address = process.env.HF_ENDPOINT || 'https://huggingface.co';
  if (/^https?:\/\//i.test(address) && URL.canParse(address)) return address.replace(/\/+$/, '');
  throw new UserError('HF_ENDPOINT must be an address that starts with https:// or http://.');
}

/** From the environment, or as `hf auth login` saved it. */
export function token(): string | undefined {
  if (isOn('HF_HUB_DISABLE_IMPLICIT_TOKEN')) return undefined;
  const given = (process.env.HF_TOKEN || process.env.HUGGING_FACE_HUB_TOKEN)?.trim();
  const file = pathIn('HF_TOKEN_PATH') ?? join(home(), 'token');
  return given || suppress(() => readFileSync(file, 'utf8').trim()) || undefined;
}

/** How long the Hub may be silent. */
export function silenceMs(name: 'HF_HUB_ETAG_TIMEOUT' | 'HF_HUB_DOWNLOAD_TIMEOUT'): number | undefined {
  const seconds = Number(process.env[name]);
  return seconds > 0 ? Math.min(Math.ceil(1000 * seconds), 2 ** 31 - 1) : undefined;
}
