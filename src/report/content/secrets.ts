// A report is made to be sent on. Records hold no credentials, except those of release 0.1.0, which hid none.
import { remember, unique } from '../../common/collections.ts';
import {
  credentialsInAssignments,
  credentialsInUrls,
  isCredentialName,
  redact,
} from '../../common/credentials.ts';
import { isPlainObject } from '../../common/identity.ts';
import { plainOptions, type View } from '../../runs/view.ts';

/** A shorter token is more likely a piece of text. To hide a shorter password would garble the page. */
const SHORTEST = { token: 8, other: 4 };

function secretsIn(path: string, value: unknown): string[] {
  if (Array.isArray(value))
    return value.flatMap((item, at) =>
      secretsIn(/^--[\w-]+$/.test(value[at - 1]) ? value[at - 1] : path, item),
    );
  if (typeof value !== 'string' && typeof value !== 'number') return [];
  const [text, name] = [String(value), path.split('.').at(-1) ?? ''];
  if (isCredentialName(name)) return /token$/i.test(name) && text.length < SHORTEST.token ? [] : [text];
  const ranges = [...credentialsInUrls(text), ...credentialsInAssignments(text)];
  return ranges.map(([start, end]) => text.slice(start, end));
}

function recordedSecrets({ run, nodes }: View): string[] {
  if (!run || run.params) return [];
  const overrides = run.overrides.map((text): [string, unknown] => {
    const [, path = '', value] = /^--\w+ ([^=]*)=(.*)$/s.exec(text) ?? [];
    return [path, value];
  });
  return [...overrides, ...nodes.flatMap(plainOptions)]
    .flatMap(([path, value]) => secretsIn(path, value))
    .filter((secret) => secret.length >= SHORTEST.other && !/^(\$|(none|null|true|false)$)/i.test(secret));
}

/** `content` with `***` wherever it has a credential of one of the views, or of the environment. */
export function withoutSecrets<Content>(content: Content, views: readonly View[]): Content {
  const secrets = unique(views.flatMap(recordedSecrets)).sort((a, b) => b.length - a.length);
  const known = new Map<string, string>();
  const hide = (text: string): string =>
    remember(known, text, () =>
      redact(secrets.reduce((rest, secret) => rest.replaceAll(secret, '***'), text)),
    );

  function hidden(value: unknown): unknown {
    if (typeof value === 'string') return value.startsWith('data:image/') ? value : hide(value);
    if (Array.isArray(value)) return value.map(hidden);
    if (!isPlainObject(value)) return value;
    // A name of one word is the page's own, such as `roots`, and must stay even if a password is `root`.
    const entries = Object.entries(value).map(([name, item]) => [
      /^\w+$/.test(name) ? name : hide(name),
      hidden(item),
    ]);
    return Object.fromEntries(entries);
  }
  return hidden(content) as Content;
}
