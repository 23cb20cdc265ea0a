// `pipe report --watch`: the page, and those of its sections that have changed. It serves no file, and only on loopback.
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { errorCode, errorMessage, UserError } from '../common/errors.ts';
import { toJson } from '../common/json.ts';
import type { Content } from './content/index.ts';
import { reportPage } from './page.ts';

/** Any port, since an SSH tunnel may change it. Any other host name is refused, against DNS rebinding. */
const OWN_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

type Answer = [status: number, type: string, body: string];

/** `current` gives the same object for as long as nothing has changed. Gives the page's address. */
export async function serveReport(current: () => Content | undefined, port = 0): Promise<string> {
  // A version is a time, so that a page which outlived an earlier server gets everything anew.
  let version = Date.now();
  let content: Content | undefined;
  const sections = new Map<string, { json: string; since: number }>();

  function refresh(): void {
    const now = current();
    if (now === content) return;
    [content, version] = [now, Math.max(version + 1, Date.now())];
    for (const [name, section] of Object.entries(content ?? {})) {
      const json = toJson(section ?? null);
      if (json !== sections.get(name)?.json) sections.set(name, { json, since: version });
    }
  }

  function answer({ url = '', headers, method }: IncomingMessage): Answer {
    if (!OWN_HOST.test(headers.host ?? '')) return [403, 'text/plain', 'Open this page as localhost.'];
    const [path, theirs] = url.split('?');
    if (method !== 'GET' || !['/', '/content'].includes(path))
      return [404, 'text/plain', 'There is only the report.'];
    refresh();
    if (path === '/') return [200, 'text/html', reportPage(content ?? {}, String(version))];
    const changed = [...sections].filter(([, { since }]) => since > (Number(theirs) || 0));
    return [200, 'application/json', `{${changed.map(([name, { json }]) => `"${name}":${json}`).join()}}`];
  }

  const server = createServer((request, response) => {
    let [status, type, body]: Answer = [500, 'text/plain', ''];
    try {
      [status, type, body] = answer(request);
    } catch (error) {
      body = errorMessage(error);
    }
    const headers = {
      'content-type': `${type}; charset=utf-8`,
      'cache-control': 'no-store',
      'x-version': version,
    };
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error) => {
    if (errorCode(error) !== 'EADDRINUSE' && errorCode(error) !== 'EACCES') throw error;
    throw new UserError(`The port ${port} is taken, or not yours to use. Give another, or leave --port out.`);
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}
