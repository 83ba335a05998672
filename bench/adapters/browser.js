// Runs a library in a page of Chromium, and passes it the requests on standard input.
//   node browser.js LIBRARY BACKEND     LIBRARY names a module in page/.
import {execFileSync} from 'node:child_process';
import {writeFile} from 'node:fs/promises';
import {createInterface} from 'node:readline';

import {chromium} from 'playwright-core';

// No server listens here: `serveFile` answers every request of the page. A path in a URL is that of a file.
const ORIGIN = 'http://localhost';

// An isolated page may use wasm threads, and its clock has steps of 5 microseconds instead of 100.
const ISOLATION = {'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp'};

const CHROMIUM_FLAGS = [
  // WebGL draws on the system's OpenGL ES driver, as fragflow does, even if that is a software driver.
  '--use-gl=angle', '--use-angle=gles-egl', '--enable-gpu', '--ignore-gpu-blocklist',
  // A long draw is not a hang.
  '--disable-gpu-watchdog',
  '--disable-quic',
];

/** @param {import('playwright-core').Route} route */
async function serveFile(route) {
  const request = route.request();
  const url = new URL(request.url());
  const path = decodeURIComponent(url.pathname);
  try {
    if (url.origin !== ORIGIN) {
      await route.abort();
    } else if (request.method() === 'PUT') {
      await writeFile(path, request.postDataBuffer() ?? '');
      await route.fulfill();
    } else {
      await route.fulfill({headers: ISOLATION, ...(path === '/' ? {contentType: 'text/html'} : {path})});
    }
  } catch (error) {
    await route.fulfill({status: 404, body: String(error)});
  }
}

/**
 * Runs in the page.
 * @param {{module: string, backend: string}} choice
 * @returns {Promise<import('./page/protocol.js').Answerer>}
 */
async function startLibrary({module, backend}) {
  return (await import(module)).start(backend);
}

const [library, backend] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execFileSync('sh', ['-c', 'command -v chromium'], {encoding: 'utf8'}).trim(),
  args: CHROMIUM_FLAGS,
  // Chromium's sandbox does not start as root.
  chromiumSandbox: process.getuid?.() !== 0,
  // The driver then needs no display.
  env: {...process.env, EGL_PLATFORM: 'surfaceless'},
});
try {
  const page = await browser.newPage();
  await page.route('**', serveFile);
  await page.goto(ORIGIN);
  const module = new URL(`page/${library}.js`, import.meta.url).pathname;
  const answerer = await page.evaluateHandle(startLibrary, {module, backend});
  for await (const line of createInterface({input: process.stdin})) {
    const reply = await answerer.evaluate((answer, request) => answer(JSON.parse(request)), line);
    if (reply.about) reply.about += `, in Chromium ${browser.version()}`;
    console.log(JSON.stringify(reply));
  }
} finally {
  await browser.close();
}
