// Files, as the page reaches them through ../browser.js.

/** @typedef {{shape: number[], values: Float32Array}} HostTensor */

// A .npy file is this magic number and version, the header's length in 16 bits, the header, and the values.
const NPY_MAGIC = Uint8Array.of(0x93, ...new TextEncoder().encode('NUMPY'), 1, 0);
const NPY_HEADER_START = NPY_MAGIC.length + 2;

/**
 * @param {string} path
 * @returns {string}
 */
export function urlOf(path) {
  return path.split('/').map(encodeURIComponent).join('/');
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<ArrayBuffer>}
 */
export async function fetchFile(path, options) {
  const response = await fetch(urlOf(path), options);
  if (!response.ok) throw new Error(await response.text());
  return response.arrayBuffer();
}

/**
 * @param {string} file The name of a file in node_modules.
 * @returns {string}
 */
export function packageUrl(file) {
  return new URL(`../node_modules/${file}`, import.meta.url).href;
}

/**
 * Runs a package's bundle for browsers, which defines a global variable.
 * @param {string} file
 * @returns {Promise<unknown>}
 */
export function loadScript(file) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`cannot load ${file}`));
    document.head.append(Object.assign(document.createElement('script'), {src: packageUrl(file), onload, onerror}));
  });
}

/**
 * @param {string} path
 * @returns {Promise<HostTensor>}
 */
export async function readNpy(path) {
  const bytes = await fetchFile(path);
  const start = NPY_HEADER_START + new DataView(bytes).getUint16(NPY_MAGIC.length, true);
  const header = new TextDecoder().decode(bytes.slice(NPY_HEADER_START, start));
  const shape = header.match(/'descr': '<f4', 'fortran_order': False, 'shape': \((.*)\)/)?.[1];
  if (shape === undefined) throw new Error(`${path} has the header ${header.trim()}, expected row-major float32`);
  return {shape: (shape.match(/\d+/g) ?? []).map(Number), values: new Float32Array(bytes, start)};
}

/**
 * @param {string} path
 * @param {HostTensor} tensor
 */
export async function writeNpy(path, {shape, values}) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${shape.map((n) => `${n},`).join('')})}\n`;
  const file = new Blob([NPY_MAGIC, Uint16Array.of(header.length), header, Float32Array.from(values)]);
  await fetchFile(path, {method: 'PUT', body: await file.arrayBuffer()});
}
