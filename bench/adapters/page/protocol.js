// The part of the batch protocol (docs/command.md) that the race needs, for a library in the page. Tensors are float32
// and in files. A request with `about` gets the library's version, and one with `repeat` gets only `ms`.
import {readNpy, writeNpy} from './files.js';

/** @import {HostTensor} from './files.js' */

/**
 * @typedef {Record<string, {npy: string}>} TensorFiles
 *
 * @typedef {object} Request
 * @property {boolean} [about]
 * @property {string} [kernel]
 * @property {Record<string, number | boolean | string | number[]>} [attrs]
 * @property {string} model
 * @property {TensorFiles} inputs
 * @property {TensorFiles} [targets]
 * @property {{loss: string, optimizer: string, learningRate: number, steps: number}} [train]
 * @property {string} save
 * @property {number} [repeat]
 * @property {boolean} [packedTextures]
 *
 * @typedef {{about?: string, outputs?: TensorFiles, ms?: number, error?: {message: string}}} Reply
 * @typedef {(request: Request) => Promise<Reply>} Answerer
 *
 * @typedef {object} Job A request whose model is loaded, and whose inputs are in the library's hands.
 * @property {() => Promise<void>} run Returns when the device has finished. Only this is timed.
 * @property {() => Promise<Record<string, HostTensor>>} outputs Those of the last run.
 * @property {() => void} [dispose]
 */

/**
 * @template From, To
 * @param {Record<string, From>} record
 * @param {(value: From, index: number) => Promise<To> | To} convert
 * @returns {Promise<Record<string, To>>}
 */
export async function mapValues(record, convert) {
  /** @type {Record<string, To>} */
  const converted = {};
  for (const [index, [name, value]] of Object.entries(record).entries()) converted[name] = await convert(value, index);
  return converted;
}

/**
 * @template Tensor
 * @param {TensorFiles} files
 * @param {(tensor: HostTensor) => Tensor} upload
 * @returns {Promise<Record<string, Tensor>>}
 */
export function readTensors(files, upload) {
  return mapValues(files, async ({npy}) => upload(await readNpy(npy)));
}

/** @returns {string} The driver that WebGL draws on. */
export function webglRenderer() {
  const gl = document.createElement('canvas').getContext('webgl2');
  const names = gl?.getExtension('WEBGL_debug_renderer_info');
  if (!gl || !names) throw new Error('Chromium has no WebGL 2');
  return gl.getParameter(names.UNMASKED_RENDERER_WEBGL);
}

/**
 * @param {Job} job
 * @param {number} runs
 * @returns {Promise<number>}
 */
async function medianMs(job, runs) {
  const times = [];
  while (times.length < runs) {
    const start = performance.now();
    await job.run();
    times.push(performance.now() - start);
  }
  times.sort((a, b) => a - b);
  return (times[(runs - 1) >> 1] + times[runs >> 1]) / 2;
}

/**
 * @param {string} about
 * @param {(request: Request) => Promise<Job>} prepare
 * @returns {Answerer}
 */
export function answerer(about, prepare) {
  return async (request) => {
    if (request.about) return {about};
    let job;
    try {
      job = await prepare(request);
      await job.run();
      if (request.repeat) return {ms: await medianMs(job, request.repeat)};
      const outputs = await mapValues(await job.outputs(), async (tensor, index) => {
        const npy = `${request.save}/peer${index}.npy`;
        await writeNpy(npy, tensor);
        return {npy};
      });
      return {outputs};
    } catch (error) {
      return {error: {message: String(error).split('\n')[0]}};
    } finally {
      job?.dispose?.();
    }
  };
}
