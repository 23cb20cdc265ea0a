// `pipe report --watch`: the page, and its content whenever that changes. It serves no file, and only on loopback.
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { errorCode, errorMessage, UserError } from '../../common/errors.ts';
import type { View } from '../../runs/view.ts';
import { reportBody, reportPage } from './page.ts';

/** Any port, since an SSH tunnel may change it. Any other host name is refused, against DNS rebinding. */
const OWN_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

/** `current` gives the same object for as long as nothing has changed. Gives the page's address. */
export async function serveReport(current: () => View | undefined, port = 0): Promise<string> {
  let [view, version] = [current(), `${Date.now()}`];

  function answer({ url = '', headers, method }: IncomingMessage): [status: number, body: string] {
    if (!OWN_HOST.test(headers.host ?? '')) return [403, 'Open this page as localhost.'];
    const [path, theirs] = url.split('?');
    if (method !== 'GET' || !['/', '/content'].includes(path)) return [404, 'There is only the report.'];
    const now = current();
    if (now !== view) [view, version] = [now, `${Number(version) + 1}`];
    if (path === '/') return [200, reportPage(view, version)];
    return theirs === version ? [204, ''] : [200, reportBody(view).text];
  }

  const server = createServer((request, response) => {
    let [status, body] = [500, ''];
    try {
      [status, body] = answer(request);
    } catch (error) {
      body = errorMessage(error);
    }
    const type = `${status === 200 ? 'text/html' : 'text/plain'}; charset=utf-8`;
    response
      .writeHead(status, { 'content-type': type, 'cache-control': 'no-store', 'x-version': version })
      .end(body);
  });
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error) => {
    if (errorCode(error) !== 'EADDRINUSE' && errorCode(error) !== 'EACCES') throw error;
    throw new UserError(`The port ${port} is taken, or not yours to use. Give another, or leave --port out.`);
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}
